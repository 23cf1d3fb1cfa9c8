"""Means over utterances, with confidence intervals that hold for few speakers and for skewed scores.

The standard error is the delete-one-speaker jackknife (CR3), with Satterthwaite's degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[Any]

ALPHA = 0.05  # of two-sided intervals and tests
TINY = 1e-12  # keeps 0 / 0 at 0
_SKEWNESS_PER_CV = 3  # a log-normal variable's skewness is at least three times its coefficient of variation


@dataclass(frozen=True)
class Statistic:
    """The sum of `values` over the sum of `weights`, averaged over seeds."""

    values: Array  # (seed, utterance)
    weights: Array  # (utterance,)
    seeds: tuple[int, ...] = ()  # those of `values`, if a seed could move every utterance at once
    limits: tuple[float, float] = (-np.inf, np.inf)  # that an interval stays within
    failure: float = 0.0  # for a rate of errors, what an utterance scores if it fails completely

    @property
    def score_range(self) -> tuple[float, float]:
        """The lowest and the highest score of an utterance, where a rate of errors could always reach `failure`."""
        scores = self.values / np.where(self.weights > 0, self.weights, 1)
        return scores.min(), max(scores.max(), self.failure or -np.inf)


@dataclass(frozen=True)
class Uncertainty:
    """How estimates vary from sample to sample. Each field has the shape (variance estimator, *estimates).

    An interval is the widest that any variance estimator gives.
    """

    standard_errors: Array
    skewness: Array
    degrees_of_freedom: Array

    @classmethod
    def from_moments(cls, second: Array, third: Array, degrees_of_freedom: Array) -> "Uncertainty":
        errors = np.sqrt(np.maximum(second, TINY**2))
        return cls(errors, np.clip(third / errors**3, -1, 1), degrees_of_freedom)  # only rounding goes beyond 1

    def half_widths(self, side: int, alpha: float = ALPHA, skewness_per_error: Array | float = 0.0) -> Array:
        """The distance from each estimate to one end of its interval.

        This is Student's t, plus the Cornish-Fisher term for skewness where that term widens the interval.

        Args:
            side: 1 for the upper end, -1 for the lower end.
            alpha: one minus the confidence level of the two-sided interval.
            skewness_per_error: the skewness toward `side` is taken to be at least this times the standard error.
                A small sample often lacks the long tail, so its own skewness is too low just when it matters.
        """
        degrees, places = np.unique(self.degrees_of_freedom, return_inverse=True)
        t, z = special.stdtrit(degrees, 1 - alpha / 2)[places], special.ndtri(1 - alpha / 2)
        skewness = np.maximum(side * self.skewness, skewness_per_error * self.standard_errors).clip(0)
        return (self.standard_errors * (t + skewness * (2 * t * z + 1) / 6)).max(0)


@dataclass(frozen=True)
class Estimates:
    """Statistics of the same utterances, so that their differences are paired. `estimate` makes them."""

    statistics: Sequence[Statistic]
    means: Array  # (statistic,)
    # (statistic, unit) for each variance estimator; a row's squares sum to a variance. The last is over utterances.
    influences: list[Array]
    degrees_of_freedom: Array  # (variance estimator, statistic)
    effective_sample_size: float  # this many speakers of equal size tell as much; utterances for fixed voices
    utterances: int

    def __getitem__(self, chosen: Sequence[int]) -> "Estimates":
        at = list(chosen)
        return Estimates(
            [self.statistics[index] for index in at],
            self.means[at],
            [influence[at] for influence in self.influences],
            self.degrees_of_freedom[:, at],
            self.effective_sample_size,
            self.utterances,
        )

    def intervals(self) -> list[tuple[float, float] | None]:
        """A 95% interval for each statistic. It is None for one utterance, and where it would have no width."""
        if self.utterances < 2:
            return [None] * len(self.means)
        second = np.stack([np.einsum("su,su->s", each, each) for each in self.influences])
        third = np.stack([np.einsum("su,su,su->s", each, each, each) for each in self.influences])
        uncertainty = Uncertainty.from_moments(second, third, self.degrees_of_freedom)
        # A mean that is nearer to the lowest score, as an error rate is, has its long tail above it; and the reverse.
        lowest, highest = np.array([each.score_range for each in self.statistics]).T
        lean = 1 / np.maximum(self.means - lowest, TINY) - 1 / np.maximum(highest - self.means, TINY)
        below, above = (uncertainty.half_widths(side, ALPHA, side * lean * _SKEWNESS_PER_CV) for side in (-1, 1))
        above = np.maximum(above, rule_of_three(np.array([each.failure for each in self.statistics]), self.utterances))
        ends = np.clip([self.means - below, self.means + above], *np.array([s.limits for s in self.statistics]).T)
        return [(low, high) if high - low > 1e-9 else None for low, high in ends.T.tolist()]


def rule_of_three(failure: Array | float, utterances: int) -> Array | float:
    """What unseen failures could add to a mean: a sample with none is consistent with 3 in as many utterances."""
    return 3 * failure / utterances


def estimate(statistics: Sequence[Statistic], speakers: Sequence[str], *, fixed_voices: bool = False) -> Estimates:
    """Estimate each statistic for new speakers, or for these speakers on new sentences.

    Args:
        statistics: all on the same utterances.
        speakers: the speaker of each utterance. With only one, the voices are fixed whatever `fixed_voices` says.
        fixed_voices: the claim is only about these speakers, so their differences add no uncertainty.

    Example:
        >>> scores = Statistic(np.array([[0.6, 0.7, 0.6, 0.7, 0.5, 0.6, 0.5, 0.6]]), np.ones(8))
        >>> np.round(estimate([scores], list("aaaabbbb"), fixed_voices=True).intervals(), 2).tolist()
        [[0.55, 0.65]]
    """
    _, speaker, sizes = np.unique(speakers, return_inverse=True, return_counts=True)
    count, fixed_voices = len(speaker), fixed_voices or len(sizes) == 1
    weights = np.stack([each.weights for each in statistics])
    totals = np.maximum(weights.sum(1, keepdims=True), TINY)
    shares, parts = weights / totals, np.stack([each.values.mean(0) for each in statistics]) / totals
    means = parts.sum(1)
    residuals = parts - means[:, None] * shares
    speaker_residuals, speaker_shares = (
        np.stack([np.bincount(speaker, row) for row in table]) for table in (residuals, shares)
    )
    independent = residuals * np.sqrt(count / max(count - 1, 1))
    if fixed_voices:
        # Each speaker is a stratum. One with a single utterance shows no spread, so it is set against the whole mean.
        within = residuals - (speaker_residuals / np.maximum(speaker_shares, TINY))[:, speaker] * shares
        within *= np.sqrt(sizes / np.maximum(sizes - 1, 1))[speaker]
        degrees = max(count - max((sizes > 1).sum(), 1), 1)
        estimators = [(np.where(sizes[speaker] > 1, within, independent), np.full(len(means), degrees))]
    else:
        # A few speakers can agree by luck, so the interval of independent utterances is a floor.
        estimators = [_jackknife(speaker_residuals, speaker_shares), (independent, np.full(len(means), count - 1))]
    seeds = _seed_influences(statistics)
    return Estimates(
        statistics,
        means,
        [np.hstack([influence, seeds]) for influence, _ in estimators],
        np.stack([degrees for _, degrees in estimators]),
        count if fixed_voices else float(count**2 / np.square(sizes).sum()),
        count,
    )


def _jackknife(residuals: Array, shares: Array) -> tuple[Array, Array]:
    """How far leaving each speaker out moves the mean, and the degrees of freedom. The inputs are (statistic, speaker).

    The scale and the degrees of freedom assume that a speaker's mean is as uncertain from many utterances as from
    one. That is the worst case for speakers of unequal size.
    """
    rest = np.maximum(1 - shares, TINY)
    variance = np.square(shares).sum(1, keepdims=True)
    # The speakers' residual means have the covariance C = I + u[g] + u[h], and the jackknife sums their squares with
    # the weights A. Its expectation is trace(AC), and its variance is twice trace(ACAC).
    a, u = np.square(shares / rest), variance / 2 - shares
    expected = np.maximum((a * (1 + 2 * u)).sum(1), TINY)
    spread = (a * a * (1 + 4 * u)).sum(1) + 2 * a.sum(1) * (a * u * u).sum(1) + 2 * (a * u).sum(1) ** 2
    degrees = np.maximum(expected**2 / np.maximum(spread, TINY**2), 1)
    return residuals / rest * np.sqrt(variance / expected[:, None]), degrees


def _seed_influences(statistics: Sequence[Statistic]) -> Array:
    """(statistic, seed): the uncertainty from seeds that move every utterance at once, which no speaker shows.

    It is each seed's offset, without the part that the utterances' own noise explains, and widened as Student's t
    widens the normal distribution for so few seeds.
    """
    every = sorted({seed for each in statistics for seed in each.seeds})
    influences = np.zeros((len(statistics), len(every)))
    for row, each in zip(influences, statistics, strict=True):
        if (seeds := len(each.seeds)) > 1:
            total = max(each.weights.sum(), TINY)
            centred = (each.values - each.values.mean(0)) / total
            offsets = centred.sum(1)
            noise = np.square(centred - offsets[:, None] * each.weights / total).sum()
            real = max(1 - noise / max(np.square(offsets).sum(), TINY**2), 0)
            widening = special.stdtrit(seeds - 1, ALPHA / 2) / special.ndtri(ALPHA / 2)
            row[np.searchsorted(every, each.seeds)] = offsets * np.sqrt(real / (seeds * (seeds - 1))) * widening
    return influences
