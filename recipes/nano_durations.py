"""Fit the aligner and duration predictor of the bundled models, and cut their training clips.

    python -m recipes.nano_durations DATA OUT

Starts from nothing: clips are aligned with the current model, which is then moved toward that alignment.
Writes `OUT/aligner.safetensors`, and `OUT/manifest.arrow`, in whose texts a comma marks each pause that was found.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
import typer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from f5bench.core import audio, store
from f5bench.model import checkpoint, mel
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.durations import PAUSE_ID, SPACE_ID, DurationPredictor
from f5bench.model.text import LETTERS, Vocabulary, letters
from f5bench.train import manifest
from recipes import librispeech

SPEC = ARCHITECTURES["f5_nano"].mel
PAUSE_SECONDS = 0.14  # a longer gap between words is a pause
SHORTEST_SECONDS = 2.2
UPDATES = (250, 200, 250)  # the flat start, then before and after pauses are marked
UNCUT_SECONDS = (4.5, 10.0)  # the length past which a clip is cut at a pause is drawn from this range


@dataclass
class Utterance:
    path: Path
    mel: Tensor
    ids: Tensor


def padded(batch: list[Utterance]) -> tuple[Tensor, Tensor, Tensor]:
    mels, ids = [item.mel for item in batch], [item.ids for item in batch]
    return pad_sequence(mels, True), torch.tensor([len(item) for item in mels]), pad_sequence(ids, True)


def fit(
    model: DurationPredictor, batches: list[list[Utterance]], updates: int, rate: float, *, flat_start: bool
) -> None:
    """A flat start gives each letter one sound whatever its neighbours, and holds the path near the diagonal."""
    model.encoder.blocks.requires_grad_(not flat_start)
    optimiser = torch.optim.AdamW(model.parameters(), rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min((n + 1) / 10, 1, 2 * (1 - n / updates)))
    for update in range(updates):
        loss, _ = model.loss(*padded(random.choice(batches)), diagonal=0.3 * 0.96**update * flat_start)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if update % 50 == 0:
            print(f"update {update}: loss {loss.item():.2f}", flush=True)


def mark_pauses(model: DurationPredictor, batches: list[list[Utterance]]) -> list[tuple[Utterance, Tensor]]:
    """Turn long spaces into pauses, and return each utterance with its tokens' seconds."""
    timed = []
    for batch in batches:
        for item, frames in zip(batch, model.align(*padded(batch)), strict=True):
            seconds = frames[: len(item.ids)] / SPEC.frames_per_second
            gaps = (item.ids == SPACE_ID) | (item.ids == PAUSE_ID)
            gaps[[0, -1]] = False
            item.ids[gaps] = torch.where(seconds[gaps] > PAUSE_SECONDS, PAUSE_ID, SPACE_ID)
            timed.append((item, seconds))
    return timed


def cut(item: Utterance, seconds: Tensor) -> Iterator[manifest.Clip]:
    middles = (seconds.cumsum(0) - seconds / 2).tolist()
    middles[0], middles[-1] = 0.0, audio.duration(item.path)
    pauses = (item.ids == PAUSE_ID).nonzero()[:, 0].tolist()
    spans = [(0, len(middles) - 1)]
    while spans:
        first, last = spans.pop()
        start, end = middles[first], middles[last]
        inner = [at for at in pauses if start + SHORTEST_SECONDS < middles[at] < end - SHORTEST_SECONDS]
        if inner and end - start > random.uniform(*UNCUT_SECONDS):
            at = random.choice(inner)
            spans += [(at, last), (first, at)]
        else:
            text = "".join(LETTERS[index - 1] for index in item.ids[first + 1 : last].tolist()).replace(",", ", ")
            yield manifest.Clip(str(item.path), end - start, text, librispeech.speaker_of(item.path), start)


def main(data: Path, out: Path) -> None:
    torch.manual_seed(0)
    random.seed(0)
    vocabulary, files = Vocabulary(LETTERS), librispeech.clips(data.resolve(), held_out=False)
    items = []
    for path, text in zip(files, librispeech.transcripts(files), strict=True):
        clip = audio.read(path)
        ids = torch.tensor(vocabulary.ids(letters(text)))
        items.append(Utterance(path, mel.log_mel(clip, SPEC, mel.level_gain(clip, SPEC)), ids))
    items.sort(key=lambda item: len(item.mel))
    batches = [items[at : at + 16] for at in range(0, len(items), 16)]
    network = checkpoint.build(ARCHITECTURES["f5_nano"], len(vocabulary))
    model = network.durations
    assert model is not None
    for name, weight in model.named_parameters():
        if name.startswith(("sound", "length")) or ".down." in name:
            torch.nn.init.zeros_(weight)
    with torch.no_grad():
        model.silence[0] = -0.15  # the first cepstrum is the level
        model.length.bias.fill_(1.0)
    fit(model, batches[: len(batches) // 2], UPDATES[0], 5e-3, flat_start=True)
    fit(model, batches, UPDATES[1], 3e-3, flat_start=False)
    mark_pauses(model, batches)
    fit(model, batches, UPDATES[2], 3e-3, flat_start=False)
    checkpoint.save(out / "aligner.safetensors", {"live": network}, vocabulary)
    clips = (clip for timed in mark_pauses(model, batches) for clip in cut(*timed))
    manifest.write(out / "manifest.arrow", clips, "letters")
    store.write(out / "vocab.txt", vocabulary.to_text())


if __name__ == "__main__":
    typer.run(main)
