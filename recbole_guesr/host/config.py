"""Patches to RecBole's Config: our defaults, literal values, the data path and the device."""

import sys
from collections.abc import Callable, Sequence
from logging import getLogger
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import yaml
from recbole.config import Config
from recbole.utils import ModelType

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.host.layers import follows_protocols, is_converted, plugin_defaults
from recbole_guesr.host.patching import wrap
from recbole_guesr.settings.literals import parse_value

Original = Callable[..., Any]


def install() -> None:
    wrap(Config, "_convert_config_dict", _parse_literals)
    wrap(Config, "_load_config_files", _load_files)
    wrap(Config, "_load_internal_config_dict", _add_plugin_defaults)
    wrap(Config, "_set_default_parameters", _complete_settings)
    wrap(Config, "_init_device", _choose_device)


def build_config(settings: dict[str, Any], config_files: Sequence[str | Path] = ()) -> Config:
    """A Config from these settings and files alone. RecBole's own also reads `sys.argv`."""
    with mock.patch.object(sys, "argv", [""]):
        return Config(config_file_list=list(config_files), config_dict=settings)


def read_settings_file(path: str | Path) -> dict[str, Any]:
    """The settings in a user's YAML file."""
    try:
        settings = yaml.load(Path(path).read_bytes(), Loader=Config._build_yaml_loader(None)) or {}
    except OSError as error:
        raise UserError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold lines of the form 'key: value'.")
    return {str(key): value for key, value in settings.items()}


def _parse_literals(_original: Original, _config: Config, settings: dict[str, Any]) -> dict[str, Any]:
    return {key: parse_value(key, value) for key, value in settings.items()}


def _load_files(_original: Original, config: Config, paths: Sequence[str] | None) -> dict[str, Any]:
    settings = {key: value for path in paths or () for key, value in read_settings_file(path).items()}
    return config._convert_config_dict(settings)


def _add_plugin_defaults(
    original: Original, config: Config, model: str, model_class: Any, dataset: str
) -> None:
    original(config, model, model_class, dataset)
    given, internal = config.external_config_dict, config.internal_config_dict
    preset = None if is_converted((internal | given)["data_path"], dataset) else dataset
    internal |= plugin_defaults(model_class, preset, given)
    given["protocol"] = internal["protocol"]
    if internal["protocol"] == "custom" and isinstance(given.get("eval_args"), dict):
        given["eval_args"] = internal["eval_args"] | given["eval_args"]
    needs_no_negatives = (internal | given).get("loss_type") == "CE" and not hasattr(
        model_class, "input_type"
    )
    if model_class.type == ModelType.SEQUENTIAL and needs_no_negatives:
        internal["train_neg_sample_args"] = None


def _complete_settings(original: Original, config: Config) -> None:
    original(config)
    config["data_path"] = str(_data_folder(config).resolve())
    if config["protocol"] == "ratings":
        config["LABEL_FIELD"] = config["RATING_FIELD"]
    if follows_protocols(config.model_class):
        _load_needed_columns(config)


def _data_folder(config: Config) -> Path:
    """RecBole reads ml-100k from its own package, whatever `data_path` says."""
    given, default = config.external_config_dict.get("data_path"), config.internal_config_dict["data_path"]
    if given is None and is_converted(default, config["dataset"]):
        given = default
    if config["dataset"] == "ml-100k" and given is not None:
        if (Path(given) / "ml-100k").exists():
            return Path(given) / "ml-100k"
        getLogger().warning("%s holds no ml-100k, so RecBole's own copy is used.", given)
    return Path(config["data_path"])


def _load_needed_columns(config: Config) -> None:
    """Read the ids, rating and time where the file has them, and whatever the filters look at."""
    columns = config["load_col"]
    if not isinstance(columns, dict) or not isinstance(columns.get("inter"), list):
        return
    needed = [config[f"{name}_FIELD"] for name in ("USER_ID", "ITEM_ID", "RATING", "TIME")]
    needed += [*(config["val_interval"] or ()), *(config["threshold"] or ())]
    if "load_col" in config.external_config_dict:
        needed = [*columns["inter"], *needed]
    config["load_col"] = columns | {"inter": [name for name in dict.fromkeys(needed) if name]}


def _choose_device(original: Original, config: Config) -> None:
    """RecBole ignores `use_gpu` and overwrites CUDA_VISIBLE_DEVICES. Here `gpu_id` counts visible GPUs."""
    if "local_rank" in config:
        original(config)
        return
    gpus = config["gpu_id"] if isinstance(config["gpu_id"], list | tuple) else [config["gpu_id"]]
    gpu_id = ",".join(str(gpu) for gpu in gpus if gpu is not None)
    device = torch.device("cpu")
    if config["use_gpu"] and gpu_id and torch.cuda.is_available():
        first = str(workers.local_rank()) if workers.count() > 1 else gpu_id.split(",")[0]
        if not first.isdigit() or int(first) >= torch.cuda.device_count():
            raise UserError(
                f"GPU {first} is wanted, but {torch.cuda.device_count()} GPUs are visible, from 0 up."
            )
        device = torch.device("cuda", int(first))
        torch.cuda.set_device(device)
    config.final_config_dict.update(gpu_id=gpu_id, single_spec=True, local_rank=0, device=device)
