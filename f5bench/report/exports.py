"""CSV, LaTeX, and the metrics that DVC compares."""

import csv
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from f5bench.core import store
from f5bench.report import notes, tables
from f5bench.results.leaderboard import AXES, Board, Entry
from f5bench.results.records import Columns

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def _escape_formula(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_csv(path: Path, rows: Sequence[Columns]) -> None:
    """A cell is empty where a row lacks a key that another has."""
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    with store.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, names))
        writer.writerows([_escape_formula(row.get(name)) for name in names] for row in rows)


def escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _latex(board: Board) -> str:
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in tables.main(board))
    caption = escape_latex(" ".join([f"{board.name}.", *notes.caveats(board)]))
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{caption}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(tables.main(board)[0]) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    )


def _dvc_metrics(entry: Entry, board: Board) -> tuple[str, dict[str, float]]:
    """The key names only the settings that tell a system's rows apart, so another setting changes only values."""
    own = [other for other in board.entries if other.first.system == entry.first.system]
    setting = [f"{axis} {entry.axis(axis)}" for axis in AXES if len({other.axis(axis) for other in own}) > 1]
    values = {metric: entry.summary.intervals[metric].mean for metric in entry.first.judges}
    if entry.summary.rtf is not None:
        values["rtf"] = entry.summary.rtf
    coverage = {"missing": entry.missing, "complete": entry.first.testset.complete}
    return " ".join([entry.first.system, *setting]), coverage | values


def write_tables(boards: Sequence[Board], folder: Path) -> None:
    write_csv(folder / "leaderboard.csv", [line for board in boards for line in board.table()])
    latex = "\n\n".join(["% Needs booktabs and graphicx.", *map(_latex, boards)])
    store.write(folder / "leaderboard.tex", latex + "\n")
    metrics = {board.name: dict(_dvc_metrics(entry, board) for entry in board.entries) for board in boards}
    store.write(folder / "metrics.json", json.dumps(metrics, ensure_ascii=False, indent=1) + "\n")
