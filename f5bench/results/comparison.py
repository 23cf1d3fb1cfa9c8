"""The paired comparison of two stored results."""

from collections.abc import Iterator
from dataclasses import asdict
from math import isfinite
from pathlib import Path

import numpy as np

from f5bench.core import InputError, Json, check_name
from f5bench.results import figures, leaderboard, stored
from f5bench.results.leaderboard import Entry
from f5bench.results.records import Result
from f5bench.stats import gate, paired
from f5bench.stats.intervals import estimate

MARGINS = {"wer": 1.0, "sim": 0.01, "utmos": 0.05, "dnsmos": 0.05}
FAILURE_LOSSES = {"wer": 100.0, "sim": 0.5, "utmos": 2.0, "dnsmos": 2.0}  # of an utterance that fails completely
_MOVED = 5
_INCIDENTAL = ("folder", "basis")  # of a result's environment
_Entries = dict[tuple[str, str], Entry]  # by leaderboard and label


def describe(margins: dict[str, float]) -> str:
    return " and ".join(f"{size:g} {'point ' * (name == 'wer')}of {name.upper()}" for name, size in margins.items())


def _entries(scored: list[Result], out: Path) -> _Entries:
    if not scored:
        raise InputError(f"{out} holds no results to compare")
    return {(board.name, entry.label): entry for board in leaderboard.boards(scored) for entry in board.entries}


def _picked(entries: _Entries, pick: str | None) -> _Entries:
    """Those of a system's name or a row's label. Reference rows count only if they are picked, or alone."""
    if pick is None:
        return {key: entry for key, entry in entries.items() if not entry.is_reference} or entries
    systems = {key: entry for key, entry in entries.items() if entry.first.system == pick}
    return systems or {key: entry for key, entry in entries.items() if entry.label == pick}


def _comparable(entries: _Entries, others: _Entries) -> _Entries:
    """Those of `entries` that have the cases and judges of any of `others`."""
    wanted = [(other.first.testset["digest"], other.first.judges) for other in others.values()]
    return {key: one for key, one in entries.items() if (one.first.testset["digest"], one.first.judges) in wanted}


def _among_all(out: Path, pick: str, others: _Entries) -> _Entries:
    """The pick among all stored results. It may be on several leaderboards, so `others` narrow it where they can."""
    entries = _entries(stored.load_all(out), out)
    if not (found := _picked(entries, pick)):
        check_name(f"result in {out}", pick, dict.fromkeys(entry.label for entry in entries.values()))
    return _comparable(found, others) or found


def pairs(a: Path, b: Path, pick_a: str | None = None, pick_b: str | None = None) -> list[tuple[Entry, Entry]]:
    """One pair for each test set, or for each setting where the two folders hold the same sweep.

    The results are those that were last asked for. A pick that fits none of them is looked up among all stored ones.
    """
    ones, others = (_picked(_entries(stored.load(out), out), pick) for out, pick in ((a, pick_a), (b, pick_b)))
    if pick_a is not None and not ones:
        ones = _among_all(a, pick_a, others)
    if pick_b is not None and not _comparable(others, ones):
        others = _among_all(b, pick_b, ones)
    if pick_a is not None:
        ones = _comparable(ones, others) or _among_all(a, pick_a, others)
    if len(ones) == len(others) == 1:
        return [(*ones.values(), *others.values())]  # type: ignore[list-item]
    for length in (1, 2):
        first, second = ({key[:length]: entry for key, entry in found.items()} for found in (ones, others))
        if first.keys() == second.keys() and (len(first), len(second)) == (len(ones), len(others)):
            return [(entry, second[key]) for key, entry in first.items()]
    held = [", ".join(f"{label!r} on {name}" for name, label in found) for found in (ones, others)]
    raise InputError(f"say which results to compare, with --pick-a and --pick-b\n  A has {held[0]}\n  B has {held[1]}")


def _changes(one: object, other: object, place: str = "") -> Iterator[tuple[str, object, object]]:
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _changes(one.get(key), other.get(key), f"{place} {key}".strip())
    elif one != other:
        yield place, one, other


def _provenance(entry: Entry) -> Json:
    first = entry.first
    sampling = asdict(first.sampling) if first.sampling else {}
    seeds = {"seed": [result.sampling.seed for result in entry.results if result.sampling]}
    return (
        first.identity | sampling | seeds | {k: value for k, value in first.environment.items() if k not in _INCIDENTAL}
    )


