"""The whole interface of a system, with the defaults that most systems keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from f5bench.core import Audio, Case, InputError, Json, Sampling
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.types import SystemFacts


@dataclass(frozen=True)
class Timed:
    """A clip from a system that keeps its own time, so that its retries and our decoding are left out."""

    clip: Audio
    seconds: float
    first_audio: float | None = None  # seconds until the first samples arrived


Output = Audio | Timed | Path | InputError  # a waveform, an audio file, or the reason that the case could not be said


class BaseSystem:
    """Something that gives audio for the cases of a test set.

    A new kind of system needs `kind`, `accepts`, `identity` and `speak`, and a line in `systems.KINDS`.
    """

    kind: str  # its identity has this under the key "kind"
    has_sampler = False  # if true, it runs at every setting of the sweep
    makes_audio = True  # if false, its audio already exists and is scored where it is
    reads_recording = False  # if true, a clip depends on the case's recording
    reads_speaker = False  # if true, a clip depends on the name of the case's speaker
    files_by_id = False  # if true, it finds a clip by the case's id alone
    fails_singly = False  # if true, a case that fails does not stop the others

    def __init__(self, name: str, spec: SystemSpec, evaluation: Evaluation) -> None:
        self.name = name

    @classmethod
    def accepts(cls, spec: SystemSpec) -> bool:
        """Does `spec` ask for this kind of system?"""
        return spec.model == cls.kind

    @classmethod
    def check(cls, name: str, spec: SystemSpec) -> None:
        """Refuse a mistake in `spec` before anything is downloaded."""

    @classmethod
    def downloads(cls, spec: SystemSpec, evaluation: Evaluation) -> list[str]:
        """The names of the published files that it needs."""
        return []

    @classmethod
    def local_files(cls, spec: SystemSpec) -> list[Path]:
        """The files and folders on this machine that it reads. The pipeline watches them."""
        named = (spec.model, spec.audio, spec.arch, spec.vocab, spec.vocoder)
        return [Path(source) for source in named if source and Path(source).exists()]

    @classmethod
    def build(cls, name: str, spec: SystemSpec, evaluation: Evaluation) -> Sequence[Self]:
        """The systems that `spec` stands for. No weights are read until one of them speaks."""
        return [cls(name, spec, evaluation)]

    @classmethod
    def facts_of(cls, identity: Json, published: str | None) -> SystemFacts:
        """What reports may say about the system that has `identity`."""
        return SystemFacts()

    @cached_property
    def facts(self) -> SystemFacts:
        return self.facts_of(self.identity, self.published)

    @property
    def identity(self) -> Json:
        """Everything but the case and the sampling that decides the audio."""
        raise NotImplementedError

    @property
    def clip_identity(self) -> Json:
        """The part of the identity that stored clips are filed under."""
        return self.identity

    @property
    def machine(self) -> str | None:
        """The hardware that its times are taken on, if that is known."""
        return None

    @property
    def published(self) -> str | None:
        """The name of the published model, if it is one."""
        return None

    def in_language(self, language: str) -> Self:
        """The system that says the cases of a test set in `language`."""
        return self

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        """By case id, why each case that cannot be said cannot be. This is asked before any work."""
        return {}

    def warn_about(self, cases: Sequence[Case]) -> None:
        """Log what the user should know before these cases are said."""

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]:
        """Group `cases` into batches."""
        return [[case] for case in cases]

    def get_ready(self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]]) -> None:
        """Load and warm up to say `batches`, so that this is not timed. `cases` are those of the whole run."""

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> Sequence[Output]:
        """One output for each case of a batch."""
        raise NotImplementedError

    def speak_batches(self, batches: Sequence[Sequence[Case]], sampling: Sampling) -> Iterator[Sequence[Output]]:
        return (self.speak(batch, sampling) for batch in batches)

    def still_has(self, case: Case, file: Path) -> bool:
        """Is `file`, which it gave earlier, still its clip for `case`?"""
        return True

    def release(self) -> None:
        """Free its memory. It loads again if it has to speak again."""
