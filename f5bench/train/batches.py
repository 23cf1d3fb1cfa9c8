"""Groups clips into batches, and reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from f5bench.core import Audio, InputError, audio
from f5bench.core.settings.training import Training
from f5bench.model import mel
from f5bench.model.arch import Architecture
from f5bench.model.backbone import Conditioning
from f5bench.model.text import Vocabulary
from f5bench.train.manifest import SECONDS_LIMITS, Clip, Manifest

MAX_CLIPS = 64  # in a batch by frames


class BatchSampler:
    """Batches clips of similar length. Batch n depends only on the seed and n, so a run can resume anywhere."""

    def __init__(
        self, rows: NDArray[np.int64], frames: NDArray[np.int32], budget: int, samples: int | None, seed: int
    ) -> None:
        """`frames` has the length of each of `rows`. A batch holds `samples` clips, or else `budget` padded frames."""
        self._rows, self._frames, self._seed = rows, frames, seed
        descending = np.sort(frames)[::-1]
        starts = [0]
        while starts[-1] < len(rows):
            starts.append(starts[-1] + (samples or min(max(budget // int(descending[starts[-1]]), 1), MAX_CLIPS)))
        self._starts = np.array(starts)

    def __len__(self) -> int:
        """Batches in an epoch."""
        return len(self._starts) - 1

    def batches(self, first: int = 0, stride: int = 1) -> Iterator[list[int]]:
        """Yield the manifest rows of the batches `first`, `first + stride` and so on, without end."""
        shuffled_for = None
        for number in count(first, stride):
            epoch, place = divmod(number, len(self))
            if epoch != shuffled_for:
                random = np.random.default_rng([self._seed, epoch])
                mixed = random.permutation(len(self._rows))  # shuffles clips of equal length between batches
                rows = self._rows[mixed[np.argsort(-self._frames[mixed], kind="stable")]]
                order, shuffled_for = random.permutation(len(self)), epoch
            yield rows[self._starts[order[place]] : self._starts[order[place] + 1]].tolist()


@dataclass(frozen=True)
class Split:
    sampler: BatchSampler
    validation: list[list[int]]  # batches of rows that are never trained on
    left_out: dict[str, NDArray[np.int64]]  # rows, by reason


def split(manifest: Manifest, arch: Architecture, settings: Training) -> Split:
    seconds = manifest.seconds()
    frames = (seconds * arch.mel.frames_per_second).astype(np.int32) + 1
    outside = (seconds < SECONDS_LIMITS[0]) | (seconds > SECONDS_LIMITS[1])
    too_long = ~outside & (frames > settings.batch_frames) & (settings.batch_samples is None)
    left_out = {
        "not from {} to {} s long".format(*SECONDS_LIMITS): np.flatnonzero(outside),
        f"longer than a batch of {settings.batch_frames} frames": np.flatnonzero(too_long),
    }
    rows = np.flatnonzero(~outside & ~too_long)
    if not len(rows):
        reasons = " or ".join(reason for reason, found in left_out.items() if len(found))
        raise InputError(f"{manifest.path} has no clip to train on: each is {reasons}")
    held_out = np.random.default_rng(0).choice(
        len(rows), min(settings.validation_clips, len(rows) // 20), replace=False
    )
    sampler, validation = (
        BatchSampler(part, frames[part], settings.batch_frames, settings.batch_samples, settings.seed)
        for part in (np.delete(rows, held_out), rows[held_out])
    )
    return Split(sampler, list(islice(validation.batches(), len(validation))), left_out)


@dataclass(frozen=True)
class Batch:
    clips: Conditioning
    unreadable: dict[int, str]  # rows that were left out, with the reason
    weight: float  # 0 if no clip was readable; `clips` is then a placeholder, as every process must take every step


class ClipDataset(Dataset[Batch]):
    """From manifest rows to a padded batch."""

    def __init__(self, manifest: Manifest, arch: Architecture, vocabulary: Vocabulary) -> None:
        self.manifest, self.arch, self.vocabulary = manifest, arch, vocabulary

    def audio(self, entry: Clip) -> Audio:
        try:
            clip = audio.read(Path(entry.audio), entry.start, entry.seconds)
        except OSError as error:
            raise InputError(f"{entry.audio} cannot be read: {error.strerror}") from error
        if clip.seconds * self.arch.mel.rate <= self.arch.mel.fft:
            raise InputError(f"{entry.audio} holds only {clip.seconds:.2f} s of the listed {entry.seconds:.2f}")
        return clip

    def __getitem__(self, rows: Sequence[int]) -> Batch:
        spec = self.arch.mel
        mels, ids, unreadable = [], [], {}
        for row in rows:
            entry = self.manifest[row]
            try:
                clip = self.audio(entry)
            except InputError as error:
                unreadable[row] = str(error)
                continue
            # The published models were trained on clips at their own level.
            mels.append(mel.log_mel(clip, spec, mel.level_gain(clip, spec) if spec.lower_loud else 1.0))
            ids.append(torch.tensor(self.vocabulary.encode(entry.text, self.arch.tokeniser)))
        if not mels:
            return Batch(
                Conditioning.collate([torch.zeros(2, spec.bands)], [torch.ones(1, dtype=torch.long)]), unreadable, 0.0
            )
        return Batch(Conditioning.collate(mels, ids), unreadable, 1.0)
