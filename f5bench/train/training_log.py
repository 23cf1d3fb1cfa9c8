"""What a training run tells of itself: its log, the clips it left out, and audio samples."""

import logging
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from numpy.typing import NDArray

from f5bench.core import Audio, Json, Sampling, audio, store
from f5bench.model.backbone import Backbone
from f5bench.model.synthesiser import Synthesiser
from f5bench.model.text import Vocabulary
from f5bench.model.vocoders import GriffinLim
from f5bench.train import ownership
from f5bench.train.manifest import Clip, Manifest

log = logging.getLogger(__name__)


def check_free(folder: Path) -> None:
    """Refuse a folder in which a new run would write over a user's file."""
    for name in ("log.jsonl", "left_out.jsonl"):
        ownership.check_record(folder / name, "key")
    samples = folder / "samples"
    taken = [samples] if samples.is_file() else sorted(samples.glob("update_*.wav"))
    if taken and not (folder / "log.jsonl").exists():
        raise ownership.refusal(taken[0])


class TrainingLog:
    def __init__(self, folder: Path, accelerator: Accelerator) -> None:
        self.folder, self.accelerator = folder, accelerator
        self._log = store.Records(folder / "log.jsonl")
        self._left_out = store.Records(folder / "left_out.jsonl")

    def record(self, update: int, values: Json) -> None:
        self._log.add([(str(update), values)])
        self.accelerator.log({name: value for name, value in values.items() if value is not None}, update)

    def leave_out(self, manifest: Manifest, rows: NDArray[np.int64] | list[int], reason: str) -> None:
        if new := [int(row) for row in rows if str(row) not in self._left_out]:
            self._left_out.add((str(row), {"audio": manifest[row].audio, "reason": reason}) for row in new)
            log.warning("%d clips are left out (%s); %s lists them", len(new), reason, self._left_out.path)

    def sample(self, update: int, network: Backbone, vocabulary: Vocabulary, entry: Clip, nfe: int) -> None:
        """`entry` says its own text again, through Griffin-Lim so that nothing is downloaded."""
        device = self.accelerator.device
        model = Synthesiser(network, vocabulary, device)
        prompt = model.prompt(audio.read(Path(entry.audio), entry.start, entry.seconds), entry.text)
        item = model.utterance(prompt, entry.text)
        frames = model.generate([item], [model.noise(item, 0, "sample")], Sampling(nfe=nfe))[0]
        clip = GriffinLim(network.arch.mel, device)(frames, prompt.gain)
        store.write(
            self.folder / "samples" / f"update_{update:08}.wav",
            audio.encode_wav(Audio(np.nan_to_num(clip.samples), clip.rate)),
        )
