"""The papers' speaker judge: a fine-tuned WavLM under an ECAPA-TDNN head, from `wavlm_large_finetune.pth`.

The head's attributes are named as the file names them.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import WavLMConfig, WavLMModel

from f5bench import weights
from f5bench.core import InputError
from f5bench.metrics import fairseq_names

_BACKBONE = "feature_extract.model."
_TRAINING_ONLY = "loss_calculator.projection.weight"
_RES2_GROUPS = 8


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

    def forward(self, states: Tensor) -> Tensor:
        """(state, batch, frame, feature) to (batch, embedding)."""
        x = self.layer1(F.instance_norm(torch.einsum("s,sbtf->bft", self.feature_weight.softmax(0), states) + 1e-6))
        outputs = [x := block(x) for block in (self.layer2, self.layer3, self.layer4)]
        x = self.conv(torch.cat(outputs, 1)).relu()
        attention = self.pooling["linear2"](self.pooling["linear1"](x).tanh()).softmax(2)
        mean = (attention * x).sum(2)
        deviation = ((attention * x.square()).sum(2) - mean.square()).clamp(min=1e-9).sqrt()
        return self.linear(self.bn(torch.cat([mean, deviation], 1)))


class WavLMEcapa(nn.Module):
    def __init__(self, config: WavLMConfig) -> None:
        super().__init__()
        self.backbone = WavLMModel(config)
        self.head = Head(config.num_hidden_layers + 1, config.hidden_size)

    def forward(self, waves: Tensor) -> Tensor:
        """The head mixes each layer's input, and the last layer's output after the final norm."""
        result = self.backbone(F.layer_norm(waves, waves.shape[1:]), output_hidden_states=True)
        return self.head(torch.stack([*result.hidden_states[:-1], result.last_hidden_state]))


def _our_name(name: str) -> str:
    if not name.startswith(_BACKBONE):
        return f"head.{name}"
    return f"backbone.{fairseq_names.renamed(name.removeprefix(_BACKBONE))}"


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
