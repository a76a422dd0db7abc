"""A user's class is run as it is written, or refused."""

import sys
from pathlib import Path

import pytest
import torch
from pydantic import Field
from recbole.config import Config
from recbole.model import general_recommender, sequential_recommender
from recbole.trainer import Trainer
from recbole.utils import utils
from torch import nn

from recbole_guesr import GUESR, PackedRecommender, Settings, UserError, enhance, load, register, train
from recbole_guesr.models.baselines import one_pass
from recbole_guesr.training.configuration import as_written
from tests.support import config_for, loaders_for, rows_of, walks, write_dataset

QUICK = {"epochs": 1, "MAX_ITEM_LIST_LENGTH": 6, "show_progress": False}
BASES = [
    (GUESR, None),
    (sequential_recommender.SASRec, "one-pass"),
    (sequential_recommender.GRU4Rec, "one-pass"),
]


@pytest.fixture(autouse=True)
def shop(scratch_directory):
    write_dataset(rows_of(walks()))


class Latest(PackedRecommender):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.project = nn.Linear(self.hidden_size, self.hidden_size)

    def packed_states(self, inputs, segments):
        return self.project(inputs)


Renamed = enhance(Latest)


def test_an_enhanced_class_is_written_down_by_the_name_that_imports_it():
    register()
    assert as_written({"model": Renamed})["model"] == f"{__name__}.Renamed"


def test_a_script_that_builds_its_class_directly_trains_it_packed():
    calls = set()

    class Mine(sequential_recommender.SASRec):
        def packed_states(self, inputs, segments):
            calls.add(self.training)
            return super().packed_states(inputs, segments)

    training, validation, _ = loaders_for(Mine, **QUICK)
    Trainer(training.config, Mine(training.config, training.dataset)).fit(training, validation)
    assert calls == {True, False}


@pytest.mark.parametrize(("base", "variant"), BASES)
def test_an_overridden_encoder_runs_in_training_and_in_evaluation(base, variant):
    calls = set()

    class Mine(base):
        def packed_states(self, inputs, segments):
            calls.add((self.training, len(segments.cells) == len(walks())))
            return super().packed_states(inputs, segments)

    own = train(Mine, "shop", variant=variant, **QUICK)
    assert {(True, False), (False, True)} <= calls
    assert own["test_result"] == train(base.__name__, "shop", variant=variant, **QUICK)["test_result"]


@pytest.mark.parametrize("method", ["forward", "get_attention_mask", "queries", "item_vectors"])
@pytest.mark.parametrize(("base", "variant"), BASES)
def test_an_override_that_packed_training_would_skip_is_refused(base, variant, method):
    mine = type("Mine", (base,), {method: lambda *_: None})
    with pytest.raises(UserError, match=f"Mine overrides {method}.*Override packed_states"):
        train(mine, "shop", variant=variant, **QUICK)


@pytest.mark.parametrize(("base", "variant"), [*BASES, (sequential_recommender.SASRec, "one-pass+evidence")])
def test_a_predict_that_no_list_would_use_is_refused(base, variant):
    mine = type("Mine", (base,), {"predict": lambda *_: None})
    with pytest.raises(UserError, match="Mine overrides predict, but lists come from full_sort_predict"):
        train(mine, "shop", variant=variant, **QUICK)


@pytest.mark.parametrize("loss", [nn.MultiMarginLoss(), nn.CrossEntropyLoss(label_smoothing=0.1)])
@pytest.mark.parametrize(("base", "variant"), BASES[1:])
def test_a_loss_function_that_packed_training_would_skip_is_refused(base, variant, loss):
    class Mine(base):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.loss_fct = loss

    with pytest.raises(UserError, match="Mine changes loss_fct"):
        train(Mine, "shop", variant=variant, **QUICK)


def test_an_overridden_forward_runs_without_the_variant():
    calls = set()

    class Mine(sequential_recommender.SASRec):
        def forward(self, *sequences):
            calls.add(self.training)
            return super().forward(*sequences)

    train(Mine, "shop", **QUICK)
    assert calls == {True, False}


def test_a_loss_that_reads_padded_rows_is_refused_with_the_cause():
    class Mine(sequential_recommender.SASRec):
        def calculate_loss(self, interaction):
            return interaction[self.ITEM_SEQ].sum()

    with pytest.raises(UserError, match="reads the field item_id_list"):
        train(Mine, "shop", variant="one-pass", **QUICK)


@pytest.mark.parametrize(
    "encode", [lambda inputs: inputs.cumsum(dim=1), lambda inputs: inputs + inputs.roll(-1, dims=1)]
)
def test_an_encoder_that_sees_another_user_or_the_future_is_refused(encode):
    class Leaky(PackedRecommender):
        def packed_states(self, inputs, segments):
            return encode(inputs)

    with pytest.raises(UserError, match="depends on a later cell or on another user"):
        train(Leaky, "shop", **QUICK)


