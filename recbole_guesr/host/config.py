"""RecBole's Config, with our defaults, literal values, tables, the data path and the device."""

import json
from collections.abc import Sequence
from functools import cached_property
from logging import getLogger
from pathlib import Path
from typing import Any

import torch
import yaml
from recbole.config import configurator
from recbole.model.sequential_recommender import RepeatNet
from recbole.utils import ModelType, utils

from recbole_guesr import workers
from recbole_guesr.conversion.source import TABLE_KEYS, Table, names_table, open_source
from recbole_guesr.data.interactions import Data
from recbole_guesr.data.presets import preset_of, preset_settings
from recbole_guesr.data.splits import TRAIN
from recbole_guesr.errors import UserError
from recbole_guesr.host import lookup
from recbole_guesr.host.checkpoints import is_missing_gpu
from recbole_guesr.host.contract import contract_of, follows_protocols, stock_name
from recbole_guesr.host.patching import replace
from recbole_guesr.migration import migrated
from recbole_guesr.settings.layers import STOCK_PROTOCOL, variant_names
from recbole_guesr.settings.literals import parse_value, plain

DEFAULT_DATA_PATH = "dataset"
# RecBole's loader also reads 1e-3 as a number.
_YAML_LOADER = configurator.Config._build_yaml_loader(None)


def install() -> None:
    replace(configurator, "Config", Config)
    torch.serialization.add_safe_globals([Config])


def build_config(settings: dict[str, Any]) -> "Config":
    """A Config from these settings alone."""
    return Config(config_dict=settings, reads_flags=False)


def read_settings_file(path: str | Path) -> dict[str, Any]:
    """The settings in a user's YAML file."""
    try:
        settings = yaml.load(Path(path).read_bytes(), Loader=_YAML_LOADER) or {}
    except OSError as error:
        raise UserError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold lines of the form 'key: value'.")
    return {str(key): value for key, value in settings.items()}


