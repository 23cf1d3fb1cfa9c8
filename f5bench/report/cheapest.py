"""The cheapest setting of each system that is shown to be about as good as its best."""

from collections import defaultdict

import numpy as np

from f5bench.report import statistics
from f5bench.report.comparison import MARGINS, describe, unseen_loss
from f5bench.report.standings import Board, Entry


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
        f"The margins are {describe(margins)}, from the system's best setting on each. Cost is passes of the network."
    )
    return [rule, *found] if found else []


def _verdict(board: Board, places: list[int], margins: dict[str, float]) -> str:
    entries = [board.entries[at] for at in places]
    within, beyond = np.ones(len(places), bool), np.zeros(len(places), bool)
    for metric, margin in margins.items():
        found = board.resampled[metric][places]
        # Against every other setting, since the one that looks best may not be.
        loss, others = board.sign(metric) * found.differences(), ~np.eye(len(places), dtype=bool)
        radii = found.radii(statistics.LEVEL / (len(places) - 1))  # Bonferroni's correction
        within &= (loss + np.maximum(radii, unseen_loss(metric, len(board.first.rows))) <= margin).all(1, where=others)
        beyond |= (loss - radii > margin).any(1, where=others)
    if not within.any():
        return "the data cannot tell; no setting is shown to be within the margins."
    chosen = min((entry for entry, fits in zip(entries, within, strict=True) if fits), key=_cost)
    open_ = [entry for entry, out in zip(entries, beyond, strict=True) if _cost(entry) < _cost(chosen) and not out]
    doubt = f" The data cannot tell whether {min(open_, key=_cost).setting()} would do." if open_ else ""
    return f"{chosen.setting()} is the cheapest setting that is shown to be within the margins.{doubt}"
