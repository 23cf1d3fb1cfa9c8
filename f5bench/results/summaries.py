"""From the rows of utterances to statistics, and to their means with intervals."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from f5bench.core import InputError
from f5bench.results.records import Interval, Judge, Row, Summary
from f5bench.stats.intervals import Array, Estimates, Statistic, estimate

_EDITS = ("substitutions", "deletions", "insertions")
WER_DETAILS = ("wer_pooled", "wer_numbers", *_EDITS, "failed")
_FAILED_ABOVE = 0.5  # an utterance with a higher WER has failed


def statistics(
    by_seed: Sequence[Sequence[Row]], judges: Mapping[str, Judge], seeds: tuple[int, ...] = ()
) -> dict[str, Statistic]:
    """Each metric's mean over utterances, as the papers report it, and the `WER_DETAILS`. Rates are in percent.

    Args:
        by_seed: the rows of one system and setting, once for each seed.
        judges: by metric.
        seeds: those of `by_seed`, if one seed can change the scores of all utterances together.
    """
    ones = np.ones(len(by_seed[0]))

    def column(name: str) -> Array:
        return np.array([[row.scores.get(name) for row in rows] for rows in by_seed], dtype=float)

    def rate(fractions: Array, weights: Array = ones) -> Statistic:
        """Insertions can take a rate beyond 100%, so its interval may go as high as the worst utterance."""
        errors = 100.0 * fractions
        worst = (errors / np.maximum(weights, 1)).max()
        return Statistic(errors, weights, seeds, (0 if errors.min() >= 0 else -np.inf, max(worst, 100)), failure=100)

    def score(values: Array, low: float, high: float) -> Statistic:
        """If a judge goes beyond one of its limits, that limit is not applied to the interval."""
        limits = low if values.min() > low - 1e-6 else -np.inf, high if values.max() < high + 1e-6 else np.inf
        return Statistic(values, ones, seeds, limits)

    found = {}
    for name, judge in judges.items():
        values = column(name)
        finite = np.isfinite(values).all(0)
        if not finite.all():
            raise InputError(f"{name} has no value for {by_seed[0][int(np.argmin(finite))].id}")
        found[name] = rate(values) if judge.spec.is_error_rate else score(values, *judge.spec.limits)
    if "wer" in found and "words" in by_seed[0][0].scores:
        edits, words, numbers = {name: column(name) for name in _EDITS}, column("words")[0], column("wer_numbers")
        found["wer_pooled"] = rate(np.sum(list(edits.values()), 0), words)
        if np.isfinite(numbers).all():
            found["wer_numbers"] = rate(numbers)
        found |= {name: rate(counts, words) for name, counts in edits.items()}
        silent = np.array([[row.silent for row in rows] for rows in by_seed])
        found["failed"] = rate((column("wer") > _FAILED_ABOVE) | silent)
    return found


def speaker_labels(*results: Sequence[Row]) -> list[str]:
    """Each utterance's speaker. If results label the cases differently, the fewest speakers are the safest choice."""
    return min(([row.speaker for row in rows] for rows in results), key=lambda labels: len(set(labels)))


def sampling_unit(speakers: Sequence[str], *, fixed_voices: bool) -> str:
    """What the intervals treat as a random sample."""
    return "utterances" if fixed_voices or len(set(speakers)) == 1 else "speakers"


def as_intervals(estimates: Estimates) -> list[Interval]:
    parts = zip(estimates.means.tolist(), estimates.intervals(), strict=True)
    return [Interval(mean, *ends) if ends else Interval(mean, None, None) for mean, ends in parts]


def intervals(names: Iterable[str], estimates: Estimates) -> dict[str, Interval]:
    return dict(zip(names, as_intervals(estimates), strict=True))


def summarise(
    rows: Sequence[Row], judges: Mapping[str, Judge], rtf: float | None = None, *, fixed_voices: bool = False
) -> Summary:
    """The counts and means of one result. Its 95% intervals are about new speakers, unless `fixed_voices` is true."""
    found, speakers = statistics([rows], judges), speaker_labels(rows)
    means = intervals(found, estimate(list(found.values()), speakers, fixed_voices=fixed_voices)) if found else {}
    scored, silent = sum(row.audio is not None for row in rows), sum(row.silent for row in rows)
    return Summary(len(rows), scored, silent, sampling_unit(speakers, fixed_voices=fixed_voices), means, rtf)
