"""Intervals and paired tests, all from one seeded bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[Any]

LEAST_SPEAKERS = 10  # with fewer, utterances are resampled instead
LEVEL = 0.05
_RESAMPLES = 2000
_AT_ONCE = 100


@dataclass(frozen=True)
class Figure:
    """The sum of `values` over the sum of `weights`, averaged over seeds."""

    values: Array  # (seed, utterance)
    weights: Array  # (utterance,)
    seeds: tuple[int, ...] = ()  # those of `values`, if a seed could move every utterance at once


@dataclass(frozen=True)
class Bootstrap:
    """Figures on the same utterances. They were resampled together, so their differences are paired."""

    means: Array  # (figure,)
    draws: Array  # (resample, figure)
    groups: int
    worth: float  # as many groups of one size would tell as much

    def __getitem__(self, chosen: Sequence[int]) -> "Bootstrap":
        return Bootstrap(self.means[list(chosen)], self.draws[:, list(chosen)], self.groups, self.worth)

    def intervals(self) -> list[tuple[float, float] | None]:
        """95%. There is none where nothing varies, since an interval of no width would claim certainty."""
        if self.groups < 2:
            return [None] * len(self.means)
        # Plain percentiles are too narrow for few groups; these are widened as Student's t widens the normal.
        tail = special.ndtr(np.sqrt(self.groups / (self.groups - 1)) * special.stdtrit(self.groups - 1, LEVEL / 2))
        ends = np.quantile(self.draws, [tail, 1 - tail], axis=0).T.tolist()
        return [(low, high) if high - low > 1e-9 else None for low, high in ends]

    def differences(self) -> Array:
        """(figure, figure): the row's mean less the column's."""
        return self.means[:, None] - self.means

    def errors(self) -> Array:
        """The standard error of each of `differences`."""
        if self.groups < 2:
            return np.full((len(self.means),) * 2, np.inf)
        spread = np.stack([(self.draws - column[:, None]).std(0) for column in self.draws.T])
        return spread * self.worth / (self.worth - 1)  # as the jackknife would: a large group pulls the mean toward it

    def radii(self, level: float = LEVEL) -> Array:
        """Half the width of the interval around each of `differences`."""
        return self.errors() * special.stdtrit(max(self.worth - 1, 1), 1 - level / 2)

    def differing(self) -> NDArray[np.bool_]:
        """Which pairs differ, by t-tests with Holm's correction over all the pairs."""
        upper = np.triu_indices(len(self.means), 1)
        ratio = np.abs(self.differences()[upper]) / np.maximum(self.errors()[upper], 1e-9)
        chances = 2 * special.stdtr(max(self.worth - 1, 1), -ratio)
        order = np.argsort(chances)
        passed = order[np.logical_and.accumulate(chances[order] <= LEVEL / np.arange(len(order), 0, -1))]
        found = np.zeros((len(self.means),) * 2, bool)
        found[upper[0][passed], upper[1][passed]] = True
        return found | found.T

    def ranks(self, *, higher_is_better: bool) -> list[int]:
        """One more than the number of figures that are shown to be better."""
        worse = self.differences() < 0 if higher_is_better else self.differences() > 0
        return (1 + (worse & self.differing()).sum(1)).tolist()


def bootstrap(figures: Sequence[Figure], groups: Sequence[str]) -> Bootstrap:
    """Resamples whole groups, each with all its utterances under all their seeds."""
    _, member = np.unique(groups, return_inverse=True)
    sums = [np.stack([np.bincount(member, row) for row in figure.values]) for figure in figures]  # (seed, group) each
    totals = np.stack([table.mean(0) for table in sums], 1)
    sizes = np.stack([np.bincount(member, figure.weights) for figure in figures], 1)
    count, random, parts = len(sizes), np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _AT_ONCE):
        drawn = random.integers(count, size=(_AT_ONCE, count))
        times = np.stack([np.bincount(row, minlength=count) for row in drawn]).astype(float)
        parts.append(times @ totals / np.maximum(times @ sizes, 1e-12))
    draws = np.concatenate(parts)
    seeds = sorted({seed for figure in figures for seed in figure.seeds})
    chance = dict(zip(seeds, random.standard_normal((len(seeds), _RESAMPLES)), strict=True))
    for index, figure in enumerate(figures):
        if len(figure.seeds) > 1 and count > 1:
            draws[:, index] += _seed_effects(sums[index], sizes[:, index]) @ [chance[seed] for seed in figure.seeds]
    shares = np.bincount(member) / len(member)
    return Bootstrap(
        totals.sum(0) / np.maximum(sizes.sum(0), 1e-12), draws, count, (shares**2).sum() / (shares**3).sum()
    )


def _seed_effects(sums: Array, sizes: Array) -> Array:
    """A seed may move every utterance at once, which resampling groups cannot see.

    Gives each seed's offset, less the part that the groups' own noise explains. Its squares sum to the variance that
    this adds to the mean over seeds, widened as Student's t widens the normal for so few seeds.
    """
    seeds, groups = sums.shape
    centred = sums - sums.mean(0)
    offsets = centred.sum(1) / sizes.sum()
    noise = np.square(centred - offsets[:, None] * sizes).sum() * groups / (groups - 1) / sizes.sum() ** 2
    real = max(1 - noise / max(np.square(offsets).sum(), 1e-30), 0)
    return (
        offsets
        * np.sqrt(real / (seeds * (seeds - 1)))
        * special.stdtrit(seeds - 1, LEVEL / 2)
        / special.ndtri(LEVEL / 2)
    )
