"""Chooses the fastest PyTorch kernel for the processor. The results differ only by rounding.

The choice depends on the instruction set and never on a timing, so one machine always gives the same result.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from f5bench.core import devices

# Without instructions for a half type, PyTorch multiplies in it ten times slower than in fp32.
_IS_NATIVE = {torch.bfloat16: devices.has_bf16(), torch.float16: devices.has_fp16()}
UPCAST_DTYPES = [dtype for dtype, native in _IS_NATIVE.items() if not native]
# MKL does not use AVX-512 on AMD processors (the only ones with SSE4a), but oneDNN does.
ONEDNN_FP32 = devices.cpu_has("avx512_f") and devices.cpu_has("sse4a")
_GELU = math.sqrt(8 / math.pi)
# cuDNN's attention is left out. It builds a plan for each new shape, and every batch has a new shape.
_SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _sampling_on_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def upcast_call(function: Callable[..., Tensor], x: Tensor, *others: Tensor | None, **options: Any) -> Tensor:
    """Call `function` in fp32 if the CPU has no instructions for the dtype of `x`. The result keeps that dtype."""
    if x.is_cpu and x.dtype in UPCAST_DTYPES:
        return function(*(part if part is None else part.float() for part in (x, *others)), **options).to(x.dtype)
    return function(x, *others, **options)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # The compiler takes oneDNN's operator only with constant weights, and all blocks share the compiled code.
    if ONEDNN_FP32 and x.dtype == torch.float32 and _sampling_on_cpu(x) and not torch.compiler.is_compiling():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


@dataclass(frozen=True)
class Packing:
    """A padded batch as variable-length sequences, for FlashAttention, which takes lengths but no mask.

    The padding of each item becomes a separate sequence, so a batch that is padded on the right needs no copy.
    """

    cu_seqlens: Tensor  # where each sequence starts, and where the last one ends
    order: tuple[Tensor, Tensor] | None  # indices that move padding to the end of its item, and that move it back

    @classmethod
    def from_mask(cls, mask: Tensor) -> "Packing":
        """`mask` is (batch, position), and false for padding."""
        device, mask = mask.device, mask.cpu()
        starts = torch.arange(len(mask) + 1) * mask.shape[1]
        cu_seqlens = torch.cat([starts, starts[:-1] + mask.sum(1)]).unique().to(device, torch.int32)
        order = ((~mask).argsort(dim=1, stable=True) + starts[:-1, None]).flatten()
        in_place = torch.equal(order, torch.arange(len(order)))
        return cls(cu_seqlens, None if in_place else (order.to(device), order.argsort().to(device)))

    def attend(self, qkv: tuple[Tensor, ...]) -> Tensor:
        from torch.nn.attention import varlen  # it loads PyTorch's compiler, which takes seconds

        batch, size = qkv[0].shape[:2]
        query, key, value = (part.flatten(0, 1)[self.order[0] if self.order else ...] for part in qkv)
        # A window as wide as the longest sequence hides nothing, but it keeps PyTorch from choosing cuDNN.
        output = varlen.varlen_attn(
            query, key, value, self.cu_seqlens, self.cu_seqlens, size, size, window_size=(size, size)
        )
        assert isinstance(output, Tensor)
        return output[self.order[1] if self.order else ...].reshape(batch, size, -1)


Mask = Tensor | Packing | None  # the positions that may be attended to; None stands for all


def attend(qkv: tuple[Tensor, ...], mask: Mask) -> Tensor:
    """Attention, from q, k and v of (batch, position, head, channel) to (batch, position, channel).

    The fused kernel keeps its scores in fp32. Plain bf16 matmuls can be faster, but are inaccurate for large scores.
    """
    if isinstance(mask, Packing):
        return mask.attend(qkv)
    keys = None if mask is None else mask[:, None, None]
    with sdpa_kernel(_SDPA_BACKENDS) if qkv[0].is_cuda else nullcontext():
        output = upcast_call(F.scaled_dot_product_attention, *(part.transpose(1, 2) for part in qkv), attn_mask=keys)
    return output.transpose(1, 2).flatten(2)


def gelu(x: Tensor) -> Tensor:
    """GELU with the tanh approximation. On a CPU it is twice as fast when written with a sigmoid."""
    if not _sampling_on_cpu(x) or (x.dtype != torch.float32 and not torch.compiler.is_compiling()):
        return F.gelu(x, approximate="tanh")
    y = x.float()
    return torch.addcmul(y.new_tensor(_GELU), y, y, value=0.044715 * _GELU).mul_(y).sigmoid_().mul_(y).to(x.dtype)
