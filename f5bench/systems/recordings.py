"""Systems whose audio already exists."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from f5bench import audio
from f5bench.core import Case, InputError, Json, Sampling, refuse
from f5bench.systems.base import BaseSystem

_BATCH = 64


class Recordings(BaseSystem):
    makes_audio = False

    def file(self, case: Case) -> Path | None:
        raise NotImplementedError

    def files(self, cases: Sequence[Case]) -> list[Path]:
        return [file for case in cases if (file := self.file(case))]

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]:
        return [cases[start : start + _BATCH] for start in range(0, len(cases), _BATCH)]

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> Sequence[Path]:
        return self.files(cases)

    def still_has(self, case: Case, file: Path) -> bool:
        """A link may have been removed, or pointed elsewhere, while its old target is still there."""
        return (current := self.file(case)) is not None and current.resolve() == file


class GroundTruth(Recordings):
    """The test set's own recordings of the targets."""

    is_reference = reads_recording = True

    def __init__(self, name: str = "ground-truth") -> None:
        self.name = name

    @property
    def identity(self) -> Json:
        return {"kind": "ground-truth"}

    def file(self, case: Case) -> Path | None:
        return case.recording

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        return {case.id: "it has no recording" for case in cases if not case.recording}


class Folder(Recordings):
    """`<id>.wav`, or another audio suffix, from any engine."""

    def __init__(self, name: str, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        self.name, self.folder = name, folder
        self._by_id = defaultdict(list)
        for file in sorted(folder.iterdir()):
            if file.suffix.lower() in audio.SUFFIXES:
                self._by_id[file.stem.casefold()].append(file)

    @property
    def identity(self) -> Json:
        return {"kind": "folder", "folder": str(self.folder.resolve())}

    def file(self, case: Case) -> Path | None:
        files = self._by_id.get(case.id.casefold(), [])
        if len(files) > 1:
            refuse(f"{case.id} has several files; keep one", list(map(str, files)))
        return files[0] if files else None

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        return {case.id: "its audio file is missing" for case in cases if not self.file(case)}
