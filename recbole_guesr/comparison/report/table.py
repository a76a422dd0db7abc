"""The table of a comparison, and its forms in Markdown, LaTeX and CSV."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from recbole.evaluator.register import metrics_dict

from recbole_guesr.cells import spreadsheet_safe
from recbole_guesr.comparison.significance import LEVEL
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.files import write_text

CUT_SHORT = "†"
_MISSING = "-"
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "±": r"$\pm$",
    CUT_SHORT: r"\dag{}",
}


class Cell(NamedTuple):
    """Plain text, which each format escapes. `place` is 1 for the best figure and 2 for the second."""

    text: str
    place: int = 0
    spread: str = ""
    significant: bool = False


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]


def make_table(standings: Standings) -> Table:
    header = ["Model", *map(metric_title, standings.metrics), "p vs best", "Training time"]
    rows = [_row(standings, label) for label in standings.labels]
    return Table(_caption(standings), header, rows, _notes(standings))


def metric_title(metric: str) -> str:
    """NDCG@10 for ndcg@10."""
    name, at, k = metric.partition("@")
    return metrics_dict[name].__name__ + at + k


def p_text(p: float | None) -> str:
    return _MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def markdown(table: Table) -> str:
    """Columns are padded, so that the text also reads well in a terminal."""
    rows = [list(map(_markdown_text, table.header)), *(list(map(_markdown_cell, row)) for row in table.rows)]
    first, *widths = (max(4, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [f"| {' | '.join([row[0].ljust(first), *map(str.rjust, row[1:], widths)])} |" for row in rows]
    notes = [f"- {_markdown_text(note)}" for note in table.notes]
    return "\n".join([_markdown_text(table.caption), "", *lines, "", *notes]) + "\n"


def latex(table: Table) -> str:
    """A `table` environment that needs the packages booktabs and graphicx."""
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex_text(table.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\toprule",
        " & ".join(map(_latex_text, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_latex_cell, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip{{\footnotesize\raggedright {_latex_text(' '.join(table.notes))}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """No text in it runs as a formula when a spreadsheet opens it."""
    inert = table.astype(object).map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
    write_text(path, inert.astype(table.dtypes).to_csv(index=False, lineterminator="\n"))


def _row(standings: Standings, label: str) -> list[Cell]:
    if label not in standings.runs:
        return [Cell(label), Cell("failed"), *[Cell(_MISSING)] * (len(standings.metrics) + 1)]
    mark = f" {CUT_SHORT}" if any(run.cut_short for run in standings.runs[label]) else ""
    return [
        Cell(label + mark),
        *(_figure(standings, label, metric) for metric in standings.metrics),
        Cell(p_text(standings.p_value(standings.headline, label, standings.ranked()[0]))),
        Cell(duration(standings.means.loc[label, "train_seconds"])),
    ]


def _figure(standings: Standings, label: str, metric: str) -> Cell:
    mean, spread = standings.means.loc[label, metric], standings.spreads.loc[label, metric]
    place = standings.places(metric)[label]
    return Cell(
        f"{mean:.{standings.decimals}f}",
        int(place) if place <= 2 and len(standings.runs) > 1 else 0,
        "" if pd.isna(spread) else f" ± {spread:.{standings.decimals}f}",
        standings.wins_clearly(metric, label),
    )


def _caption(standings: Standings) -> str:
    seeds = len(standings.outcomes) // len(standings.labels)
    figures = f"mean ± standard deviation over {seeds} training seeds" if seeds > 1 else "one training seed"
    return "Test results on {dataset} under protocol {protocol}: ".format(**standings.record) + f"{figures}."


def _notes(standings: Standings) -> list[str]:
    notes = []
    if len(standings.runs) > 1:
        notes.append("The best figure is bold and the second best underlined.")
    if len(standings.tests):
        notes.append(
            f"A star marks a best figure that differs from every other model's at p < {LEVEL}, in a paired, "
            f"two-sided t-test over {standings.tests['users'].max():,} users, with Holm's correction for all "
            f"pairs of models. The column of p-values is for {metric_title(standings.headline)}."
        )
    if any(run.cut_short for runs in standings.runs.values() for run in runs):
        notes.append(f"{CUT_SHORT} A run reached its epoch limit while still improving on validation data.")
    failed = standings.results[standings.results["status"] == "failed"]
    for (label, error), seeds in failed.groupby(["model", "error"], sort=False)["seed"]:
        notes.append(f"{label} failed with seed {', '.join(map(str, seeds))}: {error}")
    return notes


def _markdown_text(text: str) -> str:
    """Not every Markdown dialect lets a backslash escape the characters that become entities here.

    A `<` before a space or a figure starts no tag, and `_` inside a word no emphasis.
    """
    text = re.sub(r"[&~$|]|<(?! |0\.)", lambda match: f"&#{ord(match[0])};", " ".join(text.split()))
    return re.sub(r"[\\`*\[\]]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _markdown_cell(cell: Cell) -> str:
    figure = ("{}", "**{}**", "<u>{}</u>")[cell.place].format(_markdown_text(cell.text))
    return figure + cell.spread + (r" \*" if cell.significant else "")


def _latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    return escaped.replace("--", "-{}-")


def _latex_cell(cell: Cell) -> str:
    figure = ("%s", r"\textbf{%s}", r"\underline{%s}")[cell.place] % _latex_text(cell.text)
    spread = rf" {{\scriptsize {_latex_text(cell.spread)}}}" if cell.spread else ""
    return figure + ("$^{*}$" if cell.significant else "") + spread
