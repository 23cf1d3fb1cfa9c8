"""The paired comparison of two stored results."""

from collections.abc import Iterator
from dataclasses import asdict
from math import isfinite
from pathlib import Path

import numpy as np

from f5bench.core import InputError, Json, check_name
from f5bench.report import figures, results, standings
from f5bench.report.standings import Entry

MARGINS = {"wer": 1.0, "sim": 0.01, "utmos": 0.05, "dnsmos": 0.05}
_FAILURE = {"wer": 100.0, "sim": 0.5, "utmos": 2.0, "dnsmos": 2.0}  # about what an utterance loses if it fails outright
_MOVED = 5
_INCIDENTAL = ("folder", "basis")  # of a result's environment


def unseen_loss(metric: str, utterances: int) -> float:
    """What failures could cost that a sample happens to lack: by the rule of three, up to 3 in as many utterances.

    An interval knows only what was seen, so a loss is never taken to be known more closely than this.
    """
    return 3 * _FAILURE.get(metric, 0) / utterances


def describe(margins: dict[str, float]) -> str:
    return " and ".join(f"{size:g} {'point ' * (name == 'wer')}of {name.upper()}" for name, size in margins.items())


def _candidates(out: Path, label: str | None) -> dict[tuple[str, str], Entry]:
    """By test set and label. Reference rows count only if they are picked, or alone."""
    entries = {(b.name, entry.label): entry for b in standings.boards(results.load(out)) for entry in b.entries}
    if label is None:
        return {key: entry for key, entry in entries.items() if not entry.is_reference} or entries
    systems = {key: entry for key, entry in entries.items() if entry.first.system == label}
    if not systems:
        check_name(f"result in {out}", label, dict.fromkeys(key[1] for key in entries))
    return systems or {key: entry for key, entry in entries.items() if key[1] == label}


def pairs(a: Path, b: Path, pick_a: str | None = None, pick_b: str | None = None) -> list[tuple[Entry, Entry]]:
    """One pair for each test set, or for each setting where the two folders hold the same sweep."""
    ones, others = _candidates(a, pick_a), _candidates(b, pick_b)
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


def compare(a: Entry, b: Entry, margins: dict[str, float]) -> Json:
    """B less A. B `passed` if on every metric the most that it may have lost is within the margin."""
    _check_comparable(a, b)
    for name in margins:
        check_name("metric", name, a.first.judges)
    rows, same = a.first.rows, _clips(a) == _clips(b) and "digest" in a.first.rows[0]
    same |= a.results == b.results
    metrics = {}
    for name, judge in a.first.judges.items():
        found = figures.resample([a.figures[name], b.figures[name]], rows)
        difference, radius = float(found.differences()[1, 0]), 0.0 if same else float(found.radii()[1, 0])
        sign, margin = -1 if judge["higher_is_better"] else 1, (MARGINS | margins).get(name, 0.0)
        most_loss = 0.0 if same else sign * difference + max(radius, unseen_loss(name, len(rows)))
        before, after = (entry.figures[name].values.mean(0) for entry in (a, b))
        moved = [at for at in np.argsort(-np.abs(after - before), kind="stable")[:_MOVED] if after[at] != before[at]]
        metrics[name] = {
            "a": float(found.means[0]),
            "b": float(found.means[1]),
            "difference": difference,
            "difference_low": difference - radius if isfinite(radius) else None,
            "difference_high": difference + radius if isfinite(radius) else None,
            "better": None if abs(difference) <= radius else "a" if sign * difference > 0 else "b",
            "margin": margin,
            "most_loss": most_loss if isfinite(most_loss) else None,
            "passed": most_loss <= margin,
            "moved": [
                {"id": rows[at]["id"], "text": rows[at]["text"], "a": before[at], "b": after[at]} for at in moved
            ],
        }
    return {
        "a": a.label,
        "b": b.label,
        "testset": a.first.testset["name"],
        "complete": a.first.testset["complete"],
        "utterances": len(rows),
        "missing": {"a": a.missing, "b": b.missing},
        "resampled": figures.unit(rows),
        "metrics": metrics,
        "provenance": {place: {"a": one, "b": other} for place, one, other in _changes(_provenance(a), _provenance(b))},
        "passed": all(metric["passed"] for metric in metrics.values()),
    }
