"""Tables in LaTeX."""

import re
from collections.abc import Sequence

from f5bench.report import notes, tables
from f5bench.results.leaderboard import Board

PREAMBLE = "% Needs booktabs and graphicx."
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def escape(text: str) -> str:
    """Two hyphens stay two hyphens, and control characters become spaces."""
    words = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split()
    return re.sub("-(?=-)", "-{}", " ".join(words).translate(_ESCAPES))


def row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def table(caption: str, label: str | None, columns: int, lines: Sequence[str], remarks: Sequence[str]) -> str:
    """A float with `remarks` under it. It shrinks if it is wider than the page. All arguments are LaTeX already."""
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{caption}}}" + (rf"\label{{{label}}}" if label else ""),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (columns - 1)}}}",
            *(r"\toprule", *lines, r"\bottomrule"),
            r"\end{tabular}}",
            r"\par\smallskip",
            r"\parbox{\linewidth}{\footnotesize\raggedright",
            *remarks,
            "}",
            r"\end{table*}",
        ]
    )


def leaderboard(board: Board) -> str:
    cells = tables.main(board)
    header, *body = (row(list(map(escape, line))) for line in cells)
    remarks = list(map(escape, notes.caveats(board)))
    return table(escape(f"{board.name}."), None, len(cells[0]), [header, r"\midrule", *body], remarks)
