"""The cheapest setting of each system that is shown to be about as good as its best."""

from collections import defaultdict

import numpy as np

from f5bench.results.comparison import FAILURE_LOSSES, MARGINS, describe
from f5bench.results.leaderboard import Board, Entry
from f5bench.stats import gate, paired
from f5bench.stats.intervals import ALPHA


def _cost(entry: Entry) -> int:
    """Passes of the network, which unlike a time is the same on every machine."""
    return int(entry.row["evaluations"] * (2 if entry.row["cfg"] else 1))


def verdicts(board: Board) -> list[str]:
    """A sentence on the rule, then one for each system that was swept over settings of different cost."""
    margins = {metric: MARGINS[metric] for metric in board.metrics if metric in MARGINS}
    sweeps = defaultdict(list)
    for at, entry in enumerate(board.entries):
        if entry.first.sampling and margins:
            sweeps[entry.first.system].append(at)
    found = [
        f"{system}: {_verdict(board, places, margins)}"
        for system, places in sweeps.items()
        if len({_cost(board.entries[at]) for at in places}) > 1
    ]
    rule = (
        f"The margins are {describe(margins)}, measured from the system's best setting on each metric. "
        "Cost is the number of passes through the network. A setting with failed clips is never chosen."
    )
    return [rule, *found] if found else []


def _verdict(board: Board, places: list[int], margins: dict[str, float]) -> str:
    entries = [board.entries[at] for at in places]
    beyond = np.array([entry.missing > 0 for entry in entries])
    within, others = ~beyond, ~np.eye(len(places), dtype=bool)
    alpha = ALPHA / (len(places) - 1)  # Bonferroni's correction
    for metric, margin in margins.items():
        # Each setting is tested against every other, since the one that looks best may not be.
        found, sign = board.estimates[metric][places], board.sign(metric)
        most = gate.most_loss(found, higher_is_better=sign < 0, failure=FAILURE_LOSSES[metric], alpha=alpha)
        within &= (most <= margin).all(1, where=others)
        beyond |= (sign * paired.bounds(found, -sign, alpha) > margin).any(1, where=others)
    if not within.any():
        return "the data cannot tell; no setting is shown to be within the margins."
    chosen = min((entry for entry, fits in zip(entries, within, strict=True) if fits), key=_cost)
    open_ = [entry for entry, out in zip(entries, beyond, strict=True) if _cost(entry) < _cost(chosen) and not out]
    doubt = f" The data cannot tell whether {min(open_, key=_cost).setting()} would do." if open_ else ""
    return f"{chosen.setting()} is the cheapest setting that is shown to be within the margins.{doubt}"
