"""How any RecBole dataset class reads and filters its files once the plugin is registered."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.utils import FeatureSource, FeatureType

from recbole_guesr.data.atomic import AtomicFile
from recbole_guesr.data.attributes import arrange, read_catalogue
from recbole_guesr.data.in_memory import MemoryFile, content_digest, inter_file, item_file
from recbole_guesr.data.interactions import Catalogue, Data, Histories
from recbole_guesr.data.presets import against_paper, k_core
from recbole_guesr.errors import UserError
from recbole_guesr.files import digest
from recbole_guesr.host.contract import is_stock
from recbole_guesr.host.download import expected_files, find_data

_ENDINGS = ("inter", "item", "user", "kg", "link", "net", "source.json")


def open_atomic(config: Config, path: str | Path) -> AtomicFile:
    """An atomic file whose header names are matched to the settings' regardless of case."""
    names = [config[f"{name}_FIELD"] for name in ("USER_ID", "ITEM_ID", "RATING", "TIME")]
    names += [name for listed in (config["load_col"] or {}).values() if listed != "*" for name in listed]
    spellings = {alias.lower(): name for alias, name in (config["column_aliases"] or {}).items()}
    spellings |= {name.lower(): name for name in names if name}
    return AtomicFile(Path(path), config["field_separator"], config["encoding"], spellings)


def interaction_files(config: Config) -> list[Path]:
    """The data set's .inter files, unpacked or downloaded first if need be."""
    folder, name = find_data(config)
    parts = [f".{part}" for part in config["benchmark_filename"] or ()] or [""]
    paths = [folder / f"{name}{part}.inter" for part in parts]
    for path in paths:
        if not path.is_file():
            raise UserError(f"{path} is missing. {expected_files(folder, name)}")
    return paths


def has_ratings(config: Config) -> bool:
    """Whether the table or the data set has a rating column."""
    if table := config.table:
        return table.interactions.ratings is not None
    return config["RATING_FIELD"] in open_atomic(config, interaction_files(config)[0]).columns


def data_files(config: Config) -> list[Path]:
    """Those of the data set's files that a run can read, in sorted order. A table has none."""
    if config.table:
        return []
    folder, name = find_data(config)
    others = (
        folder / f"{name}.{ending}" for ending in (*_ENDINGS, *(config["additional_feat_suffix"] or ()))
    )
    return sorted({*interaction_files(config), *filter(Path.is_file, others)})


def data_digest(config: Config) -> str:
    """A hash of the table, or of the names and contents of the data set's files."""
    table = config.table
    return content_digest(table) if table else digest(data_files(config))


