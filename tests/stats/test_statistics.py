"""Seeded simulations. `-rP` prints the figures that docs/statistics.md gives."""

import doctest

import numpy as np
import pytest

from f5bench.stats import gate, intervals, paired
from f5bench.stats.intervals import Statistic, estimate

TRIALS = 2000
SIZES = {
    "2": [6, 16],
    "3": [4, 10, 26],
    "5": [60, 100, 15, 40, 85],
    "8": [13, 41, 11, 1, 4, 15, 5, 10],  # librispeech_pc --limit 100
    "10, one dominant": [200, *[10] * 9],
    "12": [30] * 12,
    "39": np.resize([2, 6, 10, 16], 39),
}
TRUTH = 3.0


def speakers_of(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def normal(random, speakers, systems=2, voices=TRIALS):
    """(system, trial, utterance), of equal systems. With `voices=1` every trial has the same speakers."""
    count = speakers.max() + 1
    effects = random.normal(size=(voices, count)) + 0.5 * random.normal(size=(systems, voices, count))
    means = (TRUTH + effects)[..., speakers]
    return means + random.normal(size=(systems, TRIALS, len(speakers))), means


def error_rates(shape):
    def draw(random, speakers, systems=2, voices=TRIALS):
        """Percentages of 18 words, mostly zeros, with effects of speakers and of speakers by systems."""
        count = speakers.max() + 1
        effects = random.gamma(shape, 1 / shape, (voices, count)) * random.gamma(4, 1 / 4, (systems, voices, count))
        means = TRUTH * effects[..., speakers]
        return random.poisson(0.18 * means, (systems, TRIALS, len(speakers))) / 0.18, means

    return draw


KINDS = {"normal": normal, "skewed": error_rates(4), "strongly skewed": error_rates(1)}


def estimates(scores, speakers, *, rate=False, fixed_voices=False):
    """Statistics in the order (trial, system)."""
    rows, ones = scores.swapaxes(0, 1).reshape(-1, 1, len(speakers)), np.ones(len(speakers))
    known = {"limits": (0, np.inf), "failure": 100} if rate else {}
    return estimate([Statistic(row, ones, **known) for row in rows], speakers, fixed_voices=fixed_voices)


def of_pairs(found, test):
    """`test` of each trial's B against its A. It gives a matrix, so twenty trials go at once."""
    blocks = (found[range(at, at + 40)] for at in range(0, len(found.means), 40))
    return np.concatenate([np.diag(test(block), -1)[::2] for block in blocks])


def called_different(found):
    return of_pairs(found, lambda block: (paired.bounds(block, -1) > 0) | (paired.bounds(block, 1) < 0)).mean()


def passed(found, margin):
    """Without the rule of three, which can only fail more."""
    return of_pairs(found, lambda block: gate.most_loss(block, higher_is_better=False, failure=0) <= margin).mean()


def covered(found, truth):
    return np.mean([low <= truth <= high for low, high in found.intervals()])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", SIZES)
def test_the_levels_hold_for_new_speakers(sizes, kind):
    random, speakers = np.random.default_rng(1), speakers_of(SIZES[sizes])
    scores, _ = KINDS[kind](random, speakers)
    found = estimates(scores, speakers, rate=kind != "normal")
    coverage, false_alarms = covered(found, TRUTH), called_different(found)
    scores[1] += KINDS[kind](random, speakers, 1)[0][0]  # B loses TRUTH on average, and more with some speakers
    passes = passed(estimates(scores, speakers), 0.999 * TRUTH)
    print(f"{sizes}, {kind}: coverage {coverage:.1%}, false alarms {false_alarms:.1%}, false passes {passes:.1%}")
    assert coverage >= 0.92
    assert false_alarms <= 0.06
    assert passes <= 0.05


@pytest.mark.parametrize("kind", ["normal", "skewed"])
@pytest.mark.parametrize("sizes", [[24], [6, 16], [8, 8, 8], SIZES["8"]], ids=len)
def test_the_levels_hold_for_fixed_voices(sizes, kind):
    random, speakers = np.random.default_rng(sizes), speakers_of(sizes)
    scores, means = KINDS[kind](random, speakers, voices=1)
    truths = means.mean((1, 2))
    coverage = covered(estimates(scores[:1], speakers, rate=kind != "normal", fixed_voices=True), truths[0])
    found = estimates(scores - truths[:, None, None], speakers, fixed_voices=True)  # equal on these voices together
    false_alarms = called_different(found)
    scores[1] += truths[0] - truths[1] + 1
    passes = passed(estimates(scores, speakers, fixed_voices=True), 0.999)
    print(f"{len(sizes)}, {kind}: coverage {coverage:.1%}, false alarms {false_alarms:.1%}, false passes {passes:.1%}")
    assert 0.92 <= coverage <= (0.975 if kind == "normal" else 1)
    assert false_alarms <= 0.06
    assert passes <= 0.05


@pytest.mark.parametrize("kind", ["normal", "skewed"])
def test_39_speakers_give_tight_intervals_and_an_equal_system_passes(kind):
    speakers = speakers_of(np.resize([8, 24, 40, 44], 39))
    scores = KINDS[kind](np.random.default_rng(3), speakers)[0][:, :500]
    found = estimates(scores, speakers, rate=kind != "normal")
    width = np.median(np.diff(found.intervals())) / (2 * 1.96 * found.means.std())
    passes = passed(found, 5 * np.diff(scores.mean(2), axis=0).std())
    print(f"{kind}: {width:.2f} times as wide as with a known variance; {passes:.1%} pass")
    assert width < 1.2
    assert passes > 0.9


@pytest.mark.parametrize("seed_spread", [0, 0.5])
def test_seeds_that_move_every_utterance_widen_the_interval(seed_spread):
    random, speakers = np.random.default_rng(4), speakers_of(SIZES["39"])
    noise = random.normal(size=(TRIALS, 3, len(speakers))) + seed_spread * random.normal(size=(TRIALS, 3, 1))
    scores = normal(random, speakers, 1)[0][0, :, None] + noise
    found = estimate([Statistic(each, np.ones(len(speakers)), (0, 1, 2)) for each in scores], speakers)
    assert 0.92 <= covered(found, TRUTH) <= 0.99


@pytest.mark.parametrize("sizes", ["3", "12", "39"])
def test_ranks_are_corrected_for_the_number_of_pairs(sizes):
    speakers = speakers_of(SIZES[sizes])
    found = estimates(KINDS["skewed"](np.random.default_rng(5), speakers, 8)[0][:, :400], speakers)
    boards = [paired.ranks(found[range(at, at + 8)], higher_is_better=False) for at in range(0, 8 * 400, 8)]
    assert np.mean([max(ranks) > 1 for ranks in boards]) <= 0.06


def test_pairing_finds_a_difference_that_the_intervals_hide():
    random, speakers = np.random.default_rng(6), speakers_of(SIZES["39"])
    base = normal(random, speakers, 1)[0][0, :1]
    found = estimates(np.stack([base + random.normal(gain, 0.1, base.shape) for gain in (0, 0.1, 0.1)]), speakers)
    assert found.intervals()[0][1] > found.means[1]
    assert paired.ranks(found, higher_is_better=True) == [3, 1, 1]
    assert paired.ranks(found, higher_is_better=False) == [1, 2, 2]


@pytest.mark.parametrize(("count", "ranks"), [(1, [1, 1]), (3, [1, 1]), (30, [1, 2])])
def test_a_constant_difference_needs_enough_utterances(count, ranks):
    found = estimates(np.stack([np.zeros((1, count)), np.ones((1, count))]), np.arange(count))
    assert paired.ranks(found, higher_is_better=False) == ranks


def test_speakers_of_equal_size_get_the_t_interval_of_their_means():
    scores = np.array([[1.0, 1, 2, 2, 6, 6]])
    found = estimate([Statistic(scores, np.ones(6))], list("aabbcc"))
    assert np.linalg.norm(found.influences[0]) == pytest.approx(np.std([1, 2, 6], ddof=1) / np.sqrt(3))
    assert found.degrees_of_freedom[0, 0] == pytest.approx(2)


@pytest.mark.parametrize("module", [intervals, paired, gate])
def test_the_examples_in_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
