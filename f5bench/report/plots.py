"""Scores against steps, against speed, and against training updates."""

from __future__ import annotations

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, count, cycle
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from f5bench.core import store
from f5bench.results.cheapest import pareto_front
from f5bench.results.leaderboard import Board, Entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = ("nfe", "speed", "updates")
_MOST_IN_LEGEND = 70  # as many as there are pairs of colour and marker
_MOST_WITH_INTERVALS = 8
_STAMP, _NAME = "f5bench", "f5bench file"  # keys of a picture's metadata
_Series = dict[str, list[tuple[float, Entry]]]  # by label, each entry with its x, from left to right


@dataclass(frozen=True)
class Plot:
    kind: str
    caption: str
    x_title: str
    series: _Series


def _nfe(entry: Entry) -> int | None:
    return entry.first.sampling.nfe if entry.first.sampling else None


def _plots(board: Board) -> list[Plot]:
    def series(x_of: Callable[[Entry], float | None], label: Callable[[Entry], str], least: int) -> _Series:
        found = defaultdict(list)
        for entry in sorted(board.entries, key=lambda entry: x_of(entry) or 0):
            if x := x_of(entry):
                found[label(entry).strip()].append((x, entry))
        return {name: points for name, points in sorted(found.items()) if len(points) >= least}

    def without_nfe(entry: Entry) -> str:
        sway = f"sway {entry.axis('sway')}" if entry.first.sampling else ""
        return f"{entry.first.system} {sway} {entry.setting(leave_out=('nfe', 'sway'))}"

    def without_update(entry: Entry) -> str:
        return f"{re.sub(r'@[0-9]+', '', entry.first.system)} {entry.setting()}"

    timed = series(lambda entry: entry.summary.rtf, without_nfe, 1)
    trained = series(lambda entry: entry.first.facts.update, without_update, 2)
    plots = [
        Plot("nfe", "Scores against steps", "NFE (steps)", series(_nfe, without_nfe, 2)),
        Plot("speed", "Scores against speed", "Throughput RTF", timed),
        Plot("updates", "Scores against training updates", "Updates", trained),
    ]
    return [plot for plot in plots if sum(map(len, plot.series.values())) > 1 and board.first.judges]


def draw(boards: Sequence[Board], folder: Path) -> list[dict[str, str]]:
    """For each board, its pictures' paths within `folder`, with their captions."""
    plots = folder / "plots"
    plots.mkdir(parents=True, exist_ok=True)
    usual = {f"{store.slug(board.name)}-{kind}.png" for board in boards for kind in _KINDS}
    ours = {file: drawn for file in plots.glob("*.png") if (drawn := _stamp_of(file, usual))}
    pictures: list[dict[str, str]] = []
    for board in boards:
        pictures.append({})
        stamp = store.fingerprint(board.name, board.table(), store.digest(Path(__file__)))
        for plot in _plots(board):
            # If a user's own file has the name, the plot gets a numbered one.
            suffixes = chain([""], (f"-{number}" for number in count(2)))
            files = (plots / f"{store.slug(board.name)}-{plot.kind}{suffix}.png" for suffix in suffixes)
            file = next(file for file in files if file in ours or not os.path.lexists(file))
            if ours.pop(file, None) != stamp:  # matplotlib takes a second to start
                _draw(board, plot, file, stamp)
            pictures[-1][f"plots/{file.name}"] = plot.caption
    for stale in ours:
        stale.unlink()
    return pictures


def _stamp_of(file: Path, usual: set[str]) -> str | None:
    """The fingerprint of a plot's data. It is None for a user's file, and for a plot that the user has renamed.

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
        width = max(4.6 * len(board.first.judges), 7)
        figure = Figure((width, 4 + 0.08 * min(len(plot.series), _MOST_IN_LEGEND)), layout="constrained")
        panels = figure.subplots(1, len(board.first.judges), squeeze=False)[0]
        for panel, metric in zip(panels, board.first.judges, strict=True):
            _panel(panel, board, plot, metric)
        remarks = {"synthetic speech": board.first.testset.synthetic}
        remarks["not a whole published list"] = not board.first.testset.complete
        remarks["clips missing"] = any(entry.missing for entry in board.entries)
        remarks["these voices only"] = board.entries[0].summary.resampled == "utterances"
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

    judge, uncrowded, x_title = board.first.judges[metric], len(plot.series) <= _MOST_WITH_INTERVALS, plot.x_title
    styles = zip(cycle(map(colormaps["tab10"], range(10))), cycle("os^DvP<"))
    for (label, points), (colour, marker) in zip(plot.series.items(), styles, strict=False):
        x, entries = zip(*points, strict=True)
        y, *ends = zip(*(entry.summary.intervals[metric] for entry in entries), strict=True)
        panel.plot(x, y, color=colour, marker=marker, linestyle="" if plot.kind == "speed" else "-", gid=label)
        low, high = ([mean if end is None else end for end, mean in zip(side, y, strict=True)] for side in ends)
        if uncrowded and plot.kind == "speed":
            panel.vlines(x, low, high, color=colour, alpha=0.35)
            for entry, point in zip(entries, zip(x, y, strict=True), strict=True):
                panel.annotate(entry.axis("nfe"), point, (5, 3), textcoords="offset points", color=colour, fontsize=8)
            if any(map(_nfe, entries)):
                x_title = f"{plot.x_title} (each point with its NFE)"
        elif uncrowded:
            panel.fill_between(x, low, high, color=colour, alpha=0.1, linewidth=0)
    shown = sorted((x, entry.summary.intervals[metric].mean) for x, entry in chain(*plot.series.values()))
    if plot.kind == "speed":
        front = pareto_front(shown, judge.sign)
        front.append((shown[-1][0], front[-1][1]))
        panel.step(*zip(*front, strict=True), where="post", color="black", linewidth=1, zorder=1, gid="Pareto front")
    for entry, dashes in zip((entry for entry in board.entries if entry.is_reference), cycle(["--", ":", "-."])):
        panel.axhline(entry.summary.intervals[metric].mean, color="grey", linestyle=dashes, lw=1, gid=entry.label)
    if plot.kind != "updates":
        panel.set_xscale("log")
        panel.xaxis.set_minor_locator(ticker.NullLocator())
        steps = ticker.FixedLocator(sorted({x for x, _ in shown}), nbins=10)
        speeds = ticker.MaxNLocator(5) if shown[-1][0] < 8 * shown[0][0] else ticker.LogLocator(subs=(1, 2, 5))
        panel.xaxis.set_major_locator(steps if plot.kind == "nfe" else speeds)
        panel.xaxis.set_major_formatter("{x:g}")
    panel.set(xlabel=x_title, ylabel=f"{judge.title}, {'higher' if judge.spec.higher_is_better else 'lower'} is better")
    panel.set_title(judge.name + ("; 95% intervals" if uncrowded else "; intervals in the table"), fontsize=9)
    panel.grid(alpha=0.25)
