"""How any RecBole dataset class reads and filters its files once the plugin is registered."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.utils import FeatureSource, FeatureType

from recbole_guesr.data.atomic import AtomicFile
from recbole_guesr.data.presets import k_core
from recbole_guesr.errors import UserError
from recbole_guesr.host.download import download, expected_files
from recbole_guesr.host.layers import is_stock

_CHUNK_BYTES = 1 << 20


def open_atomic(config: Config, path: str | Path) -> AtomicFile:
    """An atomic file whose header names are matched to the settings' regardless of case."""
    names = [config[f"{name}_FIELD"] for name in ("USER_ID", "ITEM_ID", "RATING", "TIME")]
    names += [name for listed in (config["load_col"] or {}).values() if listed != "*" for name in listed]
    spellings = {alias.lower(): name for alias, name in (config["column_aliases"] or {}).items()}
    spellings |= {name.lower(): name for name in names if name}
    return AtomicFile(Path(path), config["field_separator"], config["encoding"], spellings)


def interaction_files(config: Config) -> list[Path]:
    """The data set's .inter files, downloaded first if its folder is missing or empty."""
    folder, name = Path(config["data_path"]), config["dataset"]
    if not any(folder.glob("*")):
        download(config)
    parts = [f".{part}" for part in config["benchmark_filename"] or ()] or [""]
    paths = [folder / f"{name}{part}.inter" for part in parts]
    for path in paths:
        if not path.is_file():
            raise UserError(f"{path} is missing. {expected_files(folder, name)}")
    return paths


def data_digest(config: Config) -> str:
    """A hash of the names and contents of the data set's files, which are downloaded first if need be."""
    digest = hashlib.sha256()
    for path in sorted(interaction_files(config)[0].parent.iterdir()):
        if path.is_file() and path.name.startswith(f"{config['dataset']}."):
            digest.update(f"{path.name} {path.stat().st_size}\n".encode())
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    digest.update(chunk)
    return digest.hexdigest()


class LoadedDataset(Dataset):
    """Reads files as people save them, and filters millions of rows in seconds."""

    inter_feat: Any

    def _load_data(self, token: str, dataset_path: str) -> None:
        interaction_files(self.config)
        super()._load_data(token, dataset_path)

    def _load_feat(self, filepath: str, source: FeatureSource | str) -> pd.DataFrame | None:
        load, unload = self._get_load_and_unload_col(source)
        if load == set():
            return None
        file = open_atomic(self.config, filepath)
        names = [
            name for name in file.columns if (load is None or name in load) and name not in (unload or ())
        ]
        if source == FeatureSource.INTERACTION:
            table = self._read_interactions(file, names)
        elif names:
            table = file.read(names)
        else:
            return None
        for name in names:
            kind, length = file.columns[name].type, 1
            if kind in (FeatureType.TOKEN_SEQ, FeatureType.FLOAT_SEQ):
                table[name] = self._split_cells(table[name], kind)
                length = max(map(len, table[name]), default=0)
            if source != "link":
                self.set_field_property(name, kind, source, length)
                if kind in (FeatureType.FLOAT, FeatureType.FLOAT_SEQ):
                    self.field2bucketnum[name] = 2
        return table.reset_index(drop=True)

    def _get_load_and_unload_col(
        self, source: FeatureSource | str
    ) -> tuple[set[str] | None, set[str] | None]:
        name = source.value if isinstance(source, FeatureSource) else source
        load = "*" if self.config["load_col"] is None else self.config["load_col"].get(name, ())
        return None if load == "*" else set(load), set((self.config["unload_col"] or {}).get(name, ()))

    def _split_cells(self, cells: pd.Series, kind: FeatureType) -> pd.Series:
        limit = (self.config["seq_len"] or {}).get(cells.name)
        separator, dtype = self.config["seq_separator"], float if kind == FeatureType.FLOAT_SEQ else str
        texts = cells.astype(object).fillna("")
        lists = [np.array([*filter(None, text.split(separator))][:limit], dtype=dtype) for text in texts]
        return pd.Series(lists, index=cells.index, dtype=object)

    def _read_interactions(self, file: AtomicFile, names: list[str]) -> pd.DataFrame:
        ids = {"USER_ID_FIELD": self.uid_field, "ITEM_ID_FIELD": self.iid_field}
        for key, field in ids.items():
            if field is not None and (field not in names or file.columns[field].type != FeatureType.TOKEN):
                raise UserError(
                    f"{file.path} has no column {field}:token. Its columns are {', '.join(file.columns)}; "
                    f"--{key} names another."
                )
        table = file.read(names)
        complete = table[[field for field in ids.values() if field]].notna().all(axis=1)
        if not complete.all():
            self.logger.warning(
                "%s: left out %d rows with no user or no item, the first on line %d",
                *(file.path, (~complete).sum(), complete.idxmin()),
            )
            table = table[complete]
        if table.empty:
            raise UserError(f"{file.path} has no rows.")
        self._check_numbers(file, table)
        return table

    def _check_numbers(self, file: AtomicFile, table: pd.DataFrame) -> None:
        """RecBole gives an empty cell the column's mean, which invents a time or a label."""
        for field in (self.time_field, self.label_field):
            if field in table and file.columns[field].type == FeatureType.FLOAT:
                finite = np.isfinite(table[field])
                if not finite.all():
                    raise file.error(
                        finite.idxmin(), f"{field} is empty or not finite. Fill it in or delete the row"
                    )

    def _data_filtering(self) -> None:
        self.logger.info("%s before filtering: %s", self.dataset_name, self._counts())
        for field in self.config["val_interval"] or ():
            if field not in self.field2type:
                raise UserError(
                    f"val_interval filters on '{field}', and {self.dataset_name} has no such column. "
                    "--val_interval=None turns that filter off."
                )
        super()._data_filtering()
        self.logger.info("%s after filtering: %s", self.dataset_name, self._counts())

    def _counts(self) -> str:
        ids = {"users": self.uid_field, "items": self.iid_field}
        counts = [f"{self.inter_feat[field].nunique():,} {name}" for name, field in ids.items() if field]
        return ", ".join([f"{len(self.inter_feat):,} rows", *counts])

    def _remove_duplication(self) -> None:
        """RecBole's sort by time is not stable, so it loses the file order of ties."""
        keep = self.config["rm_dup_inter"]
        if keep is None or is_stock(self.config) or self.time_field not in self.inter_feat:
            super()._remove_duplication()
            return
        by_time = self.inter_feat.sort_values(self.time_field, kind="stable")
        self.inter_feat = by_time.drop_duplicates([self.uid_field, self.iid_field], keep=keep).sort_index()

    def _filter_by_inter_num(self) -> None:
        if self.uid_field is None or self.user_feat is not None or self.item_feat is not None:
            super()._filter_by_inter_num()
            return
        rules = [
            (self.inter_feat[field].cat.codes.to_numpy(), partial(self._within_intervals, intervals=allowed))
            for field, key in ((self.uid_field, "user"), (self.iid_field, "item"))
            if (allowed := self._parse_intervals_str(self.config[f"{key}_inter_num_interval"]))
        ]
        self.inter_feat = self.inter_feat.take(k_core(len(self.inter_feat), rules))

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            keys = ("val_interval", "user_inter_num_interval", "item_inter_num_interval")
            filters = ", ".join(f"{key}={self.config[key]}" for key in keys)
            raise UserError(f"The filters leave no rows of {self.dataset_name}. Relax one of {filters}.")
        super()._reset_index()