def _check_comparable(a: Entry, b: Entry) -> None:
    if a.first.testset["digest"] != b.first.testset["digest"]:
        lists = [f"{entry.first.testset['name']} ({len(entry.first.rows)} cases)" for entry in (a, b)]
        raise InputError(f"A is of {lists[0]} and B of {lists[1]}; their ids, texts or prompts differ")
    if not a.first.judges:
        raise InputError("A has no scores to compare")
    if changed := [place for place, _, _ in _changes(a.first.judges, b.first.judges)]:
        names = [" and ".join(judge["judge"] for judge in entry.first.judges.values()) for entry in (a, b)]
        raise InputError(f"A was judged by {names[0]}, and B by {names[1]}; they differ in {', '.join(changed)}")


def _clips(entry: Entry) -> list[str]:
    return [row.get("digest") or row["audio"] for result in entry.results for row in result.rows]


def _finite(value: float) -> float | None:
    return value if isfinite(value) else None


def _compare_metric(a: Entry, b: Entry, name: str, margin: float, speakers: list[str], *, fixed_voices: bool) -> Json:
    before, after = (entry.figures[name].values.mean(0) for entry in (a, b))
    found = estimate([a.figures[name], b.figures[name]], speakers, fixed_voices=fixed_voices)
    higher_is_better = a.first.judges[name]["higher_is_better"]
    same_clips = a.results == b.results or (_clips(a) == _clips(b) and "digest" in a.first.rows[0])
    if same_clips and np.allclose(before, after, rtol=0, atol=1e-5):  # a judge rounds differently on another machine
        difference = low = high = most_loss = 0.0
        within = True
    else:
        difference = paired.differences(found).item(1, 0)
        low, high = (paired.bounds(found, side).item(1, 0) for side in (-1, 1))
        if high - low < 1e-9:  # every utterance ties, and an interval of no width would claim certainty
            low, high = -np.inf, np.inf
        failure = FAILURE_LOSSES.get(name, float(np.ptp([before, after])))
        most_loss = gate.most_loss(found, higher_is_better=higher_is_better, failure=failure).item(1, 0)
        within = most_loss <= margin if margin else most_loss < 0  # equal scores in a sample do not show a loss of 0
    rows = a.first.rows
    moved = [at for at in np.argsort(-np.abs(after - before), kind="stable")[:_MOVED] if after[at] != before[at]]
    return {
        "a": float(found.means[0]),
        "b": float(found.means[1]),
        "difference": difference,
        "difference_low": _finite(low),
        "difference_high": _finite(high),
        "better": None if low <= 0 <= high else "b" if (difference > 0) == higher_is_better else "a",
        "margin": margin,
        "most_loss": _finite(most_loss),
        "passed": within,
        "moved": [{"id": rows[at]["id"], "text": rows[at]["text"], "a": before[at], "b": after[at]} for at in moved],
    }


def compare(a: Entry, b: Entry, margins: dict[str, float], *, fixed_voices: bool = False) -> Json:
    """B minus A. B has `passed` if no clip failed, and the most that it may have lost is within every margin.

    The names in `margins` are in lower case. The voices are also fixed if both results were scored with fixed voices.
    """
    _check_comparable(a, b)
    for name in margins:
        check_name("metric", name, map(str.lower, a.first.judges))
    fixed_voices = fixed_voices or all(result.fixed_voices for result in a.results + b.results)
    speakers, margins = figures.speakers(a.first.rows, b.first.rows), MARGINS | margins
    metrics = {
        name: _compare_metric(a, b, name, margins.get(name.lower(), 0.0), speakers, fixed_voices=fixed_voices)
        for name in a.first.judges
    }
    return {
        "a": a.label,
        "b": b.label,
        "testset": a.first.testset["name"],
        "complete": a.first.testset["complete"],
        "utterances": len(speakers),
        "speakers": len(set(speakers)),
        "missing": {"a": a.missing, "b": b.missing},
        "resampled": figures.unit(speakers, fixed_voices=fixed_voices),
        "metrics": metrics,
        "provenance": {place: {"a": one, "b": other} for place, one, other in _changes(_provenance(a), _provenance(b))},
        "passed": not (a.missing or b.missing) and all(metric["passed"] for metric in metrics.values()),
    }
