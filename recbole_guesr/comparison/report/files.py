"""Everything that a comparison writes beside its runs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from recbole.config import Config

from recbole_guesr.comparison.plan import Entrant
from recbole_guesr.comparison.report import formats, page, plots
from recbole_guesr.comparison.report.notes import describe
from recbole_guesr.comparison.report.table import make_table
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.files import write_texts
from recbole_guesr.pages.figures import as_pdf


class Layout(NamedTuple):
    """How the user wants the table. With no `columns`, it has the usual ones."""

    columns: list[str]
    latex_label: str

    @classmethod
    def checked(
        cls, columns: str | Sequence[str] | None, label: str | None, folder: Path, configs: list[Config]
    ) -> "Layout":
        """`configs` has one Config for each data set."""
        listed = columns.split(",") if isinstance(columns, str) else columns or ()
        names = list(dict.fromkeys(str(name).strip().lower() for name in listed))
        known = set().union(*map(_column_names, configs))
        for name in names:
            if name not in known:
                raise UserError(f"columns: these runs do not measure '{name}'.{suggestion(name, known)}")
        if label is None:
            label = "tab:" + re.sub(r"\W+", "-", folder.resolve().name, flags=re.ASCII)
        if not re.fullmatch(r"[\w:.+/-]+", label, re.ASCII):
            raise UserError(f"latex_label={label!r}: use only letters, digits and :.+/-_, as in tab:main.")
        return cls(names, label)


def write_files(
    folder: Path, studies: list[Standings], entrants: dict[str, list[Entrant]], layout: Layout
) -> None:
    """`studies` has the standings on each data set. A full disk replaces none of the files."""
    table = make_table(studies, layout.columns)
    words = describe(studies, table)
    figures = [plots.draw(standings) for standings in studies]
    contents: dict[str, str | bytes] = {
        "results.csv": formats.csv(joined([standings.results for standings in studies])),
        "results.md": formats.markdown(table, words),
        "results.tex": formats.latex(table, words, layout.latex_label),
        "significance.csv": formats.csv(joined([standings.tests for standings in studies])),
        "report.html": page.render(studies, table, words, figures, entrants),
    }
    for stem, drawn in zip(_file_stems([standings.dataset for standings in studies]), figures, strict=True):
        contents |= {f"figures/{stem}-{name}.pdf": as_pdf(figure) for name, figure in drawn.items()}
    (folder / "figures").mkdir(exist_ok=True)
    write_texts({folder / name: content for name, content in contents.items()})


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The data sets' tables, one below the other."""
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def _column_names(config: Config) -> set[str]:
    metrics = [metric.lower() for metric in config["metrics"]]
    names = [*metrics, *(f"{metric}@{k}" for metric in metrics for k in config["topk"])]
    prefixed = {prefix + name for prefix in ("", "valid_", "live_", "new_") for name in names}
    return prefixed | {f"rare_recall@{min(config['topk'])}"}


def _file_stems(names: list[str]) -> list[str]:
    """Numbered, if two would otherwise be the same."""
    stems = [re.sub(r"\W+", "-", name).strip("-")[:50] for name in names]
    if len({stem.casefold() for stem in stems if stem}) == len(stems):
        return stems
    return [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
