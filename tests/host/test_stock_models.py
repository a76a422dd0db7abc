import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.data.transform import construct_transform
from recbole.model.general_recommender import ItemKNN, LightGCN
from recbole.model.sequential_recommender import GCSAN, NARM, SRGNN
from scipy.sparse import csr_matrix, dok_matrix

from recbole_guesr import register, train
from recbole_guesr.training.run import prepare, run
from tests.support import config_for, rows_of, walks, write_dataset, write_table

ITEM_COLUMNS = {"inter": ["user_id", "item_id", "timestamp"], "item": ["item_id", "categories"]}
WITH_FEATURES = {"selected_features": ["categories"], "load_col": ITEM_COLUMNS}
WITH_USERS = {"load_col": ITEM_COLUMNS | {"user": ["user_id", "town"]}}


@pytest.fixture
def shop():
    write_dataset(rows_of(walks(users=12)), categories={f"i{item}": f"c{item % 3}" for item in range(30)})
    write_table("dataset/shop/shop.user", "user_id:token\ttown:token", [(f"u{n}", n % 2) for n in range(12)])


def test_a_subclass_gets_the_defaults_of_its_stock_ancestor(shop):
    class MyNARM(NARM):
        pass

    assert config_for(MyNARM)["dropout_probs"] == config_for("NARM")["dropout_probs"] == [0.25, 0.5]


@pytest.mark.parametrize("model_class", [SRGNN, GCSAN])
@given(st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=6), min_size=1, max_size=4))
def test_session_graphs_are_exactly_those_of_recboles_loop(model_class, sessions):
    register()
    rows = torch.tensor([row + [0] * (6 - len(row)) for row in sessions])
    model = model_class.__new__(model_class)
    model.device = "cpu"
    assert type(model)._get_slice is not model_class._get_slice
    torch.testing.assert_close(model._get_slice(rows), model_class._get_slice(model, rows), rtol=0, atol=0)


def test_a_users_override_outranks_the_repair():
    class Mine(SRGNN):
        def _get_slice(self, items):
            return "mine"

    register()
    assert Mine.__new__(Mine)._get_slice(None) == "mine"


class Wider(LightGCN):
    def __init__(self, config, dataset, extra):
        super().__init__(config, dataset)
        self.extra = extra


def test_a_subclass_built_directly_is_repaired_and_pickles(shop):
    dataset = prepare(config_for("LightGCN"))[0].dataset
    model = pickle.loads(pickle.dumps(Wider(dataset.config, dataset, extra=3)))
    assert (isinstance(model, Wider), type(model).__name__, model.extra) == (True, "Wider", 3)
    assert model.norm_adj_matrix.coalesce().values().count_nonzero() == 2 * dataset.pairs(dataset.inputs).nnz


@pytest.mark.parametrize("stock", [ItemKNN, LightGCN])
def test_recboles_class_and_a_subclass_train_as_the_name_does_and_leave_scipy_alone(shop, stock):
    models = (stock.__name__, stock, type(f"My{stock.__name__}", (stock,), {}))
    by_name, *by_class = (train(model, "shop", epochs=1)["test_result"] for model in models)
    assert by_class == [by_name] * 2
    assert "_update" not in vars(dok_matrix)
    assert csr_matrix((1, 1)).tolil().format == "lil"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("ItemKNN", "SLIMElastic", "DGCF")),
        *((name, WITH_FEATURES) for name in ("FDSA", "GRU4RecF", "SASRecF")),
        *((name, WITH_USERS) for name in ("DIN", "DIEN")),
    ],
)
def test_a_repaired_model_scores_the_same_after_a_weights_only_load(shop, name, settings):
    config = config_for(name, epochs=1, MAX_ITEM_LIST_LENGTH=5, **settings)
    done = run(config)
    saved = torch.load(done.record["checkpoint"], weights_only=True)
    fresh = config.model_class(config, done.loaders[0].dataset).eval()
    fresh.load_state_dict(saved["state_dict"])
    fresh.load_other_parameter(saved["other_parameter"])
    batch = next(iter(done.loaders[0]))
    torch.testing.assert_close(fresh.predict(batch), done.trainer.model.predict(batch))


def test_bert4rec_masks_in_a_window_too_short_for_its_ratio(shop):
    loader = prepare(config_for("BERT4Rec", MAX_ITEM_LIST_LENGTH=3, ft_ratio=0))[0]
    assert next(iter(loader))["MASK_INDEX"].shape == (loader.sample_size, 1)


def test_bert4rec_survives_a_batch_with_nothing_masked(shop):
    record = train("BERT4Rec", "shop", epochs=1, MAX_ITEM_LIST_LENGTH=5, mask_ratio=0, ft_ratio=0)
    assert all(weight.isfinite().all() for weight in torch.load(record["checkpoint"])["state_dict"].values())


def test_bert4rec_draws_no_negative_where_none_is_left(shop):
    transform = construct_transform(config_for("BERT4Rec"))
    assert transform._neg_sample([1, 2, 1, 0], 4) == 3
    assert transform._neg_sample([1, 2, 3], 4) == 0


@pytest.mark.parametrize(("protocol", "rows_per_target"), [("loo", 1), ("recbole", 2)])
def test_repeatnet_learns_no_random_targets(shop, protocol, rows_per_target):
    loader = prepare(config_for("RepeatNet", protocol=protocol))[0]
    assert sum(len(batch) for batch in loader) == rows_per_target * loader.sample_size
