"""The cheapest setting of each system that is shown to be about as good as its best setting."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from f5bench.core.types import MetricSpec
from f5bench.results.leaderboard import Board, Entry
from f5bench.stats import gate, paired
from f5bench.stats.intervals import ALPHA


@dataclass(frozen=True)
class Verdict:
    chosen: Entry | None  # None if no setting is shown to be within the margins
    undecided: Entry | None = None  # a cheaper setting that is not shown to be within them or beyond them


def _cost(entry: Entry) -> int:
    """Passes through the network. Unlike a time, this is the same on every machine."""
    assert entry.first.sampling
    return entry.first.sampling.evaluations * (2 if entry.first.sampling.cfg else 1)


def metrics_with_margins(board: Board) -> list[MetricSpec]:
    return [judge.spec for judge in board.first.judges.values() if judge.spec.margin]


def verdicts(board: Board) -> dict[str, Verdict]:
    """A verdict for each system that was run at settings of different cost."""
    sweeps = defaultdict(list)
    for at, entry in enumerate(board.entries):
        if entry.first.sampling and metrics_with_margins(board):
            sweeps[entry.first.system].append(at)
    costs = {system: {_cost(board.entries[at]) for at in places} for system, places in sweeps.items()}
    return {system: _verdict(board, places) for system, places in sweeps.items() if len(costs[system]) > 1}


def _verdict(board: Board, places: list[int]) -> Verdict:
    entries = [board.entries[at] for at in places]
    beyond = np.array([entry.missing > 0 for entry in entries])
    within, others = ~beyond, ~np.eye(len(places), dtype=bool)
    alpha = ALPHA / (len(places) - 1)  # Bonferroni's correction
    for spec in metrics_with_margins(board):
        # Each setting is tested against every other, because the one that looks best may not be the best.
        found, sign = board.estimates[spec.name][places], board.first.judges[spec.name].sign
        most = gate.most_loss(found, higher_is_better=spec.higher_is_better, failure=spec.failure_loss, alpha=alpha)
        within &= (most <= spec.margin).all(1, where=others)
        beyond |= (sign * paired.bounds(found, -sign, alpha) > spec.margin).any(1, where=others)
    if not within.any():
        return Verdict(None)
    chosen = min((entries[at] for at in np.flatnonzero(within)), key=_cost)
    cheapest = min((entries[at] for at in np.flatnonzero(~beyond)), key=_cost, default=chosen)
    return Verdict(chosen, cheapest if _cost(cheapest) < _cost(chosen) else None)


def pareto_front(points: list[tuple[float, float]], sign: int) -> list[tuple[float, float]]:
    """The (cost, score) points that no cheaper one equals or beats. A lower `sign * score` is better."""
    front: list[tuple[float, float]] = []
    for cost, score in sorted(points, key=lambda point: (point[0], sign * point[1])):
        if not front or sign * score < sign * front[-1][1]:
            front.append((cost, score))
    return front
