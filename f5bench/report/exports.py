"""CSV, LaTeX, and the metrics that DVC compares."""

import csv
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from f5bench.core import store
from f5bench.report import latex
from f5bench.results.leaderboard import AXES, Board, Entry
from f5bench.results.records import Columns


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
    if groups := [line for board in boards for line in board.breakdown_table()]:
        write_csv(folder / "breakdown.csv", groups)
    else:
        (folder / "breakdown.csv").unlink(missing_ok=True)  # it would describe earlier results
    store.write(folder / "leaderboard.tex", "\n\n".join([latex.PREAMBLE, *map(latex.leaderboard, boards)]) + "\n")
    metrics = {board.name: dict(_dvc_metrics(entry, board) for entry in board.entries) for board in boards}
    store.write(folder / "metrics.json", json.dumps(metrics, ensure_ascii=False, indent=1) + "\n")
