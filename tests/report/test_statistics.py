import numpy as np
import pytest

from f5bench.report import figures, plots, statistics
from f5bench.report.statistics import Figure

SPEAKERS = np.repeat(np.arange(39), np.resize([2, 6, 10, 16], 39))
TRIALS = 2000


def figure(values, seeds=()):
    return Figure(values, np.ones(values.shape[1]), seeds)


def similarities(random, seeds, seed_spread=0.0, systems=2):
    """Equal systems of mean 0, which share the effects of speakers and utterances."""
    shared = random.normal(size=39)[SPEAKERS] + random.normal(size=len(SPEAKERS))
    own = (
        random.normal(size=(systems, seeds, len(SPEAKERS))) + 0.3 * random.normal(size=(systems, 1, 39))[..., SPEAKERS]
    )
    own += seed_spread * random.normal(size=(systems, seeds, 1))
    return [figure(shared + values, tuple(range(seeds)) if seed_spread else ()) for values in own]


def error_rates(random, seeds, systems=2):
    """Equal systems of mean 0, skewed as error rates are."""
    chance = random.gamma(4, 0.03 / 4, 39)[SPEAKERS]
    return [figure(random.poisson(18 * chance, (seeds, len(SPEAKERS))) / 18 - 0.03) for _ in range(systems)]


KINDS = {
    "one seed": lambda random: similarities(random, 1),
    "three seeds": lambda random: similarities(random, 3),
    "three seeds that move every utterance": lambda random: similarities(random, 3, 0.2),
    "error rates": lambda random: error_rates(random, 3),
}


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_the_truth_and_equal_systems_are_seldom_told_apart(kind):
    random = np.random.default_rng(1)
    found = statistics.bootstrap([one for _ in range(TRIALS) for one in KINDS[kind](random)], SPEAKERS)
    coverage = np.mean([low < 0 < high for low, high in found.intervals()])
    false_alarms = np.mean([found[[at, at + 1]].differing().any() for at in range(0, 2 * TRIALS, 2)])
    print(f"{kind}: coverage {coverage:.1%}, false alarms {false_alarms:.1%}")
    assert 0.92 <= coverage <= 0.98
    assert false_alarms <= 0.06


def test_ranks_are_corrected_for_the_number_of_pairs():
    random = np.random.default_rng(2)
    found = statistics.bootstrap([one for _ in range(400) for one in error_rates(random, 1, 8)], SPEAKERS)
    boards = [found[range(at, at + 8)].ranks(higher_is_better=False) for at in range(0, 8 * 400, 8)]
    assert np.mean([max(ranks) > 1 for ranks in boards]) <= 0.06


def test_pairing_finds_a_difference_that_the_intervals_hide():
    random = np.random.default_rng(3)
    base = similarities(random, 1)[0].values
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
