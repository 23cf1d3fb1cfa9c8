"""From mel frames back to a waveform."""

import io
import json
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.functional import griffinlim

from f5bench.core import Audio, devices, store, weights
from f5bench.model import mel
from f5bench.model.arch import MelSpec

_MIN_FRAMES = 4  # a shorter mel is padded by repeating its last frame


class Vocoder:
    def __init__(self, spec: MelSpec, device: torch.device) -> None:
        self.spec, self.device = spec, device

    @torch.inference_mode()
    def __call__(self, frames: Tensor, gain: float = 1.0) -> Audio:
        """Decode one (frame, band) mel, and divide it by `gain`. It takes no batch, as vocoders cannot mask."""
        log_mel = (frames.to(self.device) * self.spec.spread + self.spec.centre).T[None]
        log_mel = F.pad(log_mel, (0, max(_MIN_FRAMES - len(frames), 0)), mode="replicate")
        with devices.true_fp32():
            return Audio((self._decode(log_mel)[0] / gain).cpu().numpy(), self.spec.rate)

    def _decode(self, log_mel: Tensor) -> Tensor:
        raise NotImplementedError


class GriffinLim(Vocoder):
    """Needs no weights, and sounds metallic."""

    ITERATIONS = 32
    REFINEMENTS = 16
    OVERLAP = 4  # windows that cover each sample; with fewer, the phase estimate is poor

    def _decode(self, log_mel: Tensor) -> Tensor:
        spec, filters = self.spec, mel.filters(self.spec).to(self.device)
        hop, samples = spec.window_size // self.OVERLAP, (log_mel.shape[-1] - 1) * spec.hop
        target = F.interpolate(log_mel.clamp(max=20), samples // hop + 1, mode="linear", align_corners=True).exp()
        magnitude = filters @ (target / filters.sum(0)[:, None].clamp(min=1e-6))  # a narrow band may be empty
        for _ in range(self.REFINEMENTS):  # multiplicative updates toward the spectrum that has this mel
            magnitude *= filters @ (target / (filters.T @ magnitude + 1e-12)) / (filters.sum(1, keepdim=True) + 1e-12)
        window = torch.hann_window(spec.window_size, device=self.device)
        return griffinlim(magnitude, window, spec.fft, hop, len(window), 1.0, self.ITERATIONS, 0.99, samples, False)


class Vocos(Vocoder):
    def __init__(self, spec: MelSpec, device: torch.device, path: Path) -> None:
        import vocos

        super().__init__(spec, device)
        self.network = vocos.Vocos.from_hparams(str(path.with_name("config.yaml")))
        weights.load(self.network, weights.read(path), path)
        self.network.to(device).eval()

    def _decode(self, log_mel: Tensor) -> Tensor:
        return self.network.decode(log_mel)


class BigVGAN(Vocoder):
    def __init__(self, spec: MelSpec, device: torch.device, path: Path) -> None:
        import bigvgan

        super().__init__(spec, device)
        stored = weights.read(path).get("generator", {})
        normed = "conv_pre.weight_g" in stored
        # The library warns about its own weight norm, and prints to stdout, where --json writes.
        with warnings.catch_warnings(action="ignore", category=FutureWarning), redirect_stdout(io.StringIO()):
            self.network = bigvgan.BigVGAN(bigvgan.AttrDict(json.loads(store.read_text(path.with_name("config.json")))))
            if normed:
                weights.load(self.network, stored, path)
            self.network.remove_weight_norm()
        if not normed:
            weights.load(self.network, stored, path)
        self.network.to(device).eval()

    def _decode(self, log_mel: Tensor) -> Tensor:
        return self.network(log_mel)[:, 0]


VOCODERS = {"vocos": Vocos, "bigvgan": BigVGAN}  # each is built from a weight file, with its configuration beside it
