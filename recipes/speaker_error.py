"""Measure the equal error rate of `ecapa_nano` over all pairs of a LibriSpeech subset's clips.

python -m recipes.speaker_error f5bench/assets/ecapa_nano.safetensors DATA/LibriSpeech/test-clean
"""

from pathlib import Path

import soundfile
import torch
import typer

from f5bench.metrics.speaker.ecapa import EcapaNano, load
from recipes.librispeech import speaker_of


@torch.no_grad()
def equal_error_rate(model: EcapaNano, clips: list[Path]) -> float:
    vectors = torch.cat([model(torch.from_numpy(soundfile.read(clip, dtype="float32")[0])[None]) for clip in clips])
    vectors = torch.nn.functional.normalize(vectors, dim=-1)
    speakers = torch.tensor([int(speaker_of(clip)) for clip in clips])
    first, second = torch.triu_indices(len(clips), len(clips), 1)
    same = (speakers[first] == speakers[second])[(vectors @ vectors.T)[first, second].argsort()]
    missed = same.cumsum(0) / same.sum()
    accepted = 1 - (~same).cumsum(0) / (~same).sum()
    return float(torch.maximum(missed, accepted).min())


def main(weights: Path, subset: Path) -> None:
    model = load(weights)
    clips = sorted(subset.glob("*/*/*.flac"))
    print(f"{equal_error_rate(model, clips):.2%} over all pairs of {len(clips)} clips")


if __name__ == "__main__":
    typer.run(main)
