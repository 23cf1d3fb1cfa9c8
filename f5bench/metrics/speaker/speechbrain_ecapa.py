"""speechbrain's VoxCeleb ECAPA-TDNN, from `embedding_model.ckpt` alone: its `hyperparams.yaml` would run code."""

from pathlib import Path

from torch import Tensor, nn

from f5bench.core import InputError, weights
from f5bench.metrics.speaker.speechbrain_parts import ECAPA_TDNN, Fbank

_BANDS = 80


class SpeechbrainEcapa(nn.Module):
    max_seconds = 300  # its pooling holds many copies of every frame

    def __init__(self, width: int) -> None:
        super().__init__()
        self.features = Fbank(n_mels=_BANDS)
        self.encoder = ECAPA_TDNN(_BANDS, lin_neurons=192, channels=[width] * 4 + [3 * width], attention_channels=128)

    def forward(self, waves: Tensor) -> Tensor:
        mel = self.features(waves)
        return self.encoder(mel - mel.mean(1, keepdim=True))[:, 0]


def load(path: Path) -> SpeechbrainEcapa:
    stored = weights.read(path)
    if (first := stored.get("blocks.0.conv.conv.weight")) is None:
        raise InputError(f"{path} is not speechbrain's ECAPA-TDNN")
    network = SpeechbrainEcapa(len(first))
    weights.load(network.encoder, stored, path)
    return network