def test_interests_of_other_cells_than_those_asked_for_are_refused():
    class Every(Latest):
        def interests(self, states, segments):
            return states.flatten(0, 1)[None]

    with pytest.raises(UserError, match=r"Every gives queries of .* for the n segments\.cells"):
        train(Every, "shop", **QUICK)


def test_an_encoder_learns_and_is_served_with_its_class_alone():
    record = train(Latest, "shop", **QUICK | {"epochs": 8}, train_batch_size=32, learning_rate=0.02)
    with pytest.raises(UserError, match="model_class"):
        load(record["checkpoint"])
    lists = load(record["checkpoint"], model_class=Latest).recommend(history={"a": ["i3"], "b": ["i20"]}, k=1)
    assert lists["item_id"].tolist() == ["i4", "i21"]


def test_a_subclass_of_guesr_is_served_by_its_own_scores():
    class Backwards(GUESR):
        def full_sort_predict(self, interaction):
            return -super().full_sort_predict(interaction)

    own, plain = (
        train(each, "shop", **QUICK, variant="no-evidence")["checkpoint"] for each in (Backwards, GUESR)
    )
    expected = load(plain).recommend("u1", k=30)["item_id"].tolist()[::-1]
    assert load(own, model_class=Backwards).recommend("u1", k=30)["item_id"].tolist() == expected


def test_a_class_is_known_by_itself_and_not_by_its_name():
    first, second = (type("BPR", (general_recommender.BPR,), {"mark": mark}) for mark in "ab")
    configs = [config_for(first), config_for(second), config_for("BPR")]
    found = [utils.get_model(config["model"]) for config in configs]
    assert found == [first, second, general_recommender.BPR]
    config_for(Latest)
    with pytest.raises(UserError, match="Unknown model 'Latest'"):
        config_for("Latest")


def test_a_class_that_shares_a_shipped_name_is_written_down_by_its_path():
    register()
    named = enhance(sequential_recommender.SASRec, "GRU4Rec")
    classes = [named, one_pass.SASRec, general_recommender.Pop, sequential_recommender.SASRec]
    assert [as_written({"model": each})["model"] for each in classes] == [
        f"{__name__}.GRU4Rec",
        "recbole_guesr.models.baselines.one_pass.SASRec",
        "recbole.model.general_recommender.pop.Pop",
        "SASRec",
    ]
    assert config_for(named)["n_heads"] == 2


def test_recboles_loader_never_opens_a_users_file_as_the_stock_class(monkeypatch):
    register()
    mine = type("BPR", (general_recommender.BPR,), {})
    path = train(mine, "shop", epochs=1)["checkpoint"]
    monkeypatch.setattr("recbole_guesr.host.lookup._passed", {})
    with pytest.raises(UserError, match="your own class BPR"):
        utils.get_model(torch.load(path)["config"]["model"])
    monkeypatch.setattr(sys, "argv", [""])
    Config(model=mine, dataset="shop")
    assert utils.get_model(torch.load(path)["config"]["model"]) is mine


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent.Model", "No module named 'absent'"),
        ("few.Absent", "Absent"),
        ("few.Plain", "not a RecBole model"),
    ],
)
def test_a_wrong_import_path_names_its_cause(path, message, monkeypatch):
    Path("few.py").write_text("class Plain: pass")
    monkeypatch.delitem(sys.modules, "few", raising=False)
    with pytest.raises(UserError, match=message):
        config_for(path)


def helper_function(config):
    return config["in_function"]


def test_keys_that_helpers_read_are_accepted_and_torchs_words_are_not():
    class Mine(general_recommender.BPR):
        def helper(self, config):
            return config["in_method"], helper_function(config)

    config = config_for(Mine, in_method=1, in_function=2)
    assert (config["in_method"], config["in_function"]) == (1, 2)
    for model in (Mine, "BPR", "GUESR"):
        with pytest.raises(UserError, match="Unknown setting 'training'"):
            config_for(model, training=False)


def test_keys_of_a_mixin_a_constant_and_another_file_are_accepted(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("key_tools.py").write_text("def read(config): return config['in_other_file']")
    Path("key_model.py").write_text(
        "import key_tools\n"
        "from recbole.model.general_recommender import BPR\n"
        "KEY = 'in_constant'\n"
        "class Mixin:\n"
        "    def read(self, c): return [c[KEY], key_tools.read(c), *(c[k] for k in ('in_tuple', 'other'))]\n"
        "class Mine(Mixin, BPR): pass\n"
    )
    given = {"in_other_file": 1, "in_constant": 2, "in_tuple": 3}
    config = config_for("key_model.Mine", **given)
    assert {key: config[key] for key in given} == given


def test_declared_keys_get_their_default_and_range_beside_those_of_the_bases():
    class Own(Settings):
        spread: float = Field(default=2.0, gt=0)

    mine = type("Mine", (GUESR,), {"settings_class": Own})
    config = loaders_for(mine, variant="no-gcl")[0].config
    assert [config[key] for key in ("spread", "cl_weight", "n_layers")] == [2, 0, 1]
    with pytest.raises(UserError, match="spread=0"):
        config_for(mine, spread=0)