def parsed(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings with the values that their texts spell. A table's options stay as they were typed."""
    return {key: value if key in TABLE_KEYS else parse_value(key, value) for key, value in settings.items()}


def with_table(given: dict[str, Any]) -> dict[str, Any]:
    """The settings, with a table and its options read into one `Table` under `dataset`."""
    if not names_table(given.get("dataset"), given.get("data_path") or DEFAULT_DATA_PATH):
        return given
    return {key: value for key, value in given.items() if key not in TABLE_KEYS} | {
        "dataset": open_source(given)
    }


class Config(configurator.Config):
    """It takes the place of RecBole's own class, and a checkpoint knows it by that class's name."""

    __module__ = configurator.__name__
    yaml_loader = _YAML_LOADER
    # What a file from before these were kept means.
    own_class = own_table = False
    table_settings: dict[str, Any] | None = None
    reading: dict[str, Any] | None = None
    """How the user's table was read, so that an update reads the next one alike."""
    rows_digest: str | None = None
    """A hash of the data set as it was read, for a checkpoint that does not hold its rows."""
    last_trained_part = TRAIN
    """In a checkpoint, the last part of the rows that its model has learned from."""

    def __init__(self, *args: Any, reads_flags: bool = True, **kwargs: Any) -> None:
        self._reads_flags = reads_flags
        super().__init__(*args, **kwargs)

    @cached_property
    def model_class(self) -> Any:
        return utils.get_model(self["model"])

    @cached_property
    def table(self) -> Data | None:
        """The rows, where they come from a user's table and not from atomic files."""
        if self.table_settings == {}:
            raise UserError(
                "This model was trained from a DataFrame, which is gone. recbole_guesr.load opens it."
            )
        return open_source(self.table_settings).data if self.table_settings else None

    def __getstate__(self) -> dict[str, Any]:
        """The values without classes or rows, which a checkpoint must not hold."""
        left_out = ("yaml_loader", "model_class", "table", "_reads_flags")
        return {key: plain(value) for key, value in vars(self).items() if key not in left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model trained on a GPU that this machine lacks runs on its CPU."""
        self.__dict__.update(state, final_config_dict=dict(migrated(state["final_config_dict"])))
        self["model"] = lookup.stored_name(
            self["model"], self.own_class, variant_names(self.final_config_dict)
        )
        if is_missing_gpu(str(self["device"])):
            self.final_config_dict.update(device=torch.device("cpu"), use_gpu=False)

    def _build_yaml_loader(self) -> Any:
        return _YAML_LOADER

    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        return parsed(config_dict)

    def _load_config_files(self, file_list: Sequence[str] | None) -> dict[str, Any]:
        return parsed(
            {key: value for path in file_list or () for key, value in read_settings_file(path).items()}
        )

    def _load_cmd_line(self) -> dict[str, Any]:
        return super()._load_cmd_line() if self._reads_flags else {}

    def _get_model_and_dataset(self, model: Any, dataset: Any) -> tuple[str, type | None, str]:
        given = self.external_config_dict
        _, found, dataset = super()._get_model_and_dataset(model, dataset)
        dataset = with_table(given | {"dataset": dataset})["dataset"]
        if isinstance(dataset, Table):
            self.table, self.table_settings = dataset.data, dataset.settings
            # A checkpoint keeps the sources, and so they must hold no rows.
            for source in (self.variable_config_dict, given):
                source.pop("dataset", None)
                source.pop("items", None)
        self.own_class = lookup.is_own(found)
        name = lookup.name_for(found, variant_names(given))
        return name, name.model_class, dataset.name if isinstance(dataset, Table) else str(dataset)

    def _load_internal_config_dict(self, model: str, model_class: Any, dataset: str) -> None:
        # RecBole looks for defaults under a model's own name only, so a subclass of SASRec would get none.
        super()._load_internal_config_dict(stock_name(model_class), model_class, dataset)
        given, internal = self.external_config_dict, self.internal_config_dict
        report = (
            self.table.report if self.table else _report_in(Path((internal | given)["data_path"]) / dataset)
        )
        self.own_table = report is not None
        self.reading = report and report.get("reading")
        internal |= contract_of(model_class).settings.layered(_preset(dataset, report), given, self.own_table)
        given["protocol"] = internal["protocol"]
        if internal["protocol"] == "custom" and isinstance(given.get("eval_args"), dict):
            given["eval_args"] = internal["eval_args"] | given["eval_args"]
        if _needs_no_negatives(model_class, internal | given):
            internal["train_neg_sample_args"] = None

    def _set_default_parameters(self) -> None:
        own_folder = Path(self["data_path"]) / self.dataset
        super()._set_default_parameters()
        # RecBole reads ml-100k from its own package, whatever `data_path` holds.
        if self.dataset == "ml-100k" and not any(own_folder.glob("*")):
            if "data_path" in self.external_config_dict:
                getLogger().warning("%s holds no ml-100k, so RecBole's own copy is used.", own_folder.parent)
            own_folder = Path(self["data_path"])
        self["data_path"] = str(own_folder.resolve())
        if self["protocol"] == "ratings":
            self["LABEL_FIELD"] = self["RATING_FIELD"]
        self._load_needed_columns()

    def _load_needed_columns(self) -> None:
        """Read the ids, rating and time, or else the label, and whatever the filters look at."""
        columns = self["load_col"]
        if not isinstance(columns, dict) or not isinstance(columns.get("inter"), list):
            return
        ordinary = follows_protocols(self.model_class)
        roles = ("USER_ID", "ITEM_ID", "RATING", "TIME") if ordinary else ("LABEL",)
        needed = [self[f"{role}_FIELD"] for role in roles]
        needed += [*(self["val_interval"] or ()), *(self["threshold"] or ())]
        if "load_col" in self.external_config_dict or not ordinary:
            needed = [*columns["inter"], *needed]
        self["load_col"] = columns | {"inter": [name for name in dict.fromkeys(needed) if name]}

    def _init_device(self) -> None:
        """RecBole ignores `use_gpu` and overwrites CUDA_VISIBLE_DEVICES. `gpu_id` counts visible GPUs."""
        if "local_rank" in self:
            super()._init_device()
            return
        gpus = self["gpu_id"] if isinstance(self["gpu_id"], list | tuple) else [self["gpu_id"]]
        gpu_id = ",".join(str(gpu) for gpu in gpus if gpu is not None)
        # Given `use_gpu`, RecBole's trainer asks the device for its GPU memory, even a CPU.
        use_gpu = bool(self["use_gpu"] and gpu_id and torch.cuda.is_available())
        device = _gpu(gpu_id) if use_gpu else torch.device("cpu")
        self.final_config_dict.update(
            gpu_id=gpu_id, use_gpu=use_gpu, single_spec=True, local_rank=0, device=device
        )


def _report_in(folder: Path) -> dict[str, Any] | None:
    """What `convert` recorded of a data set; None for one that it did not write."""
    source = folder / f"{folder.name}.source.json"
    try:
        return json.loads(source.read_bytes()) if source.is_file() else None
    except ValueError as error:
        raise UserError(f"{source} is damaged. Convert the table again.") from error


def _preset(dataset: str, report: dict[str, Any] | None) -> dict[str, Any]:
    """A user's own table has no preset, whatever its name, but for the filters of one that they asked for."""
    if report is None:
        return preset_settings(dataset) if preset_of(dataset) else {}
    name = report.get("preset")
    settings = preset_settings(name) if name else {}
    return {key: value for key, value in settings.items() if key.endswith("_interval")}


def _needs_no_negatives(model_class: Any, settings: dict[str, Any]) -> bool:
    """A full softmax draws none, a model that only counts uses none, and RepeatNet would learn them."""
    if model_class.type == ModelType.SEQUENTIAL and not hasattr(model_class, "input_type"):
        return settings.get("loss_type") == "CE"
    ignores_them = model_class.type == ModelType.TRADITIONAL or issubclass(model_class, RepeatNet)
    return ignores_them and settings["protocol"] != STOCK_PROTOCOL


def _gpu(gpu_id: str) -> torch.device:
    first = str(workers.local_rank()) if workers.count() > 1 else gpu_id.split(",")[0]
    if not first.isdigit() or int(first) >= torch.cuda.device_count():
        raise UserError(
            f"GPU {first} is wanted, but {torch.cuda.device_count()} GPUs are visible, from 0 up. "
            "Give --gpu_id=0, or --use_gpu=False."
        )
    torch.cuda.set_device(int(first))
    return torch.device("cuda", int(first))
