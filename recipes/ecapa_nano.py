"""Train the bundled speaker judge.

    python -m recipes.ecapa_nano DATA f5bench/assets/ecapa_nano.safetensors

DATA holds `LibriSpeech/{dev-clean,train-clean-5}` and `an4/wav`.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import torch
import typer
from accelerate import Accelerator
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from f5bench.cli import keep_freed_memory
from f5bench.metrics.runner import RATE_HZ
from f5bench.metrics.speaker.ecapa import BANDS, EMBEDDING, KEPT, EcapaNano, View, log_mel, mel_filters
from f5bench.train.muon import Muon
from recipes import librispeech
from recipes.speaker_error import equal_error_rate

SPEEDS = (0.84, 0.92, 1.0, 1.09, 1.18)  # each speed of a speaker is a class of its own
UPDATES = (3000, 2000)  # for each view
BATCH = 64
WHITENING_BATCHES = 110
SCALE, MARGIN = 30.0, 0.2


class Voices:
    """Random augmented crops of the training speakers."""

    def __init__(self, root: Path) -> None:
        files = defaultdict(list)
        for clip in librispeech.clips(root, held_out=False):
            files[librispeech.speaker_of(clip)].append(clip)
        for clip in sorted((root / "an4/wav").glob("*/*/*.wav")):
            files[clip.parent.name].append(clip)
        self.speech = [
            torch.from_numpy(np.concatenate([soundfile.read(clip, dtype="int16")[0] for clip in group]))
            for group in files.values()
        ]
        self.weights = torch.tensor([len(speech) ** 0.4 for speech in self.speech])
        self.filters = torch.stack([mel_filters(speed) for speed in SPEEDS])
        self.classes = len(self.speech) * len(SPEEDS)

    def batch(self, seconds: float) -> tuple[Tensor, Tensor]:
        samples = int(seconds * RATE_HZ)
        speakers, speeds = torch.multinomial(self.weights, BATCH, True), torch.randint(len(SPEEDS), (BATCH,))
        windows = [self.speech[speaker].unfold(0, samples, 1) for speaker in speakers]
        waves = torch.stack([window[int(torch.randint(len(window), ()))] for window in windows]).float()
        noise_level = 10 ** -torch.empty(BATCH, 1).uniform_(0.8, 3.0) * waves.std(-1, keepdim=True)
        mel = log_mel(waves + noise_level * torch.randn(samples), self.filters[speeds])
        # Another microphone or room adds a smooth curve to the log spectrum.
        order, band = torch.arange(1, 9)[:, None], torch.arange(BANDS)
        mel = mel + 0.3 * torch.randn(BATCH, 1, 8) @ (torch.cos(torch.pi * order * band / BANDS) / order)
        masked = (band - torch.randint(BANDS, (BATCH, 1, 1))).abs() < torch.randint(5, (BATCH, 1, 1))
        return torch.where(masked, mel.mean((1, 2), keepdim=True), mel), speakers * len(SPEEDS) + speeds


@torch.no_grad()
def fit_whitening(view: View, voices: Voices, device: torch.device) -> None:
    vectors = torch.cat([view.direction(voices.batch(4.0)[0].to(device)) for _ in range(WHITENING_BATCHES)])
    spread, axes = torch.linalg.eigh(vectors.T.cov())
    view.whiten.weight.copy_((axes / spread.sqrt())[:, -KEPT:].T)
    view.whiten.bias.copy_(-view.whiten.weight @ vectors.mean(0))


def fit(view: View, voices: Voices, updates: int) -> None:
    """Additive-margin softmax over the training voices."""
    accelerator = Accelerator()
    view.to(accelerator.device).train()
    centres = nn.Parameter(torch.randn(voices.classes, EMBEDDING, device=accelerator.device) * 0.05)
    matrices = [p for p in view.encoder.parameters() if p.ndim > 1]
    vectors = [p for p in view.encoder.parameters() if p.ndim == 1]
    optimiser = Muon(matrices, [*vectors, centres], 3e-3, decay=0.2)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min((n + 1) / 50, 1, 1.5 * (1 - n / updates)))
    for update in range(updates):
        mel, labels = (part.to(accelerator.device) for part in voices.batch(2.0))
        cosines = view.direction(mel) @ F.normalize(centres, dim=-1).T
        margin = MARGIN * min(1.0, 5 * update / updates)
        loss = F.cross_entropy(SCALE * (cosines - margin * F.one_hot(labels, voices.classes)), labels)
        accelerator.backward(loss)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if update % 100 == 0:
            print(f"update {update}: loss {loss.item():.3f}", flush=True)
    fit_whitening(view.eval(), voices, accelerator.device)


def save(model: EcapaNano, out: Path) -> None:
    weights = {
        name: (value.half() if value.ndim > 2 else value).contiguous() for name, value in model.state_dict().items()
    }
    save_file(weights, out, metadata={"format": "1"})


def main(data: Path, out: Path) -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    voices, model = Voices(data), EcapaNano()
    for view, updates in zip(model.views, UPDATES, strict=True):
        assert isinstance(view, View)
        fit(view, voices, updates)
    save(model.cpu().eval(), out)
    print(f"equal error rate, held-out speakers: {equal_error_rate(model, librispeech.clips(data, held_out=True)):.2%}")


if __name__ == "__main__":
    typer.run(main)
