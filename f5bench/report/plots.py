"""Scores against steps, against speed, and against training updates."""

from __future__ import annotations

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from f5bench.core import store
from f5bench.results.leaderboard import Board, Entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = ("nfe", "speed", "updates")
_MOST_IN_LEGEND = 70  # as many as there are pairs of colour and marker
_MOST_WITH_INTERVALS = 8
_STAMP, _NAME = "f5bench", "f5bench file"  # keys of a picture's metadata


@dataclass(frozen=True)
class Plot:
    kind: str
    caption: str
    x: str  # a key of an entry's row
    x_title: str
    series: dict[str, list[Entry]]


def _series(board: Board, x: str, name: Callable[[Entry], str], least: int) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in sorted((entry for entry in board.entries if entry.row.get(x)), key=lambda entry: entry.row[x]):
        found[name(entry).strip()].append(entry)
    return {label: entries for label, entries in sorted(found.items()) if len(entries) >= least}


def _plots(board: Board) -> list[Plot]:
    def across_steps(entry: Entry) -> str:
        sway = f"sway {entry.row['sway']:g}" if entry.first.sampling else ""
        return f"{entry.first.system} {sway} {entry.setting(leave_out=('nfe', 'sway'))}"

    def across_updates(entry: Entry) -> str:
        return f"{re.sub(r'@[0-9]+', '', entry.first.system)} {entry.setting()}"

    timed = _series(board, "rtf", across_steps, 1)
    plots = [
        Plot("nfe", "Scores against steps", "nfe", "NFE (steps)", _series(board, "nfe", across_steps, 2)),
        Plot(
            "speed", "Scores against speed", "rtf", "Throughput RTF", timed if sum(map(len, timed.values())) > 1 else {}
        ),
        Plot(
            "updates",
            "Scores against training updates",
            "update",
            "Updates",
            _series(board, "update", across_updates, 2),
        ),
    ]
    return [plot for plot in plots if plot.series and board.metrics]


def draw(boards: Sequence[Board], folder: Path) -> list[dict[str, str]]:
    """For each board, its pictures' paths within `folder`, with their captions."""
    plots = folder / "plots"
    plots.mkdir(parents=True, exist_ok=True)
    usual = {f"{store.slug(board.name)}-{kind}.png" for board in boards for kind in _KINDS}
    ours = {file: drawn for file in plots.glob("*.png") if (drawn := _stamp_of(file, usual))}
    pictures: list[dict[str, str]] = []
    for board in boards:
        pictures.append({})
        stamp = store.fingerprint(board.name, [entry.row for entry in board.entries], store.digest(Path(__file__)))
        for plot in _plots(board):
            # If a user's own file has the name, the plot gets a numbered one.
            files = (plots / f"{store.slug(board.name)}-{plot.kind}{f'-{n}' * (n > 1)}.png" for n in count(1))
            file = next(file for file in files if file in ours or not os.path.lexists(file))
            if ours.pop(file, None) != stamp:  # matplotlib takes a second to start
                _draw(board, plot, file, stamp)
            pictures[-1][f"plots/{file.name}"] = plot.caption
    for stale in ours:
        stale.unlink()
    return pictures


def _stamp_of(file: Path, usual: set[str]) -> str | None:
    """What f5bench drew the picture from. None for a user's file, which includes a plot kept under another name.

    A plot that does not record its own name is f5bench's if it has one of the `usual` names.
    """
    try:
        with Image.open(file) as image:
            named = image.info[_NAME] == file.name if _NAME in image.info else file.name in usual
            return image.info.get(_STAMP) if named else None
    except (OSError, Image.DecompressionBombError):
        return None


