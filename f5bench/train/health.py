"""Stops a run if too much of its audio cannot be read, or if too many of its updates are skipped."""

from collections import deque

import numpy as np

from f5bench.core import InputError, refuse, store
from f5bench.train.batches import ClipDataset

_TRIED_CLIPS = 400
_MAX_UNREADABLE = 0.05  # of the clips that are tried
_WINDOW = 20  # updates


def check_audio(dataset: ClipDataset) -> None:
    """Read clips from all over the corpus, and fail if too many are unreadable. From five clips up, one may be."""

    def fault(row: int) -> str | None:
        try:
            dataset.audio(dataset.manifest[row])
        except InputError as error:
            return str(error)
        return None

    size = len(dataset.manifest)
    rows = np.linspace(0, size - 1, min(size, _TRIED_CLIPS)).round().astype(int).tolist()
    faults = [found for found in store.over_files(fault, rows) if found]
    if len(faults) > max(_MAX_UNREADABLE * len(rows), 1 if size >= 5 else 0):
        refuse(
            f"{len(faults)} of the {len(rows)} clips that were tried cannot be read, and the limit is "
            f"{_MAX_UNREADABLE:.0%}. Put the audio back, or run `f5bench prepare` on its new place with "
            f"--out {dataset.manifest.path.parent}; then train with --resume",
            faults,
            shown=3,
        )


class HealthMonitor:
    """Counts the skipped updates and unreadable clips since the command started."""

    def __init__(self, dataset: ClipDataset) -> None:
        self._dataset = dataset
        self._recent: deque[bool] = deque(maxlen=_WINDOW)  # whether each update was skipped
        self.unreadable: dict[int, str] = {}  # rows that are not yet listed, with the reason
        self.skipped = 0
        self._not_finite = 0  # updates in a row that were skipped although their clips were read

    @property
    def learning(self) -> bool:
        """True if most recent updates were made. Two non-finite gradients in a row may mean divergence."""
        return 2 * sum(self._recent) < len(self._recent) and self._not_finite < 2

    def check(self, update: int, unreadable: list[tuple[int, str]], *, made: bool, saving: bool, last: bool) -> None:
        self._recent.append(not made)
        self.skipped += not made
        self._not_finite = 0 if made else self._not_finite + (not unreadable)
        failed = (last and not self.learning) or 2 * sum(self._recent) >= _WINDOW
        before = len(self.unreadable)
        self.unreadable.update(unreadable)
        doubled = len(self.unreadable).bit_length() > before.bit_length()
        if self.unreadable and (doubled or saving or failed):
            check_audio(self._dataset)
        if failed:
            cause = "no readable clip or no finite gradient" if self.unreadable else "no finite gradient"
            raise InputError(
                f"training stopped at update {update}: {sum(self._recent)} of the last {len(self._recent)} updates "
                f"were skipped, since they had {cause}. Earlier checkpoints are intact. If the loss is NaN, start "
                "from one of them with --init, and with a lower --lr or with --precision fp32"
            )
