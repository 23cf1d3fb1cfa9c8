"""Waveforms to the log-mel frames that a model reads and writes."""

import functools

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from f5bench.core import Audio, audio
from f5bench.model.arch import MelSpec

STANDARD_RMS = 0.1


@functools.cache
def filters(spec: MelSpec) -> Tensor:
    """The mel filterbank, as (frequency, band)."""
    norm, scale = ("slaney", "slaney") if spec.style == "bigvgan" else (None, "htk")
    with torch.inference_mode(False):
        return melscale_fbanks(spec.fft // 2 + 1, 0.0, spec.rate / 2, spec.bands, spec.rate, norm, scale)


def level_gain(clip: Audio, spec: MelSpec) -> float:
    """The factor that brings a prompt to the level that the model expects. Outputs are divided by it."""
    gain = STANDARD_RMS / max(audio.rms(clip), 1e-8)
    return gain if spec.lower_loud else max(gain, 1.0)


def log_mel(clip: Audio, spec: MelSpec, gain: float = 1.0) -> Tensor:
    """The normalised log-mel spectrogram of `clip` times `gain`, as (frame, band) in fp32 on the CPU."""
    wave = torch.from_numpy(audio.resample(Audio(clip.samples * gain, clip.rate), spec.rate).samples)
    frames = F.pad(wave[None], (spec.edge, spec.edge), mode="reflect")[0].unfold(0, spec.fft, spec.hop)
    spare = spec.fft - spec.window_size
    spectrum = torch.fft.rfft(frames * F.pad(torch.hann_window(spec.window_size), (spare // 2, spare - spare // 2)))
    magnitude = (spectrum.real.square() + spectrum.imag.square() + (1e-9 if spec.style == "bigvgan" else 0)).sqrt()
    return ((magnitude @ filters(spec)).clamp(min=spec.floor).log() - spec.centre) / spec.spread
