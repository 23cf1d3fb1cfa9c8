"""Layers that the backbones share. Sequences are (batch, position, channel), padded on the right."""

import math
import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f5bench.model import kernels
from f5bench.model.arch import HEAD_SIZE, Architecture

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # its use of torch.jit
    from x_transformers.x_transformers import RMSNorm, RotaryEmbedding

__all__ = ["RMSNorm"]


def lengths_to_mask(lengths: Tensor, size: int) -> Tensor:
    """(batch, size): true where a position is no padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def modulated_norm(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Layer norm whose gain and bias are (1 or batch, 1, channel)."""
    if len(shift) == 1:  # one time for the whole batch, as in sampling, needs one pass over x
        return F.layer_norm(x, x.shape[-1:], 1 + scale[0, 0], shift[0, 0], eps=1e-6)
    return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=1e-6), 1 + scale)


class Linear(nn.Linear):
    """A linear layer whose weights may be held at a lower precision than the state that it reads."""

    def forward(self, x: Tensor) -> Tensor:
        return kernels.linear(x, self.weight, self.bias)


class Dropout(nn.Dropout):
    """A CPU draws PyTorch's mask one number at a time. Here each draw serves four values, 16 bits for each."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: input.numel()].view(input.shape) >= int(self.p * 2**16) - 2**15
        return input * kept.to(input.dtype).mul_(1 / (1 - self.p))


class Modulation(nn.Linear):
    """From the time embedding to `count` shifts, scales and gates: (times, count, 1, channel). It starts at zero."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__(width, count * width)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, time: Tensor) -> Tensor:
        return super().forward(F.silu(time)).float().unflatten(-1, (-1, 1, self.in_features))


class TimeEmbedding(nn.Module):
    FREQUENCIES = 128

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(2 * self.FREQUENCIES, width)
        self.down = nn.Linear(width, width)

    def forward(self, times: Tensor) -> Tensor:
        rates = torch.exp(
            torch.arange(self.FREQUENCIES, device=times.device) * -(math.log(10_000) / (self.FREQUENCIES - 1))
        )
        angles = 1000 * times[:, None] * rates
        return self.down(F.silu(self.up(torch.cat([angles.sin(), angles.cos()], -1)))).float()


class ConvPositions(nn.Module):
    """Adds each frame's neighbourhood to it, which tells the network about relative position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv1d(width, width, 31, padding=15, groups=16) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        y = x
        for conv in self.convs:
            y = F.mish(convolve(conv, y if mask is None else y * mask[..., None]))
        return x + y


def convolve(conv: nn.Module, x: Tensor) -> Tensor:
    """Apply a Conv1d along the positions. As a channels-last 2D convolution it needs no transposed copies."""
    assert isinstance(conv, nn.Conv1d)
    image = x.to(conv.weight.dtype)[:, None].permute(0, 3, 1, 2)
    options = {"padding": (0, conv.kernel_size[0] // 2), "groups": conv.groups}
    return kernels.upcast_call(F.conv2d, image, conv.weight[:, :, None], conv.bias, **options)[:, :, 0].mT


class Rotary(RotaryEmbedding):  # type: ignore[misc]
    def __init__(self, arch: Architecture) -> None:
        super().__init__(HEAD_SIZE)
        self.rope_heads = arch.rotary_heads or arch.heads

    def freqs_cis(self, length: int) -> Tensor:
        """(position, 1, turning heads, pair, 2): cosines and sines, of fp32 angles at every precision."""
        angles = self.forward_from_seq_len(length)[0].reshape(length, 1, 1, HEAD_SIZE)[..., ::2]
        return torch.view_as_real(torch.polar(torch.ones_like(angles), angles)).expand(-1, -1, self.rope_heads, -1, -1)


def _apply_rope(pairs: Tensor, freqs_cis: Tensor) -> Tensor:
    if not torch.compiler.is_compiling():  # which knows no complex numbers
        return torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(freqs_cis))
    (x, y), (cosine, sine) = pairs.unbind(-1), freqs_cis.unbind(-1)
    return torch.stack([x * cosine - y * sine, x * sine + y * cosine], -1)


class Attention(nn.Module):
    """What lies on either side of `kernels.attend`."""

    def __init__(self, width: int, *, has_output: bool = True) -> None:
        super().__init__()
        self.qkv = Linear(width, 3 * width)
        if has_output:
            self.out = Linear(width, width)
        self.dropout: nn.Module = Dropout(0.0)
        self.dtype: torch.dtype | None = None  # to attend in, if not that of the product

    def project(self, x: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each (batch, position, head, channel)."""
        qkv = self.qkv(x).unflatten(-1, (3, -1, HEAD_SIZE))
        heads, dtype = freqs_cis.shape[2], self.dtype or qkv.dtype
        qk = qkv[:, :, :2, :heads]
        pairs = qk.float().unflatten(-1, (-1, 2))
        if not qkv.requires_grad and not torch.compiler.is_compiling():
            torch.view_as_complex(pairs).mul_(torch.view_as_complex(freqs_cis))
            if qkv.dtype != torch.float32:  # otherwise `pairs` is a view of it
                qk.copy_(pairs.flatten(-2))
            return qkv.to(dtype).unbind(2)
        rotated = _apply_rope(pairs, freqs_cis).flatten(-2).to(dtype)
        if heads < qkv.shape[3]:
            rotated = torch.cat([rotated, qkv[:, :, :2, heads:].to(dtype)], 3)
        return *rotated.unbind(2), qkv[:, :, 2].to(dtype)

    def forward(self, attn_output: Tensor) -> Tensor:
        return self.dropout(self.out(attn_output))


class FeedForward(nn.Module):
    def __init__(self, width: int, factor: int) -> None:
        super().__init__()
        self.up = Linear(width, factor * width)
        self.dropout = Dropout(0.0)
        self.down = Linear(factor * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.dropout(kernels.gelu(self.up(x))))
