"""The figures that are derived from per-utterance rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from f5bench.core import InputError, Json
from f5bench.stats.intervals import Array, Estimates, Statistic, estimate

EDITS = ("substitutions", "deletions", "insertions")
FAILED_ABOVE = 0.5  # a WER
_RANGES = {"sim": (-1, 1), "utmos": (1, 5), "dnsmos": (1, 5)}


def of(by_seed: Sequence[list[Json]], metrics: Iterable[str], seeds: tuple[int, ...] = ()) -> dict[str, Statistic]:
    """Each metric's mean over utterances, which is the papers' figure, and the details of the WER, in percent."""
    first = by_seed[0]
    ones = np.ones(len(first))

    def column(name: str) -> Array:
        return np.array([[row.get(name) for row in rows] for rows in by_seed], dtype=float)

    def rate(errors: Array, weights: Array) -> Statistic:
        """Insertions can take a rate beyond 100%, so its interval may go as high as the worst utterance."""
        worst = (errors / np.maximum(weights, 1)).max()
        return Statistic(errors, weights, seeds, (0 if errors.min() >= 0 else -np.inf, max(worst, 100)), failure=100)

    def score(values: Array, name: str) -> Statistic:
        """A judge that leaves its nominal range has no known limit on that side."""
        low, high = _RANGES.get(name, (-np.inf, np.inf))
        limits = low if values.min() > low - 1e-6 else -np.inf, high if values.max() < high + 1e-6 else np.inf
        return Statistic(values, ones, seeds, limits)

    found = {}
    for name in metrics:
        values = column(name)
        if not (finite := np.isfinite(values).all(0)).all():
            raise InputError(f"{name} has no value for {first[int(np.argmin(finite))]['id']}")
        found[name] = rate(100 * values, ones) if name == "wer" else score(values, name)
    if "wer" in found and "words" in first[0]:
        edits, words = {name: 100 * column(name) for name in EDITS}, column("words")[0]
        found["wer_pooled"] = rate(np.sum(list(edits.values()), 0), words)
        if np.isfinite(numbers := column("wer_numbers")).all():
            found["wer_numbers"] = rate(100 * numbers, ones)
        found |= {name: rate(values, words) for name, values in edits.items()}
        found["failed"] = rate(100.0 * ((column("wer") > FAILED_ABOVE) | (column("silent") > 0)), ones)
    return found


def speakers(*rows: Sequence[Json]) -> list[str]:
    """Each utterance's speaker. Where results label the same cases differently, the fewest speakers are the safest."""
    return min(([row["speaker"] for row in each] for each in rows), key=lambda labels: len(set(labels)))


def unit(speakers: Sequence[str], *, fixed_voices: bool) -> str:
    """What the intervals take to be a random sample."""
    return "utterances" if fixed_voices or len(set(speakers)) == 1 else "speakers"


def with_intervals(names: Iterable[str], found: Estimates) -> Json:
    values: Json = {}
    for name, mean, ends in zip(names, found.means.tolist(), found.intervals(), strict=True):
        low, high = ends or (None, None)
        values |= {name: mean, f"{name}_low": low, f"{name}_high": high}
    return values


def summarise(rows: list[Json], metrics: Iterable[str], *, fixed_voices: bool = False) -> Json:
    """Each figure of one result with its 95% interval, which is about new speakers unless the voices are fixed."""
    found, labels = of([rows], metrics), speakers(rows)
    summary: Json = {"resampled": unit(labels, fixed_voices=fixed_voices)}
    if found:
        summary |= with_intervals(found, estimate(list(found.values()), labels, fixed_voices=fixed_voices))
    return summary
