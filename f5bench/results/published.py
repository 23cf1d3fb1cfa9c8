"""Published figures, matched with our results where both measure the same thing."""

import csv
from dataclasses import dataclass, replace
from itertools import product

from f5bench.core import Sampling, store
from f5bench.results.leaderboard import Board, Entry, describe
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
_MAIN_TABLES = ("Table 1", "Table 2")  # the others are ablations


@dataclass(frozen=True)
class Match:
    entry: Entry
    metric: str  # or "rtf"
    ours: Interval
    published: str  # with the digits that the paper prints
    source: str


@dataclass(frozen=True)
class Figure:
    system: str
    setting: str
    metric: str
    value: str
    source: str


def _figures() -> list[dict[str, str]]:
    with (store.ASSETS / "published_figures.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _sampling(figure: dict[str, str]) -> Sampling | None:
    if not figure["nfe"]:
        return None
    return Sampling(nfe=int(figure["nfe"]), sway=float(figure["sway"]), solver=figure["solver"])


def _source(figure: dict[str, str]) -> str:
    return figure["source"] + " (judge may differ: plain or SeACo Paraformer)" * (figure["judge"] == _UNSURE_JUDGE)


def _is_same_system(entry: Entry, figure: dict[str, str]) -> bool:
    if figure["system"] != entry.first.facts.published or entry.missing:
        return False
    return entry.first.sampling is None or replace(entry.first.sampling, seed=0) == _sampling(figure)


def _has_same_list_and_judge(board: Board, figure: dict[str, str]) -> bool:
    testset, judge = board.first.testset, board.first.judges.get(figure["metric"])
    same_judge = judge is not None and _JUDGES.get(judge.name) == figure["judge"]
    return same_judge and testset.complete and testset.name == figure["testset"]


def _ours(board: Board, entry: Entry, figure: dict[str, str]) -> Interval | None:
    """Our value, if it was measured in the same way as `figure`."""
    if figure["metric"] == "rtf":
        times = [
            one.timing for one in board.times if one.system == entry.first.system and one.hardware.endswith(_TIMED_ON)
        ]
        alike = any(timing.model_only and timing.seconds == _TIMED_SECONDS for timing in times)
        return Interval(entry.latency_rtf, None, None) if alike and entry.latency_rtf else None
    return entry.summary.intervals[figure["metric"]] if _has_same_list_and_judge(board, figure) else None


def matches(board: Board) -> list[Match]:
    """The published figures that have the system, setting, test set and judge of an entry of `board`."""
    return [
        Match(entry, figure["metric"], ours, figure["value"], _source(figure))
        for entry, figure in product(board.entries, _figures())
        if _is_same_system(entry, figure) and (ours := _ours(board, entry, figure))
    ]


def for_table(board: Board) -> list[Figure]:
    """Those with the list and judges of `board`: for the rows of the papers' main tables, and for its entries."""
    figures = _figures()
    main = {(one["system"], _sampling(one)) for one in figures if one["source"].endswith(_MAIN_TABLES)}
    return [
        Figure(one["system"], describe(_sampling(one)), one["metric"], one["value"], _source(one))
        for one in figures
        if _has_same_list_and_judge(board, one)
        and ((one["system"], _sampling(one)) in main or any(_is_same_system(entry, one) for entry in board.entries))
    ]
