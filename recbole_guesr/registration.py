"""The table of the plugin's models, and the call that hands it to RecBole."""

from functools import cache

from recbole_guesr.data import preparation
from recbole_guesr.host import (
    checkpoints,
    config,
    download,
    evaluation,
    libraries,
    lookup,
    rating_metrics,
    stock_models,
    tuning,
)

# Imported on demand, so that `register` loads neither numba nor faiss. A class may name its own
# `trainer_class`, `train_loader_class` and `settings_class`.
MODELS = {
    "GUESR": "recbole_guesr.models.guesr:GUESR",
    "UserKNN": "recbole_guesr.models.knn:UserKNN",
    "KMeansCF": "recbole_guesr.models.knn:KMeansCF",
    "PCAGAKM": "recbole_guesr.models.knn:PCAGAKM",
    "GACF": "recbole_guesr.models.knn:GACF",
    "Pop": "recbole_guesr.models.pop:Pop",
    "GRU4Rec": "recbole_guesr.models.one_pass:GRU4Rec",
    "SASRec": "recbole_guesr.models.one_pass:SASRec",
    "S3Rec": "recbole_guesr.models.s3rec:S3Rec",
    "CL4SRec": "recbole_guesr.models.cl4srec:CL4SRec",
    "EGRU4Rec": "recbole_guesr.models.enhanced:EGRU4Rec",
    "ECaser": "recbole_guesr.models.enhanced:ECaser",
    "ESASRec": "recbole_guesr.models.enhanced:ESASRec",
}


@cache
def register() -> None:
    """Make RecBole run on today's libraries, and find our models, protocols and defaults by name.

    Call it before importing `recbole.quick_start`. Later calls do nothing.
    """
    for patches in (
        libraries,
        config,
        checkpoints,
        download,
        evaluation,
        rating_metrics,
        stock_models,
        tuning,
    ):
        patches.install()
    lookup.install_models(MODELS)
    lookup.install_data(preparation.create_dataset, preparation.choose_loader, preparation.create_samplers)
