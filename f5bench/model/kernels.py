"""The same arithmetic by whichever of PyTorch's routes suits the processor. They differ by rounding alone.

The choice follows the processor's instructions, never a timing, so that one machine always gives the same result.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from f5bench import hardware

# Without instructions for a half type, PyTorch multiplies in it ten times slower than in fp32.
WIDENED = (torch.bfloat16,) * (not hardware.has_bf16()) + (torch.float16,) * (not hardware.has_fp16())
# MKL leaves AVX-512 unused on AMD's processors, which alone have SSE4a. oneDNN uses it.
ONEDNN_FP32 = hardware.cpu_has("avx512_f") and hardware.cpu_has("sse4a")
_GELU = math.sqrt(8 / math.pi)


def _sampling_on_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def product(multiply: Callable[..., Tensor], x: Tensor, *others: Tensor | None, **options: Any) -> Tensor:
    """A half type's instructions sum in fp32 and round once, so fp32 instructions can stand in for them."""
    if x.is_cpu and x.dtype in WIDENED:
        return multiply(*(part if part is None else part.float() for part in (x, *others)), **options).to(x.dtype)
    return multiply(x, *others, **options)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if ONEDNN_FP32 and x.dtype == torch.float32 and _sampling_on_cpu(x):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return product(_linear, x.to(weight.dtype), weight, bias)


def attend(qkv: tuple[Tensor, ...], valid: Tensor | None) -> Tensor:
    """Three of (batch, position, head, channel) to (batch, position, channel). Only `valid` positions are heard.

    The fused route keeps its scores in fp32. Plain bf16 products can be quicker, but lose percents on large scores.
    """
    mask = None if valid is None else valid[:, None, None]
    heard = product(F.scaled_dot_product_attention, *(part.transpose(1, 2) for part in qkv), attn_mask=mask)
    return heard.transpose(1, 2).flatten(2)


def gelu(x: Tensor) -> Tensor:
    """The tanh form. On a CPU it takes half the time when written with a sigmoid."""
    if not _sampling_on_cpu(x) or (x.dtype != torch.float32 and not torch.compiler.is_compiling()):
        return F.gelu(x, approximate="tanh")
    y = x.float()
    return torch.addcmul(y.new_tensor(_GELU), y, y, value=0.044715 * _GELU).mul_(y).sigmoid_().mul_(y).to(x.dtype)
