"""RecBole's padded sequential rows, made on demand from histories that are stored once."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor


@dataclass(frozen=True, eq=False)
class RowsAt(Mapping[str, Tensor]):
    """For each name, `columns[name][ends]`."""

    columns: dict[str, Tensor]
    ends: Tensor

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name][self.ends]

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


class ChosenRows(Interaction):
    """The `rows` where `chosen` is true, whose columns cost memory only when they are read."""

    def __init__(self, rows: Interaction, chosen: np.ndarray) -> None:
        self.interaction = RowsAt(rows.interaction, torch.from_numpy(chosen))
        self.length = int(np.count_nonzero(chosen))


@dataclass(frozen=True, eq=False)
class PaddedLists(RowsAt):
    """For each name, rows of `columns[name][end - length : end]`, padded on the right to `width`."""

    lengths: Tensor
    width: int

    def __getitem__(self, name: str) -> Tensor:
        column = self.columns[name]
        steps = torch.arange(self.width)
        padding = steps >= self.lengths[..., None]
        lists = column[((self.ends - self.lengths)[..., None] + steps).masked_fill_(padding, 0)]
        return lists.masked_fill_(padding.reshape(padding.shape + (1,) * (column.dim() - 1)), 0)


class PrefixRows(Interaction):
    """An Interaction whose list columns cost memory only when they are read.

    So do the columns of `following`, which are read just past each list's end, as training targets are.
    """

    def __init__(self, targets: dict[str, Tensor], lists: PaddedLists, following: dict[str, Tensor]) -> None:
        self.targets, self.lists, self.following = targets, lists, following
        self.length = lists.ends.numel()

    @property
    def interaction(self) -> ChainMap[str, Tensor]:
        return ChainMap(self.targets, self.lists, RowsAt(self.following, self.lists.ends))  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Tensor:
        if "lists" in vars(self) and name in self.interaction:
            return self.interaction[name]
        raise AttributeError(name)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return self.interaction[index]
        if not isinstance(index, slice | Tensor):
            index = torch.as_tensor(index) if np.size(index) else torch.arange(0)
        lists = replace(self.lists, ends=self.lists.ends[index], lengths=self.lists.lengths[index])
        return PrefixRows(
            {name: column[index] for name, column in self.targets.items()}, lists, self.following
        )

    def _reindex(self, index: Tensor) -> None:
        chosen = self[index]
        self.targets, self.lists = chosen.targets, chosen.lists

    def padded(self) -> Interaction:
        """The same rows as an ordinary Interaction."""
        return Interaction({**RowsAt(self.following, self.lists.ends), **self.targets, **self.lists})
