"""The gate's rule: a non-inferiority test of one system against another."""

import numpy as np
from scipy import special

from f5bench.stats import paired
from f5bench.stats.intervals import ALPHA, TINY, Array, Estimates, rule_of_three

_SKEWNESS_PER_CV = 5  # of the speakers' losses; a log-normal variable's is 4 to 5 where its CV is 1 to 1.4
_GAMMA_SHAPE = 0.5  # the most uneven losses that are allowed for: a fifth of the speakers bear two thirds of them


def most_loss(estimates: Estimates, *, higher_is_better: bool, failure: float | None, alpha: float = ALPHA) -> Array:
    """(statistic, statistic): an upper confidence bound on how much worse the row's system is than the column's.

    A system passes if this is within the margin. It is the largest of three bounds:

    1. The worse end of the paired interval.
    2. The observed loss plus three unseen failures (the rule of three).
    3. A bound for a loss that falls mostly on a few speakers, whom the sample may lack. It is near the observed loss
       if that is small, or if the speakers share it evenly.

    Args:
        estimates: one metric, with a statistic for each system.
        higher_is_better: the metric's direction.
        failure: what an utterance loses if it fails completely. If None, it is the range of the observed scores.
        alpha: the bound is one end of a two-sided interval at this level.

    Example:
        >>> from f5bench.stats.intervals import Statistic, estimate
        >>> perfect = Statistic(np.zeros((1, 100)), np.ones(100))
        >>> most_loss(estimate([perfect, perfect], list("abcd" * 25)), higher_is_better=False, failure=100).item(1, 0)
        3.0
    """
    if failure is None:
        failure = float(np.ptp([statistic.values.mean(0) for statistic in estimates.statistics]))
    sign, shape = -1 if higher_is_better else 1, _GAMMA_SHAPE * estimates.effective_sample_size
    loss = sign * paired.differences(estimates)
    uneven = np.minimum(
        loss + paired.uncertainty(estimates).half_widths(sign, alpha, _SKEWNESS_PER_CV / np.maximum(loss, TINY)),
        loss * shape / special.gammaincinv(shape, alpha / 2),
    )
    unseen = loss + rule_of_three(failure, estimates.utterances)
    return np.maximum.reduce([sign * paired.bounds(estimates, sign, alpha), unseen, uneven])
