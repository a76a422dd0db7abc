"""A step in parts, over lazy tables, against the plain step."""

from contextlib import nullcontext
from copy import deepcopy
from functools import partial

import pytest
import torch

from recbole_guesr import train
from recbole_guesr.models.guesr import steps
from recbole_guesr.models.guesr.model import GUESR
from recbole_guesr.models.guesr.trainer import GUESRTrainer
from recbole_guesr.models.packed_trainer import PackedTrainer
from tests.models.test_guesr import CATEGORIES, QUICK, build, same, trained_weights
from tests.support import rows_of, walks, write_dataset


@pytest.fixture(autouse=True)
def shop(scratch_directory, monkeypatch):
    write_dataset(rows_of(walks()), categories=CATEGORIES)
    monkeypatch.setattr(steps, "SMALLEST_PART", 8)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


class Joined(list):
    def to(self, device):
        return self


@pytest.mark.parametrize(
    ("threads", "settings"),
    [(1, {}), (3, {"muon": True}), (2, {"graph_neighbours": 0, "cl_weight": 0.0})],
    ids=str,
)
def test_divided_steps_learn_what_the_dense_optimiser_does(monkeypatch, threads, settings):
    settings = settings | {"hidden_dropout_prob": 0.0, "precision": "float32", "MAX_ITEM_LIST_LENGTH": 8}
    # The plain optimiser skips the views' three layer weights in a step without views.
    settings["cl_interval"] = 1
    torch.set_num_threads(threads)

    def weights(plainly):
        torch.manual_seed(0)
        model, (loader, *_) = build(**settings)
        trainer = GUESRTrainer(loader.config, model)
        monkeypatch.setattr(type(loader), "__iter__", lambda self: map(Joined, self.steps(threads)))
        whole = (lambda parts: sum(map(model.calculate_loss, parts))) if plainly else None
        assert trainer.steps_divide
        loss = trainer._train_epoch(loader, 0, whole)
        trainer.tensorboard.close()
        # Attention is blind to its keys' bias, whose gradient is rounding alone.
        return loss, {name: each for name, each in model.named_parameters() if "project.bias" not in name}

    (loss, divided), (plain_loss, plain) = weights(False), weights(True)
    assert loss == pytest.approx(plain_loss, rel=1e-4)
    for name, right in plain.items():
        assert (divided[name] - right).norm() <= 0.01 * right.norm(), name
    assert torch.get_num_threads() == threads


def test_the_parts_of_a_step_hold_its_targets_and_weigh_as_much():
    _, (loader, *_) = build(MAX_ITEM_LIST_LENGTH=8, cl_interval=1)
    whole = list(loader)
    loader.epoch = 0
    for batch, parts in zip(whole, loader.steps(3), strict=True):
        assert torch.equal(torch.cat([part.users for part in parts]), batch.users)
        assert sum(part.weights[0].mean() for part in parts) == pytest.approx(1)
        assert [part.views is not None for part in parts] == [True, False, False]


def test_one_step_in_each_interval_has_views():
    _, (loader, *_) = build(MAX_ITEM_LIST_LENGTH=8, cl_interval=2)
    assert [batch.views is not None for batch in loader] == [True, False, True]


@pytest.mark.parametrize("muon", [False, True])
def test_threads_give_one_result_for_a_seed_and_resume_exactly(muon):
    torch.set_num_threads(3)
    settings = QUICK | {"MAX_ITEM_LIST_LENGTH": 8, "evidence": False, "muon": muon}
    assert same(trained_weights(**settings), trained_weights(**settings))
    whole = train("GUESR", "shop", **settings | {"epochs": 3}, checkpoint_dir="whole")
    train("GUESR", "shop", **settings, checkpoint_dir="halves")
    halves = train(resume="halves", epochs=3)
    assert halves["valid_curve"] == whole["valid_curve"]
    assert same(*(torch.load(each["checkpoint"])["state_dict"] for each in (whole, halves)))


def test_a_subclass_and_other_optimisers_take_plain_steps():
    class Own(GUESR):
        pass

    model, (loader, *_) = build()
    assert model.steps_divide
    assert not Own(loader.config, loader.dataset).steps_divide
    for settings in ({"learner": "adam"}, {"clip_grad_norm": {"max_norm": 1}}):
        assert not GUESRTrainer(build(**settings)[1][0].config, model).steps_divide


def test_an_optimiser_of_the_users_own_moves_only_its_weights():
    model, (loader, *_) = build(average_share=0.0)
    trainer = GUESRTrainer(loader.config, model)
    trainer.tensorboard.close()
    trainer.optimizer = torch.optim.AdamW(model.parameters(), amsgrad=True)
    assert not trainer.steps_divide
    trainer.optimizer = torch.optim.AdamW(model.network.parameters())
    before = deepcopy(model.state_dict())
    trainer._train_epoch(loader, 0)
    assert torch.equal(model.item_embedding.weight, before["item_embedding.weight"])
    assert not torch.equal(model.network.encoder.residual.weight, before["network.encoder.residual.weight"])


def test_an_interrupted_epoch_leaves_no_row_out_of_date():
    def interrupted(plainly):
        torch.manual_seed(0)
        model, (loader, *_) = build(train_batch_size=8, MAX_ITEM_LIST_LENGTH=8, precision="float32")
        trainer = GUESRTrainer(loader.config, model)
        trainer.tensorboard.close()
        losses = []

        def calculate_loss(batch):
            if len(losses) == 20:
                raise KeyboardInterrupt
            losses.append(GUESR.calculate_loss(model, batch))
            return losses[-1]

        model.calculate_loss = calculate_loss
        with pytest.raises(KeyboardInterrupt):
            trainer._train_epoch(loader, 0, partial(calculate_loss) if plainly else None)
        return {
            "average": model.user_embedding.weight,
            **trainer.optimizer.state[model.user_embedding.weight],
        }

    divided, plain = interrupted(False), interrupted(True)
    for name, right in plain.items():
        assert (divided[name] - right).norm() <= 0.01 * right.norm(), name


def test_a_step_reads_nothing_back_from_its_device(monkeypatch):
    """A tensor on the meta device has no values, so anything that would wait for a GPU raises."""
    model, (loader, *_) = build(precision="float32")
    trainer = PackedTrainer(loader.config, model.to("meta"))
    trainer.tensorboard.close()
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it refuses that device
    trainer.device = torch.device("meta")
    losses = list(trainer._steps(loader, model.calculate_loss))
    assert len(losses) == len(loader)
    assert all(loss.is_meta for loss in losses)
