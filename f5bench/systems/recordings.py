"""Systems whose audio already exists."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from f5bench.core import Case, InputError, Json, Sampling, audio, refuse
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.types import SystemFacts
from f5bench.systems.base import BaseSystem, Output

_BATCH = 64


class Recordings(BaseSystem):
    makes_audio = False

    def file(self, case: Case) -> Path | None:
        raise NotImplementedError

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]:
        return [cases[start : start + _BATCH] for start in range(0, len(cases), _BATCH)]

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> Sequence[Output]:
        return [file for case in cases if (file := self.file(case))]

    def still_has(self, case: Case, file: Path) -> bool:
        """A link may have been removed, or pointed elsewhere, while its old target is still there."""
        return (current := self.file(case)) is not None and current.resolve() == file


class GroundTruth(Recordings):
    """The test set's own recordings of the targets."""

    kind = "ground-truth"
    reads_recording = True

    @classmethod
    def facts_of(cls, identity: Json, published: str | None) -> SystemFacts:
        return SystemFacts(reference=0, is_recording=True, audio_can_change=True, published=cls.kind)

    @property
    def identity(self) -> Json:
        return {"kind": self.kind}

    def file(self, case: Case) -> Path | None:
        return case.recording

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        return {case.id: "it has no recording" for case in cases if not case.recording}


class Folder(Recordings):
    """`<id>.wav`, or another audio suffix, from any engine."""

    kind = "folder"
    files_by_id = True

    @classmethod
    def accepts(cls, spec: SystemSpec) -> bool:
        return spec.audio is not None

    @classmethod
    def facts_of(cls, identity: Json, published: str | None) -> SystemFacts:
        return SystemFacts(audio_can_change=True)

    def __init__(self, name: str, spec: SystemSpec, evaluation: Evaluation) -> None:
        if not (folder := Path(str(spec.audio))).is_dir():
            raise InputError(f"{folder} is not a folder")
        self.name, self.folder = name, folder
        self._by_id = defaultdict(list)
        for file in sorted(folder.iterdir()):
            if file.suffix.lower() in audio.SUFFIXES:
                self._by_id[file.stem.casefold()].append(file)

    @property
    def identity(self) -> Json:
        return {"kind": self.kind, "folder": str(self.folder.resolve())}

    def file(self, case: Case) -> Path | None:
        files = self._by_id.get(case.id.casefold(), [])
        if len(files) > 1:
            refuse(f"{case.id} has several files; keep one", list(map(str, files)))
        return files[0] if files else None

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        return {case.id: "its audio file is missing" for case in cases if not self.file(case)}
