"""Paired tests and ranks of systems that spoke the same utterances."""

from itertools import accumulate
from math import comb

import numpy as np

from f5bench.stats.intervals import ALPHA, TINY, Array, Estimates, Uncertainty


def differences(estimates: Estimates) -> Array:
    """(statistic, statistic): the row's mean minus the column's."""
    return estimates.means[:, None] - estimates.means


def _power_sums(influence: Array, power: int) -> Array:
    """(row, row): the sum of (x - y) ** power for each pair of rows, as matrix products by the binomial theorem."""
    centred = influence - influence.mean(0)  # what all rows share would only cost precision
    powers = list(accumulate([centred] * power, np.multiply, initial=np.ones_like(centred)))
    return np.sum([(-1) ** k * comb(power, k) * (powers[power - k] @ powers[k].T) for k in range(power + 1)], 0)


def uncertainty(estimates: Estimates) -> Uncertainty:
    """That of each of `differences`."""
    second, third = (np.stack([_power_sums(each, power) for each in estimates.influences]) for power in (2, 3))
    degrees = np.minimum(estimates.degrees_of_freedom[:, :, None], estimates.degrees_of_freedom[:, None])
    # Most paired error rates tie, so their variance rests on few utterances. Its kurtosis says on how few.
    excess = _power_sums(estimates.influences[-1], 4) / np.maximum(second[-1], TINY**2) ** 2 - 1 / estimates.utterances
    degrees[-1] = np.minimum(degrees[-1], np.ceil(2 / excess.clip(TINY, 1)))
    # A few discrete scores can all differ by the same amount through luck. Their spread is then taken about zero.
    about_zero = np.square(differences(estimates)) / estimates.utterances
    second[-1] = np.where(second[-1] < 1e-9 * about_zero, about_zero, second[-1])
    return Uncertainty.from_moments(second, third, degrees)


def bounds(estimates: Estimates, side: int, alpha: float = ALPHA) -> Array:
    """(statistic, statistic): the upper (`side` 1) or lower (-1) end of the interval of each of `differences`.

    It is infinite if there is only one utterance.
    """
    half_widths = uncertainty(estimates).half_widths(side, alpha) if estimates.utterances > 1 else np.inf
    return differences(estimates) + side * half_widths


def differing(estimates: Estimates) -> Array:
    """(statistic, statistic) of bool: the pairs that differ at 5%, with Holm's correction over all pairs.

    Holm's steps are taken on the intervals, so two systems alone differ exactly if their interval excludes zero.
    """
    count = len(estimates.means)
    found, spread = np.zeros((count, count), bool), uncertainty(estimates)
    while estimates.utterances > 1 and (undecided := (count * (count - 1) - found.sum()) // 2):
        higher = differences(estimates) > spread.half_widths(-1, ALPHA / undecided)
        if not (higher & ~found).any():
            break
        found |= higher | higher.T
    return found


def ranks(estimates: Estimates, *, higher_is_better: bool) -> list[int]:
    """For each statistic, one more than the number of others that are shown to be better.

    Example:
        >>> from f5bench.stats.intervals import Statistic, estimate
        >>> scores = np.random.default_rng(0).normal([[0], [0], [5]], 1, (3, 40))
        >>> found = estimate([Statistic(row[None], np.ones(40)) for row in scores], list("abcdefgh" * 5))
        >>> ranks(found, higher_is_better=True)
        [2, 2, 1]
    """
    worse = differences(estimates) < 0 if higher_is_better else differences(estimates) > 0
    return (1 + (worse & differing(estimates)).sum(1)).tolist()
