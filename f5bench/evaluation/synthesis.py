"""A run: one system at one setting on some cases, and the clips that it has made so far."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from f5bench.core import Audio, Case, InputError, Sampling, TestSet, audio, refuse, store, workers
from f5bench.evaluation import keys
from f5bench.evaluation.clips import Clip, is_copy_of_prompt
from f5bench.systems.base import BaseSystem, Output, Timed

COPY_OF_PROMPT = "its clip is a copy of the prompt"
_CLOCK_TICK = 0.02  # seconds by which a file's time may lag the clock


class Run:
    """Runs of one system and setting share a folder, so the clips of any subset of cases serve every other.

    With `allow_missing`, a case that cannot be said is a counted failure. Otherwise it is an error.
    """

    def __init__(
        self,
        system: BaseSystem,
        sampling: Sampling | None,
        testset: TestSet,
        parent: Path,
        *,
        allow_missing: bool = False,
    ) -> None:
        self.system, self.sampling, self.testset, self.allow_missing = system, sampling, testset, allow_missing
        self.folder = parent / store.fingerprint(keys.run_description(system, sampling))
        self.made = 0  # clips that this command had to make
        self.reload()

    def __str__(self) -> str:
        return self.system.name + (f" nfe {self.sampling.nfe} sway {self.sampling.sway:g}" if self.sampling else "")

    def reload(self) -> None:
        """See what other workers, or another system with the same weights, have stored."""
        self.records = store.Records(self.folder / "clips.jsonl")
        self._failures = store.Records(self.folder / "failures.jsonl")
        for name in ("clips", "pending"):
            vars(self).pop(name, None)

    @property
    def setting(self) -> Sampling:
        """What the system is given. One that has no sampler ignores it."""
        return self.sampling or Sampling()

    @cached_property
    def keys(self) -> dict[str, str]:
        return {case.id: keys.clip(self.system, case, self.testset) for case in self.testset.cases}

    @cached_property
    def clips(self) -> dict[str, Clip]:
        """By case id, the clips whose files are still the ones that were recorded."""
        self.keys  # noqa: B018 (so that the threads do not each work it out)
        return {clip.id: clip for clip in store.over_files(self._stored_clip, self.testset.cases) if clip}

    def _stored_clip(self, case: Case) -> Clip | None:
        for record in self.records.every(self.keys[case.id]):
            clip = Clip(**record | {"file": self.folder / record["file"]})
            if (
                self.system.still_has(case, clip.file)
                and clip.file.is_file()
                and store.digest(clip.file) == clip.digest
            ):
                return clip
        return None

    @cached_property
    def _problems(self) -> dict[str, str]:
        return self.system.problems([case for case in self.testset.cases if case.id not in self.clips], self.setting)

    @property
    def sayable(self) -> list[Case]:
        return [case for case in self.testset.cases if case.id not in self._problems]

    @cached_property
    def pending(self) -> list[Sequence[Case]]:
        """The batches that are left to say. A case that cannot be said is refused here, before any work."""
        self.check(self._problems)
        lacking = [case for case in self.sayable if case.id not in self.clips]
        # Rounding depends on the batch. So a damaged clip is made again in its whole batch, to get the same audio.
        damaged = {case for case in lacking if self.system.has_sampler and self.keys[case.id] in self.records}
        whole = [b for b in self.system.plan(self.sayable, self.setting) if damaged & set(b)] if damaged else []
        covered = {case for batch in whole for case in batch}
        rest = [case for case in lacking if case not in covered]
        return whole + (self.system.plan(rest, self.setting) if rest else [])

    def failures(self) -> dict[str, str]:
        """By case id, why each case that has no clip has none."""
        recorded = {name: self._failures[key]["reason"] for name, key in self.keys.items() if key in self._failures}
        reasons = recorded | self._problems
        never_tried = "it has no intact clip; run `f5bench synth` with the same options"
        return {name: reasons.get(name, never_tried) for name in self.keys if name not in self.clips}

    def check(self, failures: dict[str, str]) -> None:
        """Refuse `failures`, unless they may be counted. A copy of the prompt is always counted."""
        fatal, total = {name: why for name, why in failures.items() if why != COPY_OF_PROMPT}, len(self.testset.cases)
        if len(fatal) == total or not self.allow_missing:
            remedy = " (--allow-missing counts them as failures)" * (len(fatal) < total)
            summary = f"{self} has no audio for {len(fatal)} of the {total} cases{remedy}"
            refuse(summary, [f"{name}: {why}" for name, why in fatal.items()])

    def get_ready(self, batches: Sequence[Sequence[Case]]) -> None:
        """An engine warms up on the cases that are left. Once it has made clips, their failure is not its own."""
        left = [case for batch in self.pending for case in batch] if self.system.fails_singly else []
        try:
            self.system.get_ready(left or self.sayable, self.setting, batches)
        except InputError:
            if not (left and self.clips):
                raise

    def complete(self) -> None:
        """Make the clips that are lacking, together with any other workers."""
        self.reload()
        batches = workers.share(self.pending, self.folder.name)
        if workers.is_first():
            store.clear_partial(self.folder)
            description = keys.run_description(self.system, self.sampling)
            grid = {"grid": self.sampling.grid} if self.sampling else {}
            store.write_json(self.folder / "run.json", {"system": self.system.name, **description, **grid})
        workers.wait()
        if batches:
            self.get_ready(batches)
            self._speak(batches)
        workers.wait()
        self.reload()
        if not self.system.fails_singly:
            self.check(self.failures())

    def _speak(self, batches: Sequence[Sequence[Case]]) -> None:
        """A thread stores each batch while the next one is made."""
        taken = {record["file"].casefold(): key for key, record in self.records.items()}
        machine, quiet = self.system.machine, None if workers.is_first() else True
        bar = tqdm(desc=str(self), total=sum(map(len, batches)), unit="clip", disable=quiet)
        storing: deque[Future[None]] = deque()
        with bar, ThreadPoolExecutor(1) as writer:
            started, spoken = time.perf_counter(), self.system.speak_batches(batches, self.setting)
            for batch, outputs in zip(batches, spoken, strict=True):
                elapsed = self._time_of_each(outputs, time.perf_counter() - started)
                # An engine may write its next clip to the same path, so a file is read before it goes on.
                storing.append(writer.submit(self._store, batch, outputs, taken, elapsed, machine))
                while len(storing) > all(isinstance(output, Audio) for output in outputs):
                    storing.popleft().result()
                bar.update(len(batch))
                started = time.perf_counter()
            for future in storing:
                future.result()

    def _time_of_each(self, outputs: Sequence[Output], seconds: float) -> float | None:
        """None for a reference, and for files that already existed, since finding a file is not synthesis."""
        since = time.time() - seconds - _CLOCK_TICK
        existed = any(isinstance(out, Path) and out.is_file() and out.stat().st_mtime < since for out in outputs)
        is_timed = self.system.makes_audio and self.system.facts.reference is None
        return seconds / len(outputs) if is_timed and not existed else None

    def _store(
        self,
        batch: Sequence[Case],
        outputs: Sequence[Output],
        taken: dict[str, str],
        elapsed: float | None,
        machine: str | None,
    ) -> None:
        def keep(pair: tuple[Case, Output]) -> Clip | str:
            case, output = pair
            try:
                if isinstance(output, Timed):
                    clip = self._keep(case, output.clip, taken)
                    return replace(clip, elapsed=output.seconds, first_audio=output.first_audio)
                return replace(self._keep(case, output, taken), elapsed=elapsed)
            except InputError as error:
                return str(error)

        new = [pair for pair in zip(batch, outputs, strict=True) if pair[0].id not in self.clips]
        kept = {case.id: outcome for (case, _), outcome in zip(new, store.over_files(keep, new), strict=True)}
        clips = [replace(clip, hardware=machine) for clip in kept.values() if isinstance(clip, Clip)]
        self.records.add((self.keys[clip.id], asdict(clip) | {"file": str(clip.file)}) for clip in clips)
        self.made += len(clips)
        if failures := {name: why for name, why in kept.items() if isinstance(why, str)}:
            self._failures.add((self.keys[name], {"id": name, "reason": why}) for name, why in failures.items())
            if self.system.makes_audio and not self.system.fails_singly:  # otherwise one error names them all later
                self.check(failures)

    def _keep(self, case: Case, output: Audio | Path | InputError, taken: dict[str, str]) -> Clip:
        """The record's path is relative to the run's folder, or absolute for audio that stays where it is."""
        if isinstance(output, InputError):
            raise output
        sound = output if isinstance(output, Audio) else audio.read(output)
        if self.system.facts.reference is None and is_copy_of_prompt(sound, case):
            raise InputError(COPY_OF_PROMPT)
        if isinstance(output, Path) and not self.system.makes_audio:
            file = output.resolve()
        else:
            key, suffix = self.keys[case.id], output.suffix if isinstance(output, Path) else ".wav"
            # Another list may have a different case with the same id. Its clip is never replaced.
            is_free = taken.get(f"{case.id}{suffix}".casefold(), key) == key
            file = Path(f"{case.id}{suffix}" if is_free else f"{case.id}.{key}{suffix}")
            store.write(
                self.folder / file, output.read_bytes() if isinstance(output, Path) else audio.encode_wav(sound)
            )
        return Clip(case.id, file, store.digest(self.folder / file), sound.seconds, sound.rate, audio.is_silent(sound))


def synthesise(runs: Sequence[Run]) -> None:
    """Complete `runs`. One model is in memory at a time, and it is loaded once for its whole sweep."""
    for run, following in zip(runs, [*runs[1:], None], strict=False):
        if run.pending:
            run.complete()
        if following is None or following.system is not run.system:
            run.system.release()
    errors = []
    for run in (run for run in runs if run.system.fails_singly):
        try:
            run.check(run.failures())
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
