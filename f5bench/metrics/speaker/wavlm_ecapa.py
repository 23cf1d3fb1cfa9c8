"""The papers' speaker judge: a fine-tuned WavLM under an ECAPA-TDNN head, from `wavlm_large_finetune.pth`.

The head's attributes are named as the file names them.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import WavLMConfig, WavLMModel

from f5bench.core import InputError, weights
from f5bench.metrics import wav2vec2

_BACKBONE = "feature_extract.model."
_TRAINING_ONLY = "loss_calculator.projection.weight"
_RES2_GROUPS = 8
_MAX_SCORES = 2**25  # attention scores that exist at one time


class _Conv(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel, padding="same")
        self.bn = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x).relu())


class _Res2(nn.Module):
    """Each group of channels but the last is convolved together with the result of the group before."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        size, count = width // _RES2_GROUPS, _RES2_GROUPS - 1
        self.convs = nn.ModuleList(nn.Conv1d(size, size, 3, padding="same", dilation=dilation) for _ in range(count))
        self.bns = nn.ModuleList(nn.BatchNorm1d(size) for _ in range(count))

    def forward(self, x: Tensor) -> Tensor:
        groups = list(x.chunk(_RES2_GROUPS, 1))
        for index, (conv, norm) in enumerate(zip(self.convs, self.bns, strict=True)):
            groups[index] = norm(conv(groups[index] + groups[index - 1] if index else groups[0]).relu())
        return torch.cat(groups, 1)


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.Conv1dReluBn1 = _Conv(width, width)
        self.Res2Conv1dReluBn = _Res2(width, dilation)
        self.Conv1dReluBn2 = _Conv(width, width)
        self.SE_Connect = nn.ModuleDict({"linear1": nn.Linear(width, 128), "linear2": nn.Linear(128, width)})

    def forward(self, x: Tensor) -> Tensor:
        y = self.Conv1dReluBn2(self.Res2Conv1dReluBn(self.Conv1dReluBn1(x)))
        gates = self.SE_Connect["linear2"](self.SE_Connect["linear1"](y.mean(2)).relu()).sigmoid()
        return x + y * gates[..., None]


class Head(nn.Module):
    def __init__(self, states: int, features: int) -> None:
        super().__init__()
        width, joined = 512, 1536
        self.feature_weight = nn.Parameter(torch.zeros(states))
        self.layer1 = _Conv(features, width, 5)
        self.layer2, self.layer3, self.layer4 = (_Block(width, dilation) for dilation in (2, 3, 4))
        self.conv = nn.Conv1d(joined, joined, 1)
        self.pooling = nn.ModuleDict({"linear1": nn.Conv1d(joined, 128, 1), "linear2": nn.Conv1d(128, joined, 1)})
        self.bn = nn.BatchNorm1d(2 * joined)
        self.linear = nn.Linear(2 * joined, 256)

    def forward(self, states: Iterator[Tensor]) -> Tensor:
        """States of (batch, frame, feature) to (batch, embedding)."""
        weighted = (weight * state for weight, state in zip(self.feature_weight.softmax(0), states, strict=True))
        x = self.layer1(F.instance_norm(sum(weighted, next(weighted)).mT + 1e-6))
        out2 = self.layer2(x)
        out3 = self.layer3(out2)
        x = self.conv(torch.cat([out2, out3, self.layer4(out3)], 1)).relu()
        attention = self.pooling["linear2"](self.pooling["linear1"](x).tanh()).softmax(2)
        mean = (attention * x).sum(2)
        deviation = ((attention * x.square()).sum(2) - mean.square()).clamp(min=1e-9).sqrt()
        return self.linear(self.bn(torch.cat([mean, deviation], 1)))


def _attend(attention: Any, x: Tensor, bias: Tensor) -> Tensor:
    """WavLM's attention with gated relative positions, for a block of queries at a time.

    transformers would hold several arrays of (heads, frames, frames), each of 5 GB for a clip of 180 s.
    `bias` is (heads, query, key), with the keys from last to first.
    """
    inputs, query, key, value = (
        part.unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
        for part in (x, attention.q_proj(x), attention.k_proj(x).flip(1), attention.v_proj(x).flip(1))
    )
    first, second = attention.gru_rel_pos_linear(inputs).unflatten(3, (2, 4)).sum(4).sigmoid().chunk(2, 3)
    gate = first * (second * attention.gru_rel_pos_const - 1) + 2
    size = max(_MAX_SCORES // (attention.num_heads * x.shape[1]), 1)
    blocks = zip(query.split(size, 2), gate.split(size, 2), bias.split(size, 1), strict=True)
    outputs = [F.scaled_dot_product_attention(q, key, value, (g * b).contiguous()) for q, g, b in blocks]
    return attention.out_proj(torch.cat(outputs, 2).transpose(1, 2).flatten(2))


class WavLMEcapa(nn.Module):
    def __init__(self, config: WavLMConfig) -> None:
        super().__init__()
        self.backbone = WavLMModel(config)
        self.head = Head(config.num_hidden_layers + 1, config.hidden_size)

    def forward(self, waves: Tensor) -> Tensor:
        return self.head(self._states(F.layer_norm(waves, waves.shape[1:])))

    def _states(self, waves: Tensor) -> Iterator[Tensor]:
        """Each layer's input, and then the last layer's output after the final norm."""
        encoder = self.backbone.encoder
        x = self.backbone.feature_projection(wav2vec2.frames(self.backbone.feature_extractor, waves))[0]
        x = x + encoder.pos_conv_embed(x)
        # The bias depends only on a key's distance from its query, so its matrix is a view of one row for each head.
        count, compute_bias = x.shape[1], encoder.layers[0].attention.compute_bias
        by_distance = torch.cat([compute_bias(1, count)[:, 0].flip(1), compute_bias(count, 1)[:, 1:, 0]], 1)
        bias = by_distance.contiguous().unfold(1, count, 1)
        for layer in encoder.layers:
            yield x
            x = x + _attend(layer.attention, layer.layer_norm(x), bias)
            x = x + layer.feed_forward(layer.final_layer_norm(x))
        yield encoder.layer_norm(x)


def _our_name(name: str) -> str:
    if not name.startswith(_BACKBONE):
        return f"head.{name}"
    return f"backbone.{wav2vec2.transformers_name(name.removeprefix(_BACKBONE))}"


def load(path: Path) -> WavLMEcapa:
    try:
        stored = weights.read(path)["model"]
        inner, width = stored[f"{_BACKBONE}encoder.layers.0.fc1.weight"].shape
        config = WavLMConfig(
            hidden_size=width,
            intermediate_size=inner,
            num_hidden_layers=len(stored["feature_weight"]) - 1,
            num_attention_heads=stored[f"{_BACKBONE}encoder.layers.0.self_attn.grep_a"].shape[1],
            conv_dim=[stored[f"{_BACKBONE}post_extract_proj.weight"].shape[1]] * 7,
            feat_extract_norm="layer",
            do_stable_layer_norm=True,
        )
    except KeyError as error:
        raise InputError(f"{path} is not the fine-tuned WavLM speaker model: it lacks {error}") from error
    found = {_our_name(name): value for name, value in stored.items() if name != _TRAINING_ONLY}
    return weights.assemble(lambda: WavLMEcapa(config), found, path)
