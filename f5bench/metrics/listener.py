"""Running a judge's network on clips."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from f5bench import audio, hardware
from f5bench.core import InputError

if TYPE_CHECKING:
    from torch import nn

RATE_HZ = 16_000
_LEAST_SAMPLES = 3200  # a shorter clip is padded with silence


def heard(clip: Path) -> NDArray[np.float32]:
    samples = audio.resample(audio.read(clip), RATE_HZ).samples
    return np.pad(samples, (0, max(_LEAST_SAMPLES - len(samples), 0)))


@contextmanager
def judging() -> Iterator[None]:
    """Building a network draws random numbers, and so does running some. The caller's generator stays as it was."""
    import torch

    with torch.random.fork_rng(devices=[]), torch.no_grad(), hardware.true_fp32():
        yield


class Listener:
    """`module` has `load(path)`, which gives a network from (1, samples) at 16 kHz to (1, values)."""

    def __init__(self, module: str, path: Path, device: str) -> None:
        self.module, self.path, self.device = module, path, device

    @cached_property
    def _network(self) -> nn.Module:
        network: nn.Module = importlib.import_module(f"f5bench.metrics.{self.module}").load(self.path)
        return network.to(hardware.device(self.device)).eval()

    def __call__(self, clip: Path) -> list[float]:
        """One clip at a time: padding would reach these networks' norms and pooling."""
        import torch

        with judging():
            values = self._network(torch.from_numpy(heard(clip))[None].to(hardware.device(self.device)))[0]
        if not values.isfinite().all():
            raise InputError(f"{self.path.name} gave no finite value for {clip}")
        return [float(f"{value:.7g}") for value in values.tolist()]
