"""Faster sampling with `torch.compile` and CUDA graphs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import MethodType

import torch
from torch import Tensor, nn

from f5bench.core import InputError

# The methods that are compiled. All blocks, lengths and batch sizes share the compiled code.
_HALVES = ("before_attention", "after_attention")
_MAX_VARIANTS = 256  # combinations of architecture and precision in one process


class CompileError(InputError):
    """The machine lacks something that `torch.compile` needs."""


@contextmanager
def compiled(network: nn.Module) -> Iterator[None]:
    """Compile `network` inside a `with` block. PyTorch caches the code in memory and on disk."""
    from torch import _dynamo
    from torch.fx.experimental import _config as shapes

    halves = [(block, name) for block in network.modules() for name in _HALVES if hasattr(block, name)]
    methods = {getattr(type(block), name) for block, name in halves}
    functions = {method: torch.compile(method, dynamic=True, fullgraph=True) for method in methods}
    for block, name in halves:
        setattr(block, name, MethodType(functions[getattr(type(block), name)], block))
    try:
        # With duck shapes, a length that once equals the width would be assumed to equal it always.
        with _dynamo.config.patch(recompile_limit=_MAX_VARIANTS), shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            yield
    except _dynamo.exc.TorchDynamoException as error:
        cause = " ".join(str(error).split())[:200]
        raise CompileError(f"the model cannot be compiled (that needs a C++ compiler and Python.h): {cause}") from error
    finally:
        for block, name in halves:
            delattr(block, name)


@cache
def side_stream(device: torch.device) -> torch.cuda.Stream:
    """The stream for work that overlaps sampling. There is one, because PyTorch caches memory for each stream."""
    return torch.cuda.Stream(device, priority=-1)


class GraphedStep:
    """A step on a GPU, recorded as a CUDA graph at the shapes of `inputs`. Each call replays it."""

    def __init__(self, step: Callable[..., Tensor], *inputs: Tensor) -> None:
        self._step = step  # the graph reads its tensors, so they must stay alive
        self._inputs = [tensor.clone() for tensor in inputs]
        self._graph = torch.cuda.CUDAGraph()
        stream = side_stream(inputs[0].device)
        stream.wait_stream(torch.cuda.current_stream(stream.device))
        with torch.cuda.device(stream.device), torch.cuda.stream(stream):
            step(*self._inputs)  # warm up, because compiling and first allocations cannot be recorded
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._output = step(*self._inputs)

    def __call__(self, *inputs: Tensor) -> Tensor:
        for static, tensor in zip(self._inputs, inputs, strict=True):
            static.copy_(tensor)
        with torch.cuda.device(self._output.device):
            self._graph.replay()
        return self._output.clone()
