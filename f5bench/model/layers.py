"""Layers that the backbones share. Sequences are (batch, position, channel), padded on the right."""

import math
import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f5bench.model import kernels
from f5bench.model.arch import Architecture

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # its use of torch.jit
    from x_transformers.x_transformers import RMSNorm, RotaryEmbedding

__all__ = ["RMSNorm"]
FILLER = 0  # the id of the token that pads a text
_TIME_FREQS = 128


def lengths_to_mask(lengths: Tensor, size: int) -> Tensor:
    """From lengths of shape (batch,) to a (batch, size) mask that is false for padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def modulated_norm(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Adaptive layer norm (adaLN). `shift` and `scale` are (1 or batch, 1, channel)."""
    if len(shift) == 1:  # in sampling the whole batch has one time, so a single kernel is enough
        return F.layer_norm(x, x.shape[-1:], 1 + scale[0, 0], shift[0, 0], eps=1e-6)
    return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=1e-6), 1 + scale)


class Linear(nn.Linear):
    """A linear layer whose weights may have a lower precision than its input. See `precision.convert`."""

    def forward(self, x: Tensor) -> Tensor:
        return kernels.upcast_call(kernels.linear, x.to(self.weight.dtype), self.weight, self.bias)


class Dropout(nn.Dropout):
    """A faster dropout for the CPU. Each 64-bit random number gives the mask of four values."""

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
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(2 * _TIME_FREQS, width)
        self.down = nn.Linear(width, width)

    def forward(self, times: Tensor) -> Tensor:
        rates = torch.exp(torch.arange(_TIME_FREQS, device=times.device) * -(math.log(10_000) / (_TIME_FREQS - 1)))
        angles = 1000 * times[:, None] * rates
        return self.down(F.silu(self.up(torch.cat([angles.sin(), angles.cos()], -1)))).float()


class ConvPositions(nn.Module):
    """The convolutional position embedding."""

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
        super().__init__(arch.head_size)
        self.rope_heads = arch.heads if arch.rotary_heads is None else arch.rotary_heads

    def freqs_cis(self, length: int) -> Tensor:
        """RoPE's cosines and sines, as (position, 1, head, channel pair, 2). They are always in fp32."""
        angles = self.forward_from_seq_len(length)[0].reshape(length, 1, 1, -1)[..., ::2]
        return torch.view_as_real(torch.polar(torch.ones_like(angles), angles)).expand(-1, -1, self.rope_heads, -1, -1)


def _apply_rope(pairs: Tensor, freqs_cis: Tensor) -> Tensor:
    if not torch.compiler.is_compiling():  # the compiler does not support complex numbers
        return torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(freqs_cis))
    (x, y), (cosine, sine) = pairs.unbind(-1), freqs_cis.unbind(-1)
    return torch.stack([x * cosine - y * sine, x * sine + y * cosine], -1)


