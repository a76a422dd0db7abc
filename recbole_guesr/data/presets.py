"""The GUESR paper's data sets: their names, their filters, and the counts that the filters should leave."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.errors import UserError
from recbole_guesr.settings import defaults

PAPERS_YELP = (
    "The paper's Yelp is the 2020 edition: yelp2020.zip on RecBole's mirror, read by --dataset=yelp2020. "
    "The mirror's yelp.zip is the 2022 edition."
)
# As RecBole's mirror and its table of downloads spell them.
_OTHER_NAMES = {
    "Amazon_Books": "amazon-books",
    "Amazon_Sports_and_Outdoors": "amazon-sports-outdoors",
    **{f"yelp{dash}{year}": "yelp" for year in (2018, 2020, 2021, 2022) for dash in ("", "-")},
}
# Users, items and rows. Table 1 prints one more user and item, RecBole's padding, for all but Sports.
_PAPERS_COUNTS = {
    "amazon-books": (58_144, 58_051, 2_517_437),
    "amazon-sports-outdoors": (35_598, 18_357, 296_337),
    "ml-1m": (6_039, 3_617, 836_434),
    "yelp": (45_477, 30_708, 1_777_765),
}
_WHY_COUNTS_DIFFER = {
    "ml-1m": "The paper states no filter; ratings of 3 and up come within 44 rows of it.",
    "yelp": PAPERS_YELP,
}


def preset_of(dataset_name: str) -> str | None:
    """The preset that a data set of this name gets, if any."""
    return dataset_name if dataset_name in defaults.names("dataset") else _OTHER_NAMES.get(dataset_name)


def file_names(dataset_name: str) -> list[str]:
    """What the data set's archive, folder or files may be called, the most fitting name first."""
    if dataset_name == "yelp":
        return ["yelp2020", "yelp", "yelp2022"]
    if preset_of(dataset_name) == "yelp":
        return list(dict.fromkeys([dataset_name.replace("-", ""), dataset_name]))
    return [*(name for name, preset in _OTHER_NAMES.items() if preset == dataset_name), dataset_name]


def preset_settings(name: str) -> dict[str, Any]:
    """The settings of a preset, by any of its names."""
    preset = preset_of(name)
    if preset is None:
        raise UserError(f"There is no preset '{name}'. They are {', '.join(defaults.names('dataset'))}.")
    return defaults.read("dataset", preset)


def preset_rows(name: str, users: NDArray, items: NDArray, ratings: NDArray | None) -> NDArray:
    """The indices of the rows that a preset's filters keep. Users and items are numbers from 0 up, [rows]."""
    settings, rows = preset_settings(name), np.arange(len(users))
    if "val_interval" in settings:
        if ratings is None:
            raise UserError(f"The preset {name} filters by rating, and there is none. Give --rating_column.")
        rows = rows[_at_least(settings["val_interval"]["rating"])(ratings)]
    rules = [
        (codes[rows], _at_least(settings[key]))
        for codes, key in ((users, "user_inter_num_interval"), (items, "item_inter_num_interval"))
        if key in settings
    ]
    return rows[k_core(len(rows), rules)]


def k_core(n_rows: int, rules: Sequence[tuple[NDArray, Callable[[NDArray], NDArray]]]) -> NDArray:
    """The indices of the rows that are left once every rule holds.

    A rule is each row's user or item number, [rows], and a test of how many rows one of them may have.
    """
    kept = np.arange(n_rows)
    while True:
        legal = np.ones(len(kept), bool)
        for codes, allows in rules:
            legal &= allows(np.bincount(codes[kept]))[codes[kept]]
        if legal.all():
            return kept
        kept = kept[legal]


def against_paper(name: str, users: int, items: int, rows: int) -> str | None:
    """A sentence on whether these counts are those of the paper's Table 1; None if it lacks the data set."""
    preset = preset_of(name)
    if preset not in _PAPERS_COUNTS:
        return None
    if (users, items, rows) == _PAPERS_COUNTS[preset]:
        return "These are the GUESR paper's counts."
    printed = "{:,} users, {:,} items and {:,} rows".format(*_PAPERS_COUNTS[preset])
    return f"These are not the GUESR paper's counts, {printed}. {_WHY_COUNTS_DIFFER.get(preset, '')}".strip()


def _at_least(interval: str) -> Callable[[NDArray], NDArray]:
    """Every interval of a preset has the form `[n,inf)`."""
    least = float(interval.removeprefix("[").removesuffix(",inf)"))
    return lambda values: values >= least
