"""What the runs of a comparison or a search share: names for reuse, and a reason for each failure."""

import gc
import hashlib
import json
import re
from logging import getLogger

import torch
from recbole.config import Config

from recbole_guesr.errors import UserError
from recbole_guesr.training.run import Run, run

# Where files lie and what is logged change no result.
_INERT_KEYS = {"data_path", "checkpoint_dir", "show_progress", "state", "log_wandb", "wandb_project"}
_MAX_REASON_LENGTH = 300


def run_name(config: Config, data: str) -> str:
    """A file name that changes with the data's digest and with any resolved setting, defaults included.

    Take it before the run: a model writes its automatic choices into the Config.
    """
    settings = {
        key: value
        for key, value in config.final_config_dict.items()
        if value is not None and key not in _INERT_KEYS
    }
    key = hashlib.sha256(json.dumps([data, settings], sort_keys=True, default=str).encode()).hexdigest()
    readable = "-".join(str(part) for part in (config["model"], config["variant"]) if part)
    return re.sub(r"[^\w+-]", "_", f"{readable}-seed{config['seed']}-{key[:16]}")


def train_alone(config: Config) -> Run:
    """One run, whose memory and time do not depend on its place in the series."""
    # A loader refers to itself, so only the collector frees the data of the run before.
    gc.collect()
    # torch's first optimiser imports its compiler, which would add seconds to the first run.
    torch.optim.SGD([torch.zeros(1)])
    return run(config)


def report_failure(name: str, error: Exception) -> str:
    """Log a failed run, and return its reason in one line."""
    expected = isinstance(error, UserError)
    text = str(error) if expected else f"{type(error).__name__}: {error}"
    reason = "".join(filter(str.isprintable, " ".join(text.split())))
    getLogger().warning("%s failed: %s", name, reason, exc_info=not expected)
    return reason if len(reason) <= _MAX_REASON_LENGTH else reason[:_MAX_REASON_LENGTH] + "..."