class Attention(nn.Module):
    """Self-attention is `project_out(kernels.attend(project_qkv(x, freqs_cis), mask))`.

    Each block makes these three calls itself, because the work before and after `attend` is compiled separately.
    """

    def __init__(self, arch: Architecture, *, has_output: bool = True) -> None:
        super().__init__()
        self.head_size, self.qk_norm = arch.head_size, arch.qk_norm
        self.qkv = Linear(arch.width, 3 * arch.heads * arch.head_size)
        if has_output:
            self.out = Linear(arch.heads * arch.head_size, arch.width)
        if arch.qk_norm:
            self.q_norm, self.k_norm = nn.RMSNorm(arch.head_size, eps=1e-6), nn.RMSNorm(arch.head_size, eps=1e-6)
        self.dropout: nn.Module = Dropout(0.0)
        self.dtype: torch.dtype | None = None  # of the attention; None means that of the projection

    def project_qkv(self, x: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each (batch, position, head, channel), with RoPE applied."""
        qkv = self.qkv(x).unflatten(-1, (3, -1, self.head_size))
        heads, dtype = freqs_cis.shape[2], self.dtype or qkv.dtype
        if self.qk_norm:
            query, key, value = qkv.float().unbind(2)
            qkv = torch.stack([self.q_norm(query), self.k_norm(key), value], 2)
        if not heads:
            return qkv.to(dtype).unbind(2)
        qk = qkv[:, :, :2, :heads]
        pairs = qk.float().unflatten(-1, (-1, 2))
        if not qkv.requires_grad and not torch.compiler.is_compiling():  # rotate in place
            torch.view_as_complex(pairs).mul_(torch.view_as_complex(freqs_cis))
            if qkv.dtype != torch.float32:  # otherwise `pairs` is a view of it
                qk.copy_(pairs.flatten(-2))
            return qkv.to(dtype).unbind(2)
        rotated = _apply_rope(pairs, freqs_cis).flatten(-2).to(dtype)
        if heads < qkv.shape[3]:
            rotated = torch.cat([rotated, qkv[:, :, :2, heads:].to(dtype)], 3)
        return *rotated.unbind(2), qkv[:, :, 2].to(dtype)

    def project_out(self, attn_output: Tensor) -> Tensor:
        return self.dropout(self.out(attn_output))


class FeedForward(nn.Module):
    def __init__(self, width: int, factor: float) -> None:
        super().__init__()
        self.up = Linear(width, int(factor * width))
        self.dropout = Dropout(0.0)
        self.down = Linear(int(factor * width), width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.dropout(kernels.gelu(self.up(x))))


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[:, None] * (1.0 / 10_000 ** (torch.arange(0, width, 2, device=positions.device) / width))
    return torch.cat([angles.cos(), angles.sin()], -1)


def stretch(tokens: Tensor, counts: Tensor, frames: Tensor) -> Tensor:
    """Average upsampling: repeat each item's first `counts` tokens evenly, so that they fill its `frames`.

    `tokens` is (batch, frame, channel). The frames that remain after the division go to the last tokens, one each.
    """
    position = torch.arange(tokens.shape[1], device=tokens.device)
    count, length = counts.clamp(min=1)[:, None], frames[:, None]
    repeats, shorter = length // count, count - length % count
    index = torch.where(position < shorter * repeats, position // repeats, (position + shorter) // (repeats + 1))
    is_filled = (position < length) & (counts[:, None] > 0)
    return tokens.take_along_dim((index * is_filled)[..., None], 1) * is_filled[..., None]


class ConvNeXtBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.up = nn.Linear(width, 2 * width)
        self.response_gain = nn.Parameter(torch.zeros(1, 1, 2 * width))
        self.response_bias = nn.Parameter(torch.zeros(1, 1, 2 * width))
        self.down = nn.Linear(2 * width, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # Global response normalisation (GRN) sums over positions, so padding is zeroed before it too.
        y = F.gelu(self.up(self.norm(convolve(self.conv, x * mask)))) * mask
        response = torch.linalg.vector_norm(y, dim=1, keepdim=True)
        gain = 1 + self.response_gain * response / (response.mean(-1, keepdim=True) + 1e-6)
        return x + self.down(torch.addcmul(self.response_bias, y, gain))


class TextEncoder(nn.Module):
    def __init__(self, vocabulary_size: int, width: int, blocks: int, *, positions: int | None) -> None:
        """`positions` is the number of position embeddings, if it has them. Later positions share the last."""
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size + 1, width)
        self.blocks = nn.ModuleList(ConvNeXtBlock(width) for _ in range(blocks))
        self.positions = positions

    def forward(self, ids: Tensor, mask: Tensor, text_mask: Tensor | None = None) -> Tensor:
        """All inputs are (batch, position). `mask` is false for padding, and `text_mask` also for filler tokens."""
        x = self.embedding(ids)
        if self.positions:
            x = x + sinusoids(torch.arange(ids.shape[1], device=ids.device).clamp(max=self.positions - 1), x.shape[-1])
        keep = (mask if text_mask is None else text_mask)[..., None]
        for block in self.blocks:
            x = block(x * keep, mask[..., None]) * keep
        return x
