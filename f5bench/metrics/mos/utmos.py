"""UTMOS22's strong learner, from `utmos22_strong_step7459_v1.pt`. Its attributes are named as the file names them."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Wav2Vec2Config, Wav2Vec2Model

from f5bench.core import InputError, weights
from f5bench.metrics import wav2vec2

_BACKBONE = "wav2vec2."
_EMBEDDING = 128  # width of the domain embedding, and of the listener (judge) embedding


class Utmos(nn.Module):
    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        self.wav2vec2 = Wav2Vec2Model(config)
        self.domain_emb = nn.Parameter(torch.zeros(1, _EMBEDDING))
        self.judge_emb = nn.Parameter(torch.zeros(1, _EMBEDDING))
        self.blstm = nn.LSTM(config.hidden_size + 2 * _EMBEDDING, 512, batch_first=True, bidirectional=True)
        self.projection = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 1))

    def forward(self, waves: Tensor) -> Tensor:
        """(batch, samples) at 16 kHz, not normalised, to (batch, 1) on the scale from 1 to 5."""
        states = self.wav2vec2.encoder(self.wav2vec2.feature_projection(self._frames(waves))[0]).last_hidden_state
        listener = torch.cat([self.domain_emb, self.judge_emb], 1).expand(*states.shape[:2], -1)
        return 3 + 2 * self.projection(self.blstm(torch.cat([states, listener], 2))[0]).mean(1)

    def _frames(self, waves: Tensor) -> Tensor:
        """The first layer normalises each channel over the whole clip, so a first pass finds its mean and variance."""
        first, *rest = self.wav2vec2.feature_extractor.conv_layers
        norm, chunks = first.layer_norm, wav2vec2.chunks(waves, *first.conv.kernel_size, *first.conv.stride)
        outputs = (first.conv(chunk[:, None]) for chunk in chunks)
        moments = [(x.shape[2], *torch.var_mean(x, 2, correction=0, keepdim=True)) for x in outputs]
        total = sum(count for count, _, _ in moments)
        mean = sum(count * own_mean for count, _, own_mean in moments) / total
        variance = sum(count * (own + (own_mean - mean) ** 2) for count, own, own_mean in moments) / total
        scale = norm.weight[:, None] / (variance + norm.eps) ** 0.5

        def convolve(chunk: Tensor) -> Tensor:
            return nn.Sequential(*rest)(F.gelu((first.conv(chunk[:, None]) - mean) * scale + norm.bias[:, None]))

        return wav2vec2.frames(convolve, waves)


def _our_name(name: str) -> str:
    stem = name.removeprefix(_BACKBONE)
    return name if stem == name else _BACKBONE + wav2vec2.transformers_name(stem)


def load(path: Path) -> Utmos:
    stored = weights.read(path)
    if (first := stored.get(f"{_BACKBONE}encoder.layers.0.fc1.weight")) is None:
        raise InputError(f"{path} is not UTMOS22's strong learner: it holds no wav2vec 2.0 encoder")
    layers = sum(name.endswith(".fc1.weight") for name in stored)
    config = Wav2Vec2Config(intermediate_size=len(first), num_hidden_layers=layers)
    return weights.assemble(lambda: Utmos(config), {_our_name(name): value for name, value in stored.items()}, path)
