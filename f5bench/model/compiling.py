"""Sampling with fewer passes over memory, and on a GPU with fewer launches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from f5bench.core import InputError

# A block's work before and after attention. All blocks, lengths and batch sizes share the code that they compile to.
_HALVES = ("begin", "finish")
_MOST_VARIANTS = 256  # of architecture and precision, in one process

Step = Callable[[Tensor, Tensor], Tensor]


class CompileError(InputError):
    pass


@contextmanager
def fused(network: nn.Module) -> Iterator[None]:
    """Inside this, `network` runs compiled. PyTorch keeps the code for later calls, and on disk for later commands."""
    from torch import _dynamo
    from torch.fx.experimental import _config as shapes

    halves = [(block, name) for block in network.modules() for name in _HALVES if hasattr(block, name)]
    for block, name in halves:
        setattr(block, name, torch.compile(getattr(block, name), dynamic=True, fullgraph=True))
    try:
        # Or a length that happened to equal the width would be taken always to do so.
        with _dynamo.config.patch(recompile_limit=_MOST_VARIANTS), shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            yield
    except _dynamo.exc.TorchDynamoException as error:
        cause = " ".join(str(error).split())[:200]
        raise CompileError(f"the model cannot be compiled (that needs a C++ compiler and Python.h): {cause}") from error
    finally:
        for block, name in halves:
            delattr(block, name)


class Replayed:
    """A step on a GPU, at one shape. It runs once as it is, is then recorded as a CUDA graph, and is replayed."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._inputs: list[Tensor] = []
        self._output: Tensor | None = None
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not self._inputs:
            self._inputs = [tensor.clone() for tensor in inputs]
            return self._step(*self._inputs)
        for kept, tensor in zip(self._inputs, inputs, strict=True):
            kept.copy_(tensor)
        with torch.cuda.device(inputs[0].device):
            if self._output is None:
                with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
                    self._output = self._step(*self._inputs)
            self._graph.replay()
        return self._output.clone()
