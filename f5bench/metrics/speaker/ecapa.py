"""The network of `ecapa_nano`: speechbrain's ECAPA-TDNN at a small size, on two views of the spectrum."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from f5bench.core import weights
from f5bench.metrics.runner import RATE_HZ
from f5bench.metrics.speaker.speechbrain_parts import ECAPA_TDNN

BANDS = 80
EMBEDDING = 192
KEPT = 128  # principal directions of the embedding
_FFT = 512
_HOP = 320


def mel_filters(speed: float = 1.0) -> Tensor:
    """Mel filters (bins, bands) that imitate playback at `speed`. Training uses them for speed perturbation."""
    return melscale_fbanks(_FFT // 2 + 1, 40.0, 7600.0, BANDS, round(RATE_HZ * speed) // 2 * 2)


def log_mel(waves: Tensor, filters: Tensor) -> Tensor:
    """(batch, samples) to (batch, frames, bands), whatever the clips' loudness."""
    waves = waves / (waves.square().mean(-1, keepdim=True).sqrt() + 1e-8)
    window = torch.hann_window(_FFT, device=waves.device)
    spectrum = torch.stft(waves, _FFT, _HOP, window=window, pad_mode="constant", return_complex=True)
    power = spectrum.real.square() + spectrum.imag.square()
    return (power.mT @ filters + 1e-2).log() / 4


class View(nn.Module):
    """One encoder. `centred` subtracts each band's mean, which removes the channel but also the average timbre."""

    def __init__(self, *, centred: bool) -> None:
        super().__init__()
        self.centred = centred
        self.encoder = ECAPA_TDNN(
            BANDS,
            lin_neurons=EMBEDDING,
            channels=[128, 128, 128, 128, 384],
            attention_channels=64,
            se_channels=64,
            res2net_scale=4,
            global_context=False,
        )
        # Fitted after training: with few training speakers, a few directions would dominate the cosine.
        self.whiten = nn.Linear(EMBEDDING, KEPT)

    def direction(self, mel: Tensor) -> Tensor:
        return F.normalize(self.encoder(mel - mel.mean(1, keepdim=True) if self.centred else mel)[:, 0], dim=-1)

    def forward(self, mel: Tensor) -> Tensor:
        return F.normalize(self.whiten(self.direction(mel)), dim=-1)


class EcapaNano(nn.Module):
    """The two views make different errors, so the mean of their cosines is better than either."""

    def __init__(self) -> None:
        super().__init__()
        self.views = nn.ModuleList([View(centred=False), View(centred=True)])
        self.filters = nn.Buffer(mel_filters(), persistent=False)

    def forward(self, waves: Tensor) -> Tensor:
        """(batch, samples) at 16 kHz to embeddings of (batch, 2 * KEPT)."""
        mel = log_mel(waves, self.filters)
        return torch.cat([view(mel) for view in self.views], -1)


def load(path: Path) -> EcapaNano:
    network = EcapaNano()
    weights.load(network, weights.read(path), path)
    return network.eval()
