"""The models that the plugin ships, and the call that hands the plugin to RecBole."""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Any

from recbole.config import Config
from recbole.model.sequential_recommender import GRU4Rec, SASRec
from recbole.trainer import Trainer

from recbole_guesr import metrics
from recbole_guesr.host import checkpoints, config, evaluation, libraries, lookup, stock_models, tuning
from recbole_guesr.host.contract import contract_of, follows_protocols
from recbole_guesr.loaders import preparation
from recbole_guesr.models.finishing import FinishingTrainer
from recbole_guesr.models.standalone import KeepsRows, Standalone, rows_digest, stands_alone

# Imported on demand, so that `register` loads neither numba nor faiss.
MODELS = {
    "GUESR": "recbole_guesr.models.guesr:GUESR",
    "UserKNN": "recbole_guesr.models.knn.model:UserKNN",
    "KMeansCF": "recbole_guesr.models.knn.model:KMeansCF",
    "PCAGAKM": "recbole_guesr.models.knn.model:PCAGAKM",
    "GACF": "recbole_guesr.models.knn.model:GACF",
    "Pop": "recbole_guesr.models.baselines.pop:Pop",
    "RecentPop": "recbole_guesr.models.baselines.counting:RecentPop",
    "OwnItems": "recbole_guesr.models.baselines.counting:OwnItems",
    "PCTM": "recbole_guesr.models.baselines.counting:PCTM",
    "S3Rec": "recbole_guesr.models.baselines.s3rec:S3Rec",
    "CL4SRec": "recbole_guesr.models.baselines.cl4srec:CL4SRec",
    "EGRU4Rec": "recbole_guesr.models.baselines.enhanced:EGRU4Rec",
    "ECaser": "recbole_guesr.models.baselines.enhanced:ECaser",
    "ESASRec": "recbole_guesr.models.baselines.enhanced:ESASRec",
}
_WITH_EVIDENCE = "recbole_guesr.models.evidence:WithEvidence"
_EVIDENCE_VARIANTS = ("evidence", "ids-only")
_ONE_PASS = {
    SASRec: "recbole_guesr.models.baselines.one_pass:SASRec",
    GRU4Rec: "recbole_guesr.models.baselines.one_pass:GRU4Rec",
}


@cache
def register() -> None:
    """Make RecBole run on today's libraries, and find our models, protocols and defaults by name.

    Call it before importing `recbole.quick_start`. Later calls do nothing.
    """
    for patches in (libraries, config, checkpoints, evaluation, metrics, stock_models, tuning):
        patches.install()
    lookup.install_models(MODELS, adapt, finishing)
    lookup.install_data(_create_dataset, preparation.choose_loader, preparation.create_samplers)


def adapt(model_class: type, variants: Sequence[str]) -> type:
    """The class that runs: with the evidence ranker and with one-pass training, where it asks for them.

    Whoever runs a class with a part of ours, its file stands alone.
    """
    others = [name for name in variants if name not in _EVIDENCE_VARIANTS]
    if not contract_of(model_class).train_loader_class and (others or hasattr(model_class, "packed_states")):
        model_class = _one_pass(model_class)
    if "evidence" in variants and not issubclass(model_class, evidence := resolve_name(_WITH_EVIDENCE)):
        model_class = _derived(model_class, evidence, model_class)
    has_ours = any(base.__module__.startswith("recbole_guesr.") for base in model_class.__mro__)
    return standing_alone(model_class) if has_ours else model_class


@cache
def standing_alone(model_class: type) -> type:
    """The same model, whose file also holds the ids and the rows where those are all that it reads."""
    if issubclass(model_class, Standalone) or not follows_protocols(model_class):
        return model_class
    return _derived(model_class, KeepsRows, model_class)


def finishing(model_class: type, trainer_class: type) -> type:
    """The trainer, with the steps that follow the last epoch under our protocols."""
    if not (follows_protocols(model_class) and issubclass(trainer_class, Trainer)):
        return trainer_class
    return (
        FinishingTrainer
        if trainer_class is Trainer
        else _derived(trainer_class, FinishingTrainer, trainer_class)
    )


def _create_dataset(original: Any, config: Config) -> Any:
    """A checkpoint that holds no rows can at least tell whether it is given the same ones again."""
    dataset = preparation.create_dataset(original, config)
    config.rows_digest = None if stands_alone(config.model_class, dataset) else rows_digest(dataset)
    return dataset


def _one_pass(model_class: type) -> type:
    """Our class goes between a user's and RecBole's, so that `super()` reaches it."""
    for stock, path in _ONE_PASS.items():
        if issubclass(model_class, stock):
            return (
                resolve_name(path)
                if model_class is stock
                else _derived(model_class, model_class, resolve_name(path))
            )
    return model_class


def _derived(namesake: type, *bases: type) -> type:
    return type(namesake.__name__, bases, {"__module__": namesake.__module__})
