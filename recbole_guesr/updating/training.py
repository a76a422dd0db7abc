"""Go on training from a model file's weights. Of all of an update, only this needs RecBole."""

from dataclasses import replace

import numpy as np
import torch
from recbole.data import utils as data_utils

from recbole_guesr.errors import UserError
from recbole_guesr.host.checkpoints import without_events
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.models.restored import seeded
from recbole_guesr.models.stored import stored_config, stored_dataset
from recbole_guesr.serving.model_file import SECTION, ModelFile
from recbole_guesr.training.trainer import recording_trainer
from recbole_guesr.updating.families import Carried


def train_further(file: ModelFile, epochs: int) -> Carried:
    """Each epoch replays every row, since the new ones alone would push out what the old ones taught."""
    trained = np.ones_like(file.trained)
    file = replace(file, trained=trained)
    config = stored_config(file.config)
    if not issubclass(config.model_class, PackedBase):
        raise UserError(
            f"{config['model']} cannot go on training: only GUESR and the one-pass models can. "
            "Leave out epochs."
        )
    # With the model's own seed, every update would draw the same batches.
    seed = (config["seed"] + len(trained)) % 2**32
    # RecBole's trainer makes the folder for checkpoints, though it saves none here.
    config.final_config_dict.update(seed=seed, epochs=epochs, checkpoint_dir=".")
    with seeded(seed), without_events():
        dataset = stored_dataset(config, file)
        model = config.model_class(config, dataset)
        _take_weights(model, file)
        loader = data_utils.get_dataloader(config, "train")(config, dataset, None, shuffle=True)
        recording_trainer(config, model).fit(loader, None, verbose=False, saved=False)
    other = model.eval().other_parameter()
    return Carried(other[SECTION]["model"], model.state_dict(), {}, trained, model.item_vectors())


@torch.no_grad()
def _take_weights(model: PackedBase, file: ModelFile) -> None:
    """A row that the file lacks, or holds as zeros, is a new user's or item's, and keeps its first values."""
    for name, parameter in model.named_parameters():
        stored = file.weights[name]
        learned = stored.any(dim=1, keepdim=True) if stored.ndim == 2 else torch.tensor(True)
        parameter[: len(stored)] = stored.where(learned, parameter[: len(stored)])
    if (buckets := file.model.get("buckets")) is not None:
        model.buckets.current = buckets
