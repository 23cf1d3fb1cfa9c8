"""CSV, LaTeX, and the metrics that DVC compares."""

import csv
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from f5bench.core import Json, store
from f5bench.report import notes, tables
from f5bench.results import stored
from f5bench.results.leaderboard import Board
from f5bench.results.records import Result

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _write_csv(path: Path, rows: Sequence[Json]) -> None:
    """A cell is empty where a row lacks a key that another has."""
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    with store.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, names))
        writer.writerows([_inert(row.get(name)) for name in names] for row in rows)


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


def write_tables(boards: Sequence[Board], folder: Path) -> None:
    rows = [
        {"label": entry.label} | entry.row | {"language": entry.first.testset["language"]}
        for board in boards
        for entry in board.entries
    ]
    _write_csv(folder / "leaderboard.csv", rows)
    store.write(
        folder / "leaderboard.tex", "\n\n".join(["% Needs booktabs and graphicx.", *map(_latex, boards)]) + "\n"
    )
    metrics = {
        board.name + ("" if board.first.testset["complete"] else " (no whole published list)"): {
            entry.label + f" ({entry.missing} missing)" * bool(entry.missing): {
                name: entry.row[name] for name in (*board.metrics, "rtf") if entry.row[name] is not None
            }
            for entry in board.entries
        }
        for board in boards
    }
    store.write(folder / "metrics.json", json.dumps(metrics, ensure_ascii=False, indent=1) + "\n")


def write_utterances(scored: Sequence[Result], out: Path) -> None:
    settings = [stored.setting(result) for result in scored]
    rows = [setting | row for setting, result in zip(settings, scored, strict=True) for row in result.rows]
    _write_csv(out / "utterances.csv", rows)
