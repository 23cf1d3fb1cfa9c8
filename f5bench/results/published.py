"""Published figures, matched with our results where both measure the same thing."""

import csv
from dataclasses import dataclass, replace
from itertools import product

from f5bench.core import Sampling, store
from f5bench.results.leaderboard import Board, Entry
from f5bench.results.records import Interval

# The judges that `assets/published_figures.csv` names, by the names that results give them.
_JUDGES = {
    "Systran/faster-whisper-large-v3, f5 protocol": "whisper-large-v3",
    "funasr/paraformer-zh, f5 protocol": "paraformer-zh",
    "seaco_paraformer, f5 protocol": "paraformer-zh",
    "wavlm_ecapa": "wavlm-large-sv",
    "utmos22_strong": "utmos",
}
_UNSURE_JUDGE = "paraformer-zh"  # the papers link to the plain Paraformer, but their scripts load SeACo
_TIMED_ON, _TIMED_SECONDS = "RTX 3090", 10


@dataclass(frozen=True)
class Match:
    entry: Entry
    metric: str  # or "rtf"
    ours: Interval
    published: str  # with the digits that the paper prints
    source: str


def _is_same_system(entry: Entry, figure: dict[str, str]) -> bool:
    if figure["system"] != entry.first.facts.published or entry.missing:
        return False
    if entry.first.sampling is None:
        return True
    theirs = Sampling(nfe=int(figure["nfe"]), sway=float(figure["sway"]), solver=figure["solver"])
    return replace(entry.first.sampling, seed=0) == theirs


def _ours(board: Board, entry: Entry, figure: dict[str, str]) -> Interval | None:
    """Our value, if it was measured in the same way as `figure`."""
    if figure["metric"] == "rtf":
        times = [
            one.timing for one in board.times if one.system == entry.first.system and one.hardware.endswith(_TIMED_ON)
        ]
        alike = any(timing.model_only and timing.seconds == _TIMED_SECONDS for timing in times)
        return Interval(entry.latency_rtf, None, None) if alike and entry.latency_rtf else None
    testset, judge = board.first.testset, board.first.judges.get(figure["metric"])
    same_judge = judge is not None and _JUDGES.get(judge.name) == figure["judge"]
    alike = same_judge and testset.complete and testset.name == figure["testset"]
    return entry.summary.intervals[figure["metric"]] if alike else None


def matches(board: Board) -> list[Match]:
    """The published figures that have the system, setting, test set and judge of an entry of `board`."""
    with (store.ASSETS / "published_figures.csv").open(encoding="utf-8") as file:
        figures = list(csv.DictReader(file))
    found = []
    for entry, figure in product(board.entries, figures):
        if _is_same_system(entry, figure) and (ours := _ours(board, entry, figure)):
            remark = " (judge may differ: plain or SeACo Paraformer)" if figure["judge"] == _UNSURE_JUDGE else ""
            found.append(Match(entry, figure["metric"], ours, figure["value"], figure["source"] + remark))
    return found
