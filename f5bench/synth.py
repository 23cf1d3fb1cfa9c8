"""A run: one system at one setting, and the clips that it has made so far."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from tqdm import tqdm

from f5bench import audio, store, workers
from f5bench.core import Audio, Case, InputError, Json, Sampling, System, TestSet
from f5bench.systems.flow import FlowSystem
from f5bench.systems.recordings import Folder, Recordings


@runtime_checkable
class Planned(Protocol):
    """A system may check all the cases before any work, and choose its batches. Otherwise it gets one at a time."""

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]: ...


class Run:
    def __init__(self, system: System, sampling: Sampling | None, testset: TestSet, parent: Path) -> None:
        self.system, self.sampling, self.testset = system, sampling, testset
        self.description = {"identity": system.identity, "sampling": asdict(sampling) if sampling else None}
        self.folder = parent / store.fingerprint(self.description)
        self.made = 0  # clips that this command had to make
        self._records = store.Records(self.folder / "clips.jsonl")
        self._intact: dict[str, Json] = {}

    @property
    def writes_audio(self) -> bool:
        return not isinstance(self.system, Recordings)

    def __str__(self) -> str:
        return self.system.name + (f" nfe {self.sampling.nfe} sway {self.sampling.sway:g}" if self.sampling else "")

    def _key(self, case: Case) -> str:
        recording = store.digest(case.recording) if case.recording and not self.system.has_sampler else None
        return store.fingerprint(case.id, case.text, case.prompt_text, self.testset.prompts[case.prompt], recording)

    def _clip(self, case: Case) -> Json | None:
        for record in self._records.every(self._key(case)):
            path = self.folder / record["file"]
            if isinstance(self.system, Folder) and not self.system.holds(case, path):
                continue
            if path.is_file() and store.digest(path) == record["digest"]:
                return record | {"file": path}
        return None

    def clips(self) -> dict[str, Json]:
        """By case id, the records whose files are still the ones that were recorded."""
        unchecked = [case for case in self.testset.cases if case.id not in self._intact]
        found = zip(unchecked, store.over_files(self._clip, unchecked), strict=True)
        self._intact |= {case.id: clip for case, clip in found if clip}
        return {case.id: self._intact[case.id] for case in self.testset.cases if case.id in self._intact}

    @cached_property
    def _batches(self) -> list[Sequence[Case]]:
        if isinstance(self.system, Planned):
            return self.system.plan(self.testset.cases, self.sampling or Sampling())
        return [[case] for case in self.testset.cases]

    def lacking(self) -> list[Sequence[Case]]:
        """Batches are made whole, so a resumed run equals an unbroken one."""
        clips = self.clips()
        if self.writes_audio and len(clips) == len(self.testset.cases):
            return []
        return [batch for batch in self._batches if not all(case.id in clips for case in batch)]

    def complete(self) -> None:
        """Make the clips that are lacking, together with any other workers."""
        self._records = store.Records(self.folder / "clips.jsonl")  # a system of the same weights may have made them
        if workers.is_first():
            store.clear_partial(self.folder)
            grid = {"grid": self.sampling.grid} if self.sampling else {}
            store.write_json(self.folder / "run.json", {"system": self.system.name, **self.description, **grid})
        batches = workers.share(self.lacking())
        if batches and isinstance(self.system, FlowSystem):
            self.system.get_ready(self.testset.cases, self.sampling or Sampling())
        quiet = None if workers.is_first() else True
        with tqdm(desc=str(self), total=sum(map(len, batches)), unit="clip", disable=quiet) as bar:
            for batch in batches:
                self._records.add(zip(map(self._key, batch), self._speak(batch), strict=True))
                self.made += len(batch)
                bar.update(len(batch))
        workers.wait()
        self._records, self._intact = store.Records(self.folder / "clips.jsonl"), {}

    def _speak(self, batch: Sequence[Case]) -> list[Json]:
        started = time.perf_counter()
        outputs = self.system.speak(batch, self.sampling or Sampling())
        elapsed = time.perf_counter() - started
        if len(outputs) != len(batch):
            raise InputError(f"{self.system.name} gave {len(outputs)} clips for {len(batch)} cases")
        records = [self._keep(case, output) for case, output in zip(batch, outputs, strict=True)]
        if self.system.has_sampler and all(isinstance(output, Audio) for output in outputs):
            machine = self.system.machine if isinstance(self.system, FlowSystem) else None
            return [record | {"elapsed": elapsed / len(batch), "hardware": machine} for record in records]
        return records

    def _keep(self, case: Case, output: Audio | Path) -> Json:
        if isinstance(output, Audio):
            samples = output.samples
            if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
                raise InputError(f"{self.system.name}, {case.id}: a clip must be one channel of finite floats")
            clip, file = output, f"{case.id}.wav"
            store.write(self.folder / file, audio.encode_wav(clip))
        else:
            clip, file = audio.read(output), str(output.resolve())
        return {
            "id": case.id,
            "file": file,
            "digest": store.digest(self.folder / file),
            "seconds": clip.seconds,
            "rate": clip.rate,
            "silent": audio.is_silent(clip),
        }
