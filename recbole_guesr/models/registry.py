"""The models that the plugin ships, and the call that hands the plugin to RecBole."""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from recbole.model.sequential_recommender import GRU4Rec, SASRec

from recbole_guesr import metrics
from recbole_guesr.host import checkpoints, config, evaluation, libraries, lookup, stock_models, tuning
from recbole_guesr.host.layers import contract_of
from recbole_guesr.loaders import preparation

# Imported on demand, so that `register` loads neither numba nor faiss.
MODELS = {
    "GUESR": "recbole_guesr.models.guesr:GUESR",
    "UserKNN": "recbole_guesr.models.knn.model:UserKNN",
    "KMeansCF": "recbole_guesr.models.knn.model:KMeansCF",
    "PCAGAKM": "recbole_guesr.models.knn.model:PCAGAKM",
    "GACF": "recbole_guesr.models.knn.model:GACF",
    "Pop": "recbole_guesr.models.baselines.pop:Pop",
    "S3Rec": "recbole_guesr.models.baselines.s3rec:S3Rec",
    "CL4SRec": "recbole_guesr.models.baselines.cl4srec:CL4SRec",
    "EGRU4Rec": "recbole_guesr.models.baselines.enhanced:EGRU4Rec",
    "ECaser": "recbole_guesr.models.baselines.enhanced:ECaser",
    "ESASRec": "recbole_guesr.models.baselines.enhanced:ESASRec",
}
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
    lookup.install_models(MODELS, adapt)
    lookup.install_data(preparation.create_dataset, preparation.choose_loader, preparation.create_samplers)


def adapt(model_class: type, variants: Sequence[str]) -> type:
    """The class itself, or its one-pass form where it has a variant or a `packed_states` of its own.

    The one-pass class goes between a user's class and RecBole's, so `super()` reaches it.
    """
    if contract_of(model_class).train_loader_class or not (variants or hasattr(model_class, "packed_states")):
        return model_class
    for stock, path in _ONE_PASS.items():
        if model_class is stock:
            return resolve_name(path)
        if issubclass(model_class, stock):
            bases = (model_class, resolve_name(path))
            return type(model_class.__name__, bases, {"__module__": model_class.__module__})
    return model_class
