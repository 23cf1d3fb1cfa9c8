"""Running a judge's network on clips."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from f5bench.core import InputError, Json, audio, devices, store
from f5bench.metrics.base import BaseMetric

if TYPE_CHECKING:
    from torch import nn

RATE_HZ = 16_000
_MIN_SAMPLES = 3200  # a shorter clip is padded with silence
Network: TypeAlias = "nn.Module"  # torch is imported only when a network runs
_Input = TypeVar("_Input")
_Output = TypeVar("_Output")


def read_16k(path: Path, max_seconds: int = audio.MAX_SECONDS) -> NDArray[np.float32]:
    clip = audio.read(path)
    if clip.seconds > max_seconds:
        raise InputError(f"{path} lasts {clip.seconds:.1f} s; this judge's limit is {max_seconds} s")
    samples = audio.resample(clip, RATE_HZ).samples
    return np.pad(samples, (0, max(_MIN_SAMPLES - len(samples), 0)))


@contextmanager
def fp32_inference() -> Iterator[None]:
    """Run without gradients or TF32. Restore the random generator afterwards, because building a network uses it."""
    import torch

    with torch.random.fork_rng(devices=[]), torch.no_grad(), devices.true_fp32():
        yield


def to_device(network: Network, device: str, source: Path) -> Network:
    """Move the network to the device, in eval mode. An error names `source`, its file."""
    import torch

    try:
        return network.to(device).eval()
    except torch.OutOfMemoryError as error:
        raise InputError(f"{device} has too little memory for {source}; stop other jobs or use --device cpu") from error


def clips_per_call(device: str) -> int:
    """How many clips a call of `observe` should get. A GPU gets more, so it stays busy while files are read."""
    return 8 if device == "cpu" else 64


def in_batches(
    clips: Sequence[Path], read: Callable[[Path], _Input], judge: Callable[[list[_Input]], list[_Output]], size: int
) -> list[_Output]:
    """Judge `size` clips at a time, while other threads read the next. A batch that does not fit is halved."""
    results: list[_Output] = []
    with ThreadPoolExecutor(max_workers=4) as pool:
        inputs = pool.map(read, clips)
        waiting: list[_Input] = []
        while len(results) < len(clips):
            waiting += islice(inputs, max(size - len(waiting), 0))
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
            devices.free_memory()  # the failed attempt's tensors are released only after the except block
    return results


class NetworkMetric(BaseMetric):
    """A metric whose judge is a torch network in the file `path`."""

    revision = 1  # raise it in a subclass when a change to its network can change an output

    def __init__(self, path: Path, device: str) -> None:
        self.path, self.device = path, devices.choose(device)
        self.batch_size = clips_per_call(self.device)

    def load(self) -> Network:
        """The network, from (1, samples) at 16 kHz to (1, values). Its attribute `max_seconds` may limit the clips."""
        raise NotImplementedError

    @cached_property
    def identity(self) -> Json:
        return {"model": store.digest(self.path), "revision": self.revision}

    @cached_property
    def _model(self) -> Network:
        with fp32_inference():
            return to_device(self.load(), self.device, self.path)

    def run(self, clips: Sequence[Path]) -> list[list[float]]:
        """The network's output for each clip. Clips are not batched, because padding would change norms and pooling."""
        import torch

        read = partial(read_16k, max_seconds=getattr(self._model, "max_seconds", audio.MAX_SECONDS))

        def judge(waves: list[NDArray[np.float32]]) -> list[torch.Tensor]:
            return [self._model(torch.from_numpy(waves[0])[None].to(self.device, non_blocking=True))[0]]

        with fp32_inference():  # The outputs stay on the device until the end, so the GPU is synchronised only once.
            rows = torch.stack(in_batches(clips, read, judge, 1)).tolist() if clips else []
        for clip, values in zip(clips, rows, strict=True):
            if not np.isfinite(values).all():
                raise InputError(f"{self.path.name} gave no finite value for {clip}")
        return [[float(f"{value:.7g}") for value in values] for values in rows]
