"""Means with intervals."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from f5bench.core import InputError, Json

LEAST_SPEAKERS = 10  # with fewer, utterances are resampled instead
_RESAMPLES = 2000
_PERCENT = ("wer",)  # rows hold fractions, and summaries percentages


def interval(values: Sequence[float], groups: Sequence[str]) -> tuple[float, float] | None:
    """A 95% interval for the mean, by a seeded bootstrap over whole groups."""
    _, member = np.unique(groups, return_inverse=True)
    sums, sizes = np.bincount(member, values), np.bincount(member)
    count = len(sums)
    if count < 2 or min(values) == max(values):  # an interval of no width would claim certainty
        return None
    random = np.random.default_rng(0)
    draws = (random.integers(count, size=(100, count)) for _ in range(_RESAMPLES // 100))
    means = np.concatenate([sums[drawn].sum(1) / sizes[drawn].sum(1) for drawn in draws])
    # Plain percentiles are too narrow for few groups; these are widened as Student's t widens the normal.
    tail = special.ndtr(np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.025))
    low, high = np.quantile(means, [tail, 1 - tail])
    return float(low), float(high)


def summarise(rows: list[Json], metrics: Sequence[str]) -> Json:
    """Each metric's mean over utterances, which is the papers' figure, with the ends of its interval."""
    unit = "speaker" if len({row["speaker"] for row in rows}) >= LEAST_SPEAKERS else "id"
    summary: Json = {"resampled": "speakers" if unit == "speaker" else "utterances"}
    for name in metrics:
        values = np.array([row.get(name) for row in rows], dtype=float) * (100 if name in _PERCENT else 1)
        if not np.isfinite(values).all():
            raise InputError(f"{name} has no value for {rows[int(np.argmin(np.isfinite(values)))]['id']}")
        low, high = interval(values.tolist(), [row[unit] for row in rows]) or (None, None)
        summary |= {name: float(values.mean()), f"{name}_low": low, f"{name}_high": high}
    return summary