def _draw(board: Board, plot: Plot, file: Path, stamp: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 10}):
        width = max(4.6 * len(board.metrics), 7)
        figure = Figure((width, 4 + 0.08 * min(len(plot.series), _MOST_IN_LEGEND)), layout="constrained")
        panels = figure.subplots(1, len(board.metrics), squeeze=False)[0]
        for panel, metric in zip(panels, board.metrics, strict=True):
            _panel(panel, board, plot, metric)
        remarks = {"synthetic speech": board.first.testset["synthetic"]}
        remarks["not a whole published list"] = not board.first.testset["complete"]
        remarks["clips missing"] = any(entry.missing for entry in board.entries)
        remarks["these voices only"] = board.entries[0].row["resampled"] == "utterances"
        figure.suptitle(", ".join([f"{plot.caption} on {board.name}", *filter(remarks.get, remarks)]))
        lines = [line for line in panels[0].lines if line.get_gid()]
        if len(lines) <= _MOST_IN_LEGEND:
            labels = [str(line.get_gid())[:48] for line in lines]
            columns = max(int(width * 10 / (max(map(len, labels)) + 6)), 1)
            figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)
        with store.replacing(file) as partial, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
            figure.savefig(partial, format="png", dpi=110, metadata={_STAMP: stamp, _NAME: file.name, "Software": None})


def _panel(panel: Axes, board: Board, plot: Plot, metric: str) -> None:
    from matplotlib import colormaps, ticker

    uncrowded = len(plot.series) <= _MOST_WITH_INTERVALS
    styles = zip(cycle(map(colormaps["tab10"], range(10))), cycle("os^DvP<"))
    for (label, entries), (colour, marker) in zip(plot.series.items(), styles, strict=False):
        x, y = ([entry.row[key] for entry in entries] for key in (plot.x, metric))
        panel.plot(x, y, color=colour, marker=marker, linestyle="" if plot.kind == "speed" else "-", gid=label)
        ends = [[entry.row[f"{metric}_{end}"] for entry in entries] for end in ("low", "high")]
        low, high = ([mean if end is None else end for end, mean in zip(side, y, strict=True)] for side in ends)
        if uncrowded and plot.kind == "speed":
            panel.vlines(x, low, high, color=colour, alpha=0.35)
            for entry, point in zip(entries, zip(x, y, strict=True), strict=True):
                nfe = entry.row["nfe"] or ""
                panel.annotate(nfe, point, (5, 3), textcoords="offset points", color=colour, fontsize=8)
        elif uncrowded:
            panel.fill_between(x, low, high, color=colour, alpha=0.1, linewidth=0)
    shown = sorted((entry for entries in plot.series.values() for entry in entries), key=lambda e: e.row[plot.x])
    if plot.kind == "speed":
        front = pareto([(entry.row[plot.x], entry.row[metric]) for entry in shown], board.sign(metric))
        front.append((shown[-1].row[plot.x], front[-1][1]))
        panel.step(*zip(*front, strict=True), where="post", color="black", linewidth=1, zorder=1, gid="Pareto front")
    for entry, dashes in zip((entry for entry in board.entries if entry.is_reference), cycle(["--", ":", "-."])):
        panel.axhline(entry.row[metric], color="grey", linestyle=dashes, linewidth=1, gid=entry.label)
    if plot.kind != "updates":
        panel.set_xscale("log")
        panel.xaxis.set_minor_locator(ticker.NullLocator())
        steps = ticker.FixedLocator(sorted({entry.row["nfe"] for entry in shown} - {None}), nbins=10)
        narrow = shown[-1].row[plot.x] < 8 * shown[0].row[plot.x]
        speeds = ticker.MaxNLocator(5) if narrow else ticker.LogLocator(subs=(1, 2, 5))
        panel.xaxis.set_major_locator(steps if plot.kind == "nfe" else speeds)
        panel.xaxis.set_major_formatter("{x:g}")
    better = "lower" if board.sign(metric) > 0 else "higher"
    panel.set(
        xlabel=plot.x_title
        + " (each point with its NFE)"
        * (uncrowded and plot.kind == "speed" and any(entry.row["nfe"] for entry in shown)),
        ylabel=f"{board.title(metric)}, {better} is better",
    )
    panel.set_title(
        board.first.judges[metric]["judge"] + ("; 95% intervals" if uncrowded else "; intervals in the table"),
        fontsize=9,
    )
    panel.grid(alpha=0.25)


def pareto(points: Sequence[tuple[float, float]], sign: int) -> list[tuple[float, float]]:
    """The (cost, score) points that no cheaper one equals or beats. A lower `sign * score` is better."""
    front: list[tuple[float, float]] = []
    for cost, score in sorted(points, key=lambda point: (point[0], sign * point[1])):
        if not front or sign * score < sign * front[-1][1]:
            front.append((cost, score))
    return front
