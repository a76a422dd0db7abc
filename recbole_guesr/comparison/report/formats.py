"""Tables as Markdown, LaTeX and CSV, in which users' text stays text."""

import re
from itertools import accumulate, pairwise, zip_longest

import pandas as pd

from recbole_guesr.cells import spreadsheet_safe
from recbole_guesr.comparison.report.notes import Words
from recbole_guesr.comparison.report.table import CUT_SHORT, HAS_RANKER, TOOK_IN, Cell, Table

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    CUT_SHORT: r"\dag{}",
    HAS_RANKER: r"\ddag{}",
    TOOK_IN: r"\S{}",
}


def markdown(table: Table, words: Words) -> str:
    """Columns are padded, so that the text also reads well in a terminal."""
    above = ["", *(name for name, width in table.groups for _ in range(width))]
    header = [f"{name} {title}" for name, title in zip_longest(above, table.header, fillvalue="")]
    rows = [list(map(_markdown_text, header))]
    rows += [list(map(_markdown_cell, row)) for row in table.rows + table.gains]
    first, *widths = (max(4, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [f"| {' | '.join([row[0].ljust(first), *map(str.rjust, row[1:], widths)])} |" for row in rows]
    notes = [f"- {_markdown_text(note)}" for note in words.notes + words.splits]
    return "\n".join([_markdown_text(words.caption), "", *lines, "", *notes]) + "\n"


def latex(table: Table, words: Words, label: str) -> str:
    """A float that needs the packages booktabs and graphicx. Several data sets span a page's columns."""
    environment = "table*" if table.groups else "table"
    notes = _latex_text(" ".join(words.notes + words.splits))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        rf"\begin{{{environment}}}",
        r"\centering",
        rf"\caption{{{_latex_text(words.caption)}}}",
        rf"\label{{{label}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\toprule",
        *_latex_groups(table.groups),
        " & ".join(map(_latex_text, table.header)) + r" \\",
        *_latex_rows(table.rows),
        *_latex_rows(table.gains),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}",
        rf"\end{{{environment}}}",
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


def _latex_groups(groups: list[tuple[str, int]]) -> list[str]:
    if not groups:
        return []
    names = "".join(rf" & \multicolumn{{{width}}}{{c}}{{{_latex_text(name)}}}" for name, width in groups)
    starts = accumulate((width for _, width in groups), initial=2)
    return [
        names + r" \\",
        "".join(rf"\cmidrule(lr){{{start}-{end - 1}}}" for start, end in pairwise(starts)),
    ]


def _latex_rows(rows: list[list[Cell]]) -> list[str]:
    """Under a rule. Spreads take a line of their own, which keeps the table narrow."""
    lines = [r"\midrule"] if rows else []
    for name, *cells in rows:
        lines.append(" & ".join([_latex_text(name.text), *map(_latex_figure, cells)]) + r" \\")
        if any(cell.spread for cell in cells):
            spreads = (_latex_number(cell.spread) for cell in cells)
            lines[-1] += "[-0.6ex]"
            lines.append(
                "".join(rf" & {{\scriptsize {each}}}" if each else " &" for each in spreads) + r" \\"
            )
    return lines


def _latex_figure(cell: Cell) -> str:
    figure = ("%s", r"\textbf{%s}", r"\underline{%s}")[cell.place] % _latex_number(cell.text)
    return figure + (r"\rlap{$^{*}$}" if cell.significant else "")


def _latex_number(text: str) -> str:
    return re.sub(r"-(?=\d)", "$-$", _latex_text(text))
