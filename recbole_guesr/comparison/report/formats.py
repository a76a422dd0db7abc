"""Tables as Markdown, LaTeX and CSV, in which users' text stays text."""

import re

import pandas as pd

from recbole_guesr.cells import spreadsheet_safe
from recbole_guesr.comparison.report.table import CUT_SHORT, HAS_RANKER, Cell, Table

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
    HAS_RANKER: r"\ddag{}",
}


def markdown(table: Table) -> str:
    """Columns are padded, so that the text also reads well in a terminal."""
    rows = [list(map(_markdown_text, table.header)), *(list(map(_markdown_cell, row)) for row in table.rows)]
    first, *widths = (max(4, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [f"| {' | '.join([row[0].ljust(first), *map(str.rjust, row[1:], widths)])} |" for row in rows]
    notes = [f"- {_markdown_text(note)}" for note in table.notes + table.splits]
    return "\n".join([_markdown_text(table.caption), "", *lines, "", *notes]) + "\n"


def latex(table: Table) -> str:
    """A `table` environment that needs the packages booktabs and graphicx."""
    notes = _latex_text(" ".join(table.notes + table.splits))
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
        rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def csv(table: pd.DataFrame) -> str:
    """No text in it runs as a formula when a spreadsheet opens it."""
    inert = table.astype(object).map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
    return inert.astype(table.dtypes).to_csv(index=False, lineterminator="\n")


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
