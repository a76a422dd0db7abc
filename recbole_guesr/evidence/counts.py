"""All that is counted from the rows, and the ranker's inputs that come of it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.clock import end_of
from recbole_guesr.data.interactions import Catalogue, Interactions
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence import graph, own, text, trend
from recbole_guesr.evidence.past import Past, look_back, step_numbers
from recbole_guesr.evidence.sparse import Sparse

KINDS = {
    "network": ("network",),
    "graph": graph.INPUTS,
    "own": own.INPUTS,
    "trend": (*trend.INPUTS, "popularity", "new", "lateness", "absence", "live"),
    "text": text.INPUTS,
}
INPUTS = tuple(name for names in KINDS.values() for name in names)
SAMPLE = 4_096


@dataclass(frozen=True, eq=False)
class Counts:
    """Arrays by item have a place for item 0, which stands for none.

    Attributes:
        visits: whether a step is a visit, and not a row.
        end, period: the last row's time, and the data's time scale, which is infinite with no clock.
        rows: each item's number of rows.
    """

    visits: bool
    end: float
    period: float
    rows: NDArray
    repeats: NDArray
    lateness: NDArray
    links: Sparse
    demand: Sparse
    titles: Sparse
    categories: Sparse
    alike: Sparse

    @classmethod
    def of(
        cls, interactions: Interactions, catalogue: Catalogue, *, visits: bool, ids_only: bool = False
    ) -> "Counts":
        """Count `interactions`, which stand by user and then by time, for every item of the `catalogue`.

        With `visits`, what is predicted is the next visit, so rows at one time are one step. Otherwise it is
        the next row. `ids_only` leaves out titles, categories and the clock.
        """
        users, items = (
            np.ascontiguousarray(each, np.int32) for each in (interactions.users, interactions.items)
        )
        times, size = np.asarray(interactions.times, np.float64), len(catalogue.ids)
        if ids_only:
            catalogue = Catalogue(catalogue.ids, [""] * size, [()] * size)
        period = np.inf if ids_only else trend.period_of(users, times)
        end, rows = end_of(times), np.bincount(items, minlength=size + 1)
        repeats, lateness = own.repeat_shares(users, items, rows), trend.lateness(users, items, rows)
        periods = np.minimum(times - end, 0) / period
        timed = slice(None if period < np.inf else 0)
        titles, categories = text.title_terms(catalogue), text.category_terms(catalogue)
        return cls(
            visits=visits,
            end=end,
            period=period,
            rows=rows,
            repeats=repeats,
            lateness=lateness,
            links=graph.count_links(users, items, step_numbers(times, visits), periods, rows),
            demand=trend.count_demand(items[timed], periods[timed], size + 1),
            titles=titles,
            categories=categories,
            alike=text.look_alikes(titles, categories),
        )

    def arrays(self) -> dict[str, NDArray]:
        """What `from_arrays` reopens."""
        arrays: dict[str, NDArray] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Sparse):
                arrays |= {f"{field.name}.{part}": array for part, array in value._asdict().items()}
            else:
                arrays[field.name] = np.asarray(value)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> "Counts":
        """Reopen what `arrays` gave. Raises ValueError if they are damaged."""
        values: dict[str, Any] = {
            name: array if array.ndim else array.item() for name, array in arrays.items() if "." not in name
        }
        for field in fields(cls):
            if field.type is Sparse:
                values[field.name] = Sparse(*(arrays[f"{field.name}.{part}"] for part in Sparse._fields))
        counts = cls(**values)
        counts._check()
        return counts

    def _check(self) -> None:
        """The kernels check no index, and take a sum of 0 to mean that they have not met an item."""
        n_items = len(self.rows)
        for name, n_columns, width in (
            ("links", n_items, (graph.N_LINKS,)),
            ("alike", n_items, (1,)),
            ("demand", None, (trend.N_LIVES,)),
            ("titles", np.inf, ()),
            ("categories", np.inf, ()),
        ):
            offsets, columns, values = getattr(self, name)
            if not (
                len(offsets) == n_items + 1
                and (np.diff(offsets, prepend=0) >= 0).all()
                and values.shape == (len(columns), *width) == (offsets[-1], *width)
                and ((values[:, 0] if width else values) > 1e-20).all()
                and (n_columns is None or ((columns >= 0) & (columns < n_columns)).all())
            ):
                raise ValueError(f"its {name} do not fit its items")

    @cached_property
    def popular_now(self) -> NDArray:
        """Each item's recent demand, or its rows where there is no clock. Rows also settle ties. [items]."""
        demand = trend.demand_at(self.demand, np.zeros(1), np.arange(len(self.rows))[None])[0, trend.LATELY]
        return (demand + 1e-3 * self.rows / self.rows.max()).astype(np.float32)

    @cached_property
    def by_demand(self) -> NDArray:
        return 1 + np.argsort(-self.popular_now[1:], kind="stable")

    @cached_property
    def sample(self) -> NDArray:
        """`SAMPLE` of the items with rows, or all where there are few."""
        items = np.flatnonzero(self.rows)
        return np.random.default_rng(0).permutation(items)[:SAMPLE]

    @cached_property
    def _by_item(self) -> NDArray:
        popularity = np.log1p(10 * self.rows / self.rows[self.rows > 0].mean())
        return np.stack([popularity, self.rows == 0, self.lateness], dtype=np.float32)

    def vectors_from_text(self, vectors: NDArray, trained: NDArray | None = None) -> NDArray:
        """A model's item `vectors` [items, d], with a guess from titles and categories for the untrained.

        `trained` [items] defaults to the items with rows. Those in demand now count for more.
        """
        trained = self.rows > 0 if trained is None else trained
        return text.vectors_from_text(
            self.titles, self.categories, vectors, trained, np.sqrt(self.popular_now)
        )

    def periods(self, times: NDArray) -> NDArray:
        return (times.astype(np.float64) - self.end) / self.period

    def past(self, queries: Queries) -> Past:
        if queries.times is None:
            return look_back(queries, np.arange(len(queries.items)), np.zeros(len(queries.items)))
        return look_back(queries, step_numbers(queries.times, self.visits), self.periods(queries.times))

    def inputs(self, queries: Queries, past: Past, candidates: NDArray) -> list[NDArray]:
        """All `INPUTS` but the network's, for histories with a row. -> parts [n, inputs, candidates]."""
        at = np.zeros(len(queries)) if queries.at is None else self.periods(queries.at)
        last = at if queries.times is None else self.periods(queries.times[queries.offsets[1:] - 1])
        absence = np.maximum(at - last, 0)
        moment = np.stack([np.log1p(1000 * absence), (at > 0) | (absence == 0)], axis=1).astype(np.float32)
        return [
            graph.graph_inputs(self.links, past, candidates),
            own.own_inputs(self.repeats, past, candidates),
            trend.trend_inputs(self.demand, at, candidates),
            self._by_item.take(candidates, axis=1).swapaxes(0, 1),
            np.broadcast_to(moment[:, :, None], (*moment.shape, candidates.shape[1])),
            text.text_inputs(self.titles, past, candidates),
            text.text_inputs(self.categories, past, candidates),
        ]
