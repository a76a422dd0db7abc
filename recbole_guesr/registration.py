"""The table of the plugin's models, and the call that hands it to RecBole."""

from functools import cache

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
from recbole_guesr.loaders import preparation

# Imported on demand, so that `register` loads neither numba nor faiss. A class may name its own
# `trainer_class`, `train_loader_class` and `settings_class`.
MODELS = {
    "GUESR": "recbole_guesr.models.guesr.model:GUESR",
    "UserKNN": "recbole_guesr.models.knn.model:UserKNN",
    "KMeansCF": "recbole_guesr.models.knn.model:KMeansCF",
    "PCAGAKM": "recbole_guesr.models.knn.model:PCAGAKM",
    "GACF": "recbole_guesr.models.knn.model:GACF",
    "Pop": "recbole_guesr.models.baselines.pop:Pop",
    "GRU4Rec": "recbole_guesr.models.baselines.one_pass:GRU4Rec",
    "SASRec": "recbole_guesr.models.baselines.one_pass:SASRec",
    "S3Rec": "recbole_guesr.models.baselines.s3rec:S3Rec",
    "CL4SRec": "recbole_guesr.models.baselines.cl4srec:CL4SRec",
    "EGRU4Rec": "recbole_guesr.models.baselines.enhanced:EGRU4Rec",
    "ECaser": "recbole_guesr.models.baselines.enhanced:ECaser",
    "ESASRec": "recbole_guesr.models.baselines.enhanced:ESASRec",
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
