"""Systems whose audio already exists."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from f5bench import audio
from f5bench.core import Case, InputError, Json, Sampling, refuse

_BATCH = 64


class Recordings:
    has_sampler = False

    def files(self, cases: Sequence[Case]) -> list[Path]:
        raise NotImplementedError

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]:
        problems = []
        for file in self.files(cases):
            try:
                audio.duration(file)
            except InputError as error:
                problems.append(str(error))
        refuse("some clips cannot be scored", problems)
        return [cases[start : start + _BATCH] for start in range(0, len(cases), _BATCH)]

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> Sequence[Path]:
        return self.files(cases)


class GroundTruth(Recordings):
    """The test set's own recordings of the targets."""

    def __init__(self, name: str = "ground-truth") -> None:
        self.name = name
        self.identity: Json = {"kind": "ground-truth"}

    def files(self, cases: Sequence[Case]) -> list[Path]:
        refuse(
            f"{self.name} needs a recording of each target; there is none for", [c.id for c in cases if not c.recording]
        )
        return [case.recording for case in cases if case.recording]


class Folder(Recordings):
    """`<id>.wav`, or another audio suffix, from any engine."""

    def __init__(self, name: str, folder: Path, *, allow_missing: bool = False) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        self.name, self.folder, self._allow_missing = name, folder, allow_missing
        self.identity: Json = {"kind": "folder", "folder": str(folder.resolve())}
        self._by_id = defaultdict(list)
        for file in sorted(folder.iterdir()):
            if file.suffix.lower() in audio.SUFFIXES:
                self._by_id[file.stem.casefold()].append(file)

    def holds(self, case: Case, target: Path) -> bool:
        """A link may have been removed, or pointed elsewhere, while its old target is still there."""
        return any(file.resolve() == target for file in self._by_id.get(case.id.casefold(), []))

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]:
        present = [case for case in cases if self._by_id[case.id.casefold()]]
        return super().plan(present if self._allow_missing and present else cases, sampling)

    def files(self, cases: Sequence[Case]) -> list[Path]:
        found = [self._by_id[case.id.casefold()] for case in cases]
        missing = [case.id for case, files in zip(cases, found, strict=True) if not files]
        remedy = " (--allow-missing counts them as failures)" * (len(missing) < len(cases))
        refuse(f"{self.folder} has no audio for {len(missing)} of the {len(cases)} cases{remedy}", missing)
        refuse("some cases have several files", [" and ".join(map(str, files)) for files in found if len(files) > 1])
        return [files[0] for files in found]