class LoadedDataset(Dataset):
    """Reads files as people save them, and filters millions of rows in seconds."""

    inter_feat: Any
    filtered_out: Histories
    """Each user's items in the rows that filters dropped, by number, where the user and item remain."""
    _item_path: Path
    _is_converted: bool
    _kept_rows: pd.Index
    _dropped_items: frozenset[str] = frozenset()

    def read_catalogue(self) -> Catalogue:
        """The items by number. In a table or a converted data set, those that never had a row follow."""
        ids, config = self.field2id_token[self.iid_field][1:].tolist(), self.config
        field, described = config["attribute_field"], Catalogue([], [], [])
        asked_for = field != "auto" and "attribute_field" in config.external_config_dict
        if field is None:
            return arrange(described, ids)
        if table := config.table:
            if asked_for and field.lower() != "categories":
                raise UserError(f"attribute_field={field} does not apply to a table. Give --category_column.")
            described = table.catalogue
        elif asked_for or self._item_path.is_file():
            file = replace(open_atomic(config, self._item_path), known_ids={*ids, *self._dropped_items})
            separator = config["attribute_separator"] or config["seq_separator"]
            only = None if self._is_converted else ids
            described = read_catalogue(file, self.iid_field, field, separator, only)
        return arrange(described, ids, self._dropped_items)

    def _load_data(self, token: str, dataset_path: str) -> None:
        if table := self.config.table:
            self._load_table(table)
            return
        first = interaction_files(self.config)[0]
        folder, name = find_data(self.config)
        if (folder, name) != (Path(dataset_path), token):
            self.logger.info("Reading %s from %s", token, first)
        self._item_path, self._is_converted = (
            folder / f"{name}.item",
            (folder / f"{name}.source.json").is_file(),
        )
        # The folder exists by now, so RecBole's own download never starts.
        super()._load_data(name, str(folder))

    def _load_table(self, table: Data) -> None:
        for key in ("benchmark_filename", "additional_feat_suffix"):
            if self.config[key]:
                raise UserError(f"{key} names atomic files, and the rows come from a table. Leave it out.")
        rows = inter_file(table, self.uid_field, self.iid_field, self.config["RATING_FIELD"], self.time_field)
        items = item_file(table, self.iid_field, self.config["seq_separator"])
        self.inter_feat = self._load_columns(rows, FeatureSource.INTERACTION)
        self.user_feat, self.item_feat = None, self._load_columns(items, FeatureSource.ITEM)
        self.field2source.update(
            {self.uid_field: FeatureSource.USER_ID, self.iid_field: FeatureSource.ITEM_ID}
        )
        self._is_converted = True

    def _load_feat(self, filepath: str, source: FeatureSource | str) -> pd.DataFrame | None:
        return self._load_columns(open_atomic(self.config, filepath), source)

    def _load_columns(
        self, file: AtomicFile | MemoryFile, source: FeatureSource | str
    ) -> pd.DataFrame | None:
        load, unload = self._get_load_and_unload_col(source)
        if load == set():
            return None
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
            kind, length = FeatureType(file.columns[name].type), 1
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

    def _read_interactions(self, file: AtomicFile | MemoryFile, names: list[str]) -> pd.DataFrame:
        ids = {"USER_ID_FIELD": self.uid_field, "ITEM_ID_FIELD": self.iid_field}
        for key, field in ids.items():
            if field is not None and (field not in names or file.columns[field].type != "token"):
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

    def _check_numbers(self, file: AtomicFile | MemoryFile, table: pd.DataFrame) -> None:
        """RecBole gives an empty cell the column's mean, which invents a time or a label."""
        for field in (self.time_field, self.label_field):
            if field in table and file.columns[field].type == "float":
                finite = np.isfinite(table[field])
                if not finite.all():
                    raise file.error(
                        finite.idxmin(), f"{field} is empty or not finite. Fill it in or delete the row"
                    )

    def _data_processing(self) -> None:
        ids = self.inter_feat[[field for field in (self.uid_field, self.iid_field) if field]]
        self._kept_rows = ids.index
        super()._data_processing()
        if self.uid_field is not None:
            self._remember(ids.drop(self._kept_rows))
        del self._kept_rows

    def _remember(self, dropped: pd.DataFrame) -> None:
        """Keep what serving and the catalogue need of the ids of the rows that the filters dropped."""
        users, items = (self._numbers(dropped[field]) for field in (self.uid_field, self.iid_field))
        self.filtered_out = Histories.of_pairs(users, items, self.user_num, self.item_num)
        if self._is_converted:
            self._dropped_items = frozenset(dropped[self.iid_field][items == 0].unique())

    def _numbers(self, ids: pd.Series) -> np.ndarray:
        """Each id's final number, or 0 where it has none."""
        codes, distinct = pd.factorize(ids)
        known = self.field2token_id[ids.name]
        return np.array([known.get(each, 0) for each in distinct], np.int64)[codes]

    def _data_filtering(self) -> None:
        before = self._counts()
        for field in self.config["val_interval"] or ():
            if field not in self.field2type:
                raise UserError(
                    f"val_interval filters on '{field}', and {self.dataset_name} has no such column. "
                    "--val_interval=None turns that filter off."
                )
        super()._data_filtering()
        if (after := self._counts()) != before:
            self.logger.info("%s before filtering: %s; after filtering: %s", self.dataset_name, before, after)
        if self.uid_field is not None and not self._is_converted:
            users, items = (self.inter_feat[field].nunique() for field in (self.uid_field, self.iid_field))
            if verdict := against_paper(self.dataset_name, users, items, len(self.inter_feat)):
                self.logger.info(verdict)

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
        self._kept_rows = self.inter_feat.index
        super()._reset_index()
