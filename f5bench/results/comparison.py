"""The paired comparison of two stored results."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from math import isfinite
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from f5bench.core import InputError, check_name
from f5bench.results import leaderboard, stored, summaries
from f5bench.results.leaderboard import Entry
from f5bench.results.records import Columns, Result
from f5bench.stats import gate, paired
from f5bench.stats.intervals import Estimates, estimate

_MOVED = 5  # how many of the utterances that changed most are listed
_Entries = dict[tuple[str, str], Entry]  # by leaderboard and label
_T = TypeVar("_T")
# What the two of a pair have in common, given the leaderboard's name and the entry. The first that fits is used.
_PAIRINGS: tuple[Callable[[str, Entry], object], ...] = (
    lambda board, entry: None,
    lambda board, entry: board,
    lambda board, entry: (board, entry.label),
    lambda board, entry: (board, entry.setting()),
    lambda board, entry: entry.label,  # on two lists that differ only in their prompts
    lambda board, entry: entry.setting(),
)


@dataclass(frozen=True)
class Sides(Generic[_T]):
    a: _T
    b: _T


@dataclass(frozen=True)
class MovedUtterance:
    id: str
    text: str
    a: float
    b: float


@dataclass(frozen=True)
class MetricComparison:
    a: float
    b: float
    difference: float  # B minus A
    difference_low: float | None  # None if the data give no bound
    difference_high: float | None
    better: str | None  # "a", "b", or None if the data cannot tell
    margin: float
    most_loss: float | None  # see `stats.gate.most_loss`
    passed: bool
    moved: list[MovedUtterance]


@dataclass(frozen=True)
class Comparison:
    """What `f5bench compare --json` prints for one pair of results."""

    a: str
    b: str
    testset: str
    complete: bool
    prompts_differ: bool  # the ids, texts and SIM references still agree
    utterances: int
    speakers: int
    missing: Sides[int]
    resampled: str
    metrics: dict[str, MetricComparison]
    provenance: dict[str, Sides[object]]  # what differs in how the results were made
    passed: bool


def _entries(scored: list[Result], out: Path) -> _Entries:
    if not scored:
        raise InputError(f"{out} holds no results to compare")
    return {(board.name, entry.label): entry for board in leaderboard.boards(scored) for entry in board.entries}


def _picked(entries: _Entries, pick: str | None) -> _Entries:
    """The entries whose system or label is `pick`. Without a pick, references count only if there is nothing else."""
    if pick is None:
        return {key: entry for key, entry in entries.items() if not entry.is_reference} or entries
    systems = {key: entry for key, entry in entries.items() if entry.first.system == pick}
    return systems or {key: entry for key, entry in entries.items() if entry.label == pick}


def _comparable(entries: _Entries, others: _Entries) -> _Entries:
    """Those of `entries` that have the cases and judges of any of `others`."""
    wanted = {other.first.board_key for other in others.values()}
    return {key: entry for key, entry in entries.items() if entry.first.board_key in wanted}


def _among_all(out: Path, pick: str, others: _Entries) -> _Entries:
    """Find `pick` among all stored results. If it is on several leaderboards, those of `others` are preferred."""
    entries = _entries(stored.load_all(out), out)
    if not (found := _picked(entries, pick)):
        check_name(f"result in {out}", pick, dict.fromkeys(entry.label for entry in entries.values()))
    return _comparable(found, others) or found


def pairs(a: Path, b: Path, pick_a: str | None = None, pick_b: str | None = None) -> list[tuple[Entry, Entry]]:
    """One pair for each test set, or for each setting where both sides hold the same sweep, under any names.

    The results are those that were last asked for. A pick that fits none of them is looked up among all stored ones.
    """
    ones, others = (_picked(_entries(stored.load(out), out), pick) for out, pick in ((a, pick_a), (b, pick_b)))
    if pick_a is not None and not ones:
        ones = _among_all(a, pick_a, others)
    if pick_b is not None and not _comparable(others, ones):
        others = _among_all(b, pick_b, ones)
    if pick_a is not None:
        ones = _comparable(ones, others) or _among_all(a, pick_a, others)
    for pairing in _PAIRINGS:
        first, second = ({pairing(key[0], entry): entry for key, entry in found.items()} for found in (ones, others))
        if first.keys() == second.keys() and (len(first), len(second)) == (len(ones), len(others)):
            return [(entry, second[key]) for key, entry in first.items()]
    held = [", ".join(f"{label!r} on {name}" for name, label in found) for found in (ones, others)]
    raise InputError(f"say which results to compare, with --pick-a and --pick-b\n  A has {held[0]}\n  B has {held[1]}")


def _changes(one: object, other: object, place: str = "") -> Iterator[tuple[str, Sides[object]]]:
    """Where two nested dictionaries differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _changes(one.get(key), other.get(key), f"{place} {key}".strip())
    elif one != other:
        yield place, Sides(one, other)


