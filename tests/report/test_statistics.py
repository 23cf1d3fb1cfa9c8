import numpy as np
import pytest

from f5bench.report import figures, plots, statistics
from f5bench.report.statistics import Figure

SPEAKERS = np.repeat(np.arange(39), np.resize([4, 10, 16], 39))
TRIALS = 400


def figure(values):
    values = np.atleast_2d(values).astype(float)
    return Figure(values, np.ones(values.shape[1]), tuple(range(len(values))))


def similarity(random, seeds, seed_spread=0.0):
    """Mean 0, with effects of the speaker, the utterance and the seed."""
    shared = random.normal(size=39)[SPEAKERS] + random.normal(size=len(SPEAKERS))
    return shared + random.normal(size=(seeds, len(SPEAKERS))) + seed_spread * random.normal(size=(seeds, 1))


def error_rates(random, seeds):
    """Mean 0, and skewed as error rates are."""
    chance = random.gamma(4, 0.03 / 4, 39)[SPEAKERS]
    return random.poisson(18 * chance, (seeds, len(SPEAKERS))) / 18 - 0.03


KINDS = {
    "one seed": lambda random: similarity(random, 1),
    "three seeds": lambda random: similarity(random, 3),
    "seeds that move every utterance": lambda random: similarity(random, 5, 0.3),
    "error rates": lambda random: error_rates(random, 3),
}


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_the_truth_and_equal_systems_are_seldom_told_apart(kind):
    random = np.random.default_rng(1)
    found = statistics.bootstrap([figure(KINDS[kind](random)) for _ in range(4 * TRIALS)], SPEAKERS)
    coverage = np.mean([low < 0 < high for low, high in found.intervals()])
    false_alarms = np.mean([found[[at, at + 1]].differing().any() for at in range(0, 4 * TRIALS, 2)])
    print(f"{kind}: coverage {coverage:.1%}, false alarms {false_alarms:.1%}")
    assert 0.92 <= coverage <= 0.98
    assert false_alarms <= 0.06


def test_ranks_are_corrected_for_the_number_of_pairs():
    random = np.random.default_rng(2)
    found = statistics.bootstrap([figure(error_rates(random, 1)) for _ in range(8 * TRIALS)], SPEAKERS)
    boards = [found[range(at, at + 8)].ranks(higher_is_better=False) for at in range(0, 8 * TRIALS, 8)]
    assert np.mean([max(ranks) > 1 for ranks in boards]) <= 0.06


def test_pairing_finds_a_difference_that_the_intervals_hide():
    random = np.random.default_rng(3)
    base = similarity(random, 1)
    found = statistics.bootstrap(
        [figure(base + random.normal(gain, 0.1, base.shape)) for gain in (0, 0.1, 0.1)], SPEAKERS
    )
    assert found.intervals()[0][1] > found.means[1]
    assert found.ranks(higher_is_better=True) == [3, 1, 1]
    assert found.ranks(higher_is_better=False) == [1, 2, 2]


def test_the_summary_leads_with_the_mean_of_rates():
    clean = {"speaker": "s", "silent": False, "substitutions": 0, "deletions": 0, "insertions": 0}
    rows = [clean | {"id": "a", "wer": 1.0, "words": 1, "deletions": 1}, clean | {"id": "b", "wer": 0.0, "words": 9}]
    summary = figures.summarise(rows, ["wer"])
    assert [summary[name] for name in ("wer", "wer_pooled", "deletions", "insertions", "failed")] == [50, 10, 10, 0, 50]
    assert (summary["resampled"], summary["insertions_low"]) == ("utterances", None)
    assert figures.summarise(rows[:1], ["wer"])["wer_low"] is None


def test_the_pareto_front_keeps_what_nothing_cheaper_beats():
    points = [(3, 1.0), (1, 5.0), (2, 5.0), (1, 6.0), (4, 2.0)]
    assert plots.pareto(points, 1) == [(1, 5.0), (3, 1.0)]
    assert plots.pareto(points, -1) == [(1, 6.0)]
