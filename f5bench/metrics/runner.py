"""Running a judge's network on clips."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from f5bench.core import InputError, audio, devices

if TYPE_CHECKING:
    from torch import nn

RATE_HZ = 16_000
_LEAST_SAMPLES = 3200  # a shorter clip is padded with silence
_READERS = 4  # threads
_Input = TypeVar("_Input")
_Output = TypeVar("_Output")


def read_16k(path: Path, most_seconds: int = audio.MAX_SECONDS) -> NDArray[np.float32]:
    if (clip := audio.read(path)).seconds > most_seconds:
        raise InputError(f"{path} lasts {clip.seconds:.1f} s; this judge's limit is {most_seconds} s")
    samples = audio.resample(clip, RATE_HZ).samples
    return np.pad(samples, (0, max(_LEAST_SAMPLES - len(samples), 0)))


@contextmanager
def fp32_inference() -> Iterator[None]:
    """Building a network draws random numbers, and so does running some. The caller's generator stays as it was."""
    import torch

    with torch.random.fork_rng(devices=[]), torch.no_grad(), devices.true_fp32():
        yield


def to_device(network: nn.Module, device: str, source: Path) -> nn.Module:
    """Put the network that was read from `source` on the device, ready to judge."""
    import torch

    try:
        return network.to(device).eval()
    except torch.OutOfMemoryError as error:
        raise InputError(f"{device} has too little memory for {source}; stop other jobs or use --device cpu") from error


def clips_per_call(device: str) -> int:
    """How many clips a call of `observe` should get. A GPU needs enough of them to work while the next are read."""
    return 8 if device == "cpu" else 64


def in_batches(
    clips: Sequence[Path], read: Callable[[Path], _Input], judge: Callable[[list[_Input]], list[_Output]], size: int
) -> list[_Output]:
    """Judge `size` clips at a time, while other threads read the next. A batch that does not fit is halved."""
    results: list[_Output] = []
    with ThreadPoolExecutor(_READERS) as pool:
        inputs = pool.map(read, clips)
        waiting: list[_Input] = []
        while waiting := [*waiting, *islice(inputs, max(size - len(waiting), 0))]:
            batch = waiting[:size]
            try:
                results += judge(batch)
                del waiting[:size]
                continue
            except (MemoryError, RuntimeError) as error:
                if not devices.is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    clip, remedy = clips[len(results)], "on a GPU, stop other jobs or use --device cpu"
                    raise InputError(f"there is too little memory to judge {clip}; {remedy}") from error
            size = len(batch) // 2
            devices.free_memory()  # here, where the failed attempt's tensors are free again
    return results


class NetworkRunner:
    """`module` has `load(path)`, which gives a network from (1, samples) at 16 kHz to (1, values).

    A network whose memory grows quickly with the clip has the attribute `most_seconds`.
    """

    def __init__(self, module: str, path: Path, device: str) -> None:
        self.module, self.path, self.device = module, path, devices.choose(device)

    @cached_property
    def _network(self) -> nn.Module:
        with fp32_inference():
            network = importlib.import_module(f"f5bench.metrics.{self.module}").load(self.path)
        return to_device(network, self.device, self.path)

    def release(self) -> None:
        if vars(self).pop("_network", None) is not None:
            devices.free_memory()

    def __call__(self, clips: Sequence[Path]) -> list[list[float]]:
        """One clip at a time: padding would reach these networks' norms and pooling."""
        import torch

        network = self._network
        read = partial(read_16k, most_seconds=getattr(network, "most_seconds", audio.MAX_SECONDS))

        def judge(waves: list[NDArray[np.float32]]) -> list[torch.Tensor]:
            return [network(torch.from_numpy(waves[0])[None].to(self.device, non_blocking=True))[0]]

        with fp32_inference():  # The outputs stay on the device until the end, so the GPU is synchronised only once.
            rows = torch.stack(in_batches(clips, read, judge, 1)).tolist() if clips else []
        for clip, values in zip(clips, rows, strict=True):
            if not np.isfinite(values).all():
                raise InputError(f"{self.path.name} gave no finite value for {clip}")
        return [[float(f"{value:.7g}") for value in values] for values in rows]