def _provenance(entry: Entry) -> Columns:
    sampling = asdict(entry.first.sampling) if entry.first.sampling else {}
    sampling["seed"] = [result.sampling.seed for result in entry.results if result.sampling]
    environment = asdict(entry.first.environment)
    del environment["folder"], environment["basis"]
    return entry.first.identity | sampling | environment


def _check_comparable(a: Result, b: Result) -> None:
    if a.testset.digest != b.testset.digest and not a.has_same_targets(b):
        lists = [f"{result.testset.name} ({len(result.rows)} cases)" for result in (a, b)]
        raise InputError(
            f"A is of {lists[0]} and B of {lists[1]}; their ids, texts or prompts differ. Results with different "
            "prompts can be paired if each row has the same sim_reference on both sides"
        )
    if not a.judges:
        raise InputError("A has no scores to compare")
    if changed := dict(_changes(a.judge_keys, b.judge_keys)):
        names = [" and ".join(judge.name for judge in result.judges.values()) for result in (a, b)]
        raise InputError(f"A was judged by {names[0]}, and B by {names[1]}; they differ in {', '.join(changed)}")


def _have_same_clips(a: Entry, b: Entry) -> bool:
    ones, others = ([row.digest for result in entry.results for row in result.rows] for entry in (a, b))
    return a.results == b.results or (any(ones) and ones == others)


def _finite(value: float) -> float | None:
    return value if isfinite(value) else None


def _compare_metric(a: Entry, b: Entry, name: str, margin: float, found: Estimates) -> MetricComparison:
    spec, rows = a.first.judges[name].spec, a.first.rows
    before, after = (statistic.values.mean(0) for statistic in found.statistics)
    if _have_same_clips(a, b) and np.allclose(before, after, rtol=0, atol=1e-5):  # machines round differently
        difference = low = high = most_loss = 0.0
        within = True
    else:
        difference = paired.differences(found).item(1, 0)
        low, high = (paired.bounds(found, side).item(1, 0) for side in (-1, 1))
        if high - low < 1e-9:  # every utterance ties, and an interval of no width would claim certainty
            low, high = -np.inf, np.inf
        most_loss = gate.most_loss(found, higher_is_better=spec.higher_is_better, failure=spec.failure_loss).item(1, 0)
        within = most_loss <= margin if margin else most_loss < 0  # equal scores in a sample do not show a loss of 0
    winner = "b" if (difference > 0) == spec.higher_is_better else "a"
    moved = [at for at in np.argsort(-np.abs(after - before), kind="stable")[:_MOVED] if after[at] != before[at]]
    return MetricComparison(
        a=float(found.means[0]),
        b=float(found.means[1]),
        difference=difference,
        difference_low=_finite(low),
        difference_high=_finite(high),
        better=None if low <= 0 <= high else winner,
        margin=margin,
        most_loss=_finite(most_loss),
        passed=within,
        moved=[MovedUtterance(rows[at].id, rows[at].text, float(before[at]), float(after[at])) for at in moved],
    )


def compare(a: Entry, b: Entry, margins: dict[str, float], *, fixed_voices: bool = False) -> Comparison:
    """Compare B with A. B passes if no clip failed, and the most that it may have lost is within every margin.

    Args:
        margins: by the metric's name in lower case. A metric that is not named keeps its default margin.
        fixed_voices: the claim is only about these speakers. It is also true if both results were scored with it.
    """
    _check_comparable(a.first, b.first)
    for name in margins:
        check_name("metric", name, map(str.lower, a.first.judges))
    fixed_voices = fixed_voices or all(result.fixed_voices for result in a.results + b.results)
    speakers, metrics = summaries.speaker_labels(a.first.rows, b.first.rows), {}
    for name, judge in a.first.judges.items():
        found = estimate([a.statistics[name], b.statistics[name]], speakers, fixed_voices=fixed_voices)
        metrics[name] = _compare_metric(a, b, name, margins.get(name.lower(), judge.spec.margin), found)
    return Comparison(
        a=a.label,
        b=b.label,
        testset=a.first.testset.name,
        complete=a.first.testset.complete,
        prompts_differ=a.first.testset.digest != b.first.testset.digest,
        utterances=len(speakers),
        speakers=len(set(speakers)),
        missing=Sides(a.missing, b.missing),
        resampled=summaries.sampling_unit(speakers, fixed_voices=fixed_voices),
        metrics=metrics,
        provenance=dict(_changes(_provenance(a), _provenance(b))),
        passed=not (a.missing or b.missing) and all(metric.passed for metric in metrics.values()),
    )
