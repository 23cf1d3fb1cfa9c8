"""The settings of an evaluation."""

from collections.abc import Sequence
from dataclasses import MISSING, field, replace
from math import inf
from pathlib import Path

from f5bench.core.errors import InputError
from f5bench.core.settings.base import DEPENDS, Settings, StrPath, setting
from f5bench.core.settings.judges import JudgeOptions, Judges
from f5bench.core.settings.model import DeviceOption, EachModelOptions, ModelsOption
from f5bench.core.settings.report import ReportOptions
from f5bench.core.settings.sampling import Sampling, Sweep
from f5bench.core.settings.systems import EngineOptions, SystemSpec


class CaseOptions(Settings, heading="Test set"):
    also: Sequence[str] = setting((), "Another test set, with a leaderboard of its own.", repeated=True)
    data_root: StrPath | None = setting(
        None, "The folder that holds a named test set, or that the paths in a list start from."
    )
    data_root_of: Sequence[str] = setting(
        (), "One test set's own data root, written as TESTSET=FOLDER. The others use --data-root.", repeated=True
    )
    lang: str | None = setting(None, "The code of the texts' language, such as en or zh. By default it is identified.")
    limit: int | None = setting(None, "Use only this many cases, from the start of the list.", limits=(1, inf))


class Timing(Settings, heading="Timing"):
    prompt_seconds: float = setting(3.5, "The length of the prompt, in seconds.", limits=(0.5, 60))
    seconds: float = setting(10.0, "The length of the generated speech, in seconds.", limits=(0.5, 120))
    runs: int = setting(3, "How many runs to time, after the warm-up.", limits=(1, 10_000))
    model_only: bool = setting(False, "Leave the vocoder out.")


class TestSetSpec(CaseOptions, kw_only=False):
    name: str = setting(MISSING, "The name of a test set, or the path of a list.")
    depends: Path | None = setting(None, DEPENDS)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._own_roots()

    def _own_roots(self) -> dict[str, str]:
        """A list's path may hold an equals sign itself, so the names are matched whole."""
        names, roots = sorted(dict.fromkeys([self.name, *self.also]), key=len, reverse=True), {}
        for pair in self.data_root_of:
            name = next((name for name in names if pair.startswith(f"{name}=") and pair != f"{name}="), None)
            if name is None:
                raise InputError(f"write {pair!r} as TESTSET=FOLDER, where TESTSET is one of {', '.join(names)}")
            if name in roots:
                raise InputError(f"{name} is given two data roots")
            roots[name] = str(Path(pair.removeprefix(f"{name}=")).expanduser())  # a shell may leave this ~ alone
        return roots

    @property
    def root(self) -> Path | None:
        root = self._own_roots().get(self.name, self.data_root)
        return None if root is None else Path(root)

    @property
    def each(self) -> list["TestSetSpec"]:
        """One for each test set, with the data root that applies to it."""
        roots = self._own_roots()
        return [
            replace(self, name=name, also=(), data_root=roots.get(name, self.data_root), data_root_of=())
            for name in dict.fromkeys([self.name, *self.also])
        ]


class Evaluation(DeviceOption):
    """All that an evaluation is told, in the sections that `params.yaml` has."""

    testset: TestSetSpec
    systems: dict[str, SystemSpec]
    sweep: Sweep = field(default_factory=Sweep)
    judges: Judges = field(default_factory=Judges)
    timing: Timing = field(default_factory=Timing)
    report: ReportOptions = field(default_factory=ReportOptions)
    out: StrPath | None = None

    @property
    def folder(self) -> Path:
        return Path(self.out or ".")

    @property
    def existing_systems(self) -> list[str]:
        return list(self.systems)

    def settings(self, spec: SystemSpec | None) -> list[Sampling]:
        sweeps = [spec.sweep or self.sweep, *spec.extra] if spec else [self.sweep]
        return list(dict.fromkeys(setting for sweep in sweeps for setting in sweep.settings()))


class TestSetOption(Settings, heading="Test set", kw_only=False):
    testset: StrPath = setting(
        MISSING, "The name of a test set, such as librispeech_pc, cv3_de or mini, or the path of a list or a folder."
    )


class CommonEvalOptions(
    ReportOptions, JudgeOptions, Sweep, EngineOptions, DeviceOption, EachModelOptions, CaseOptions, heading="Output"
):
    out: StrPath | None = setting(None, "The folder for clips, scores and reports. By default, data/eval/<test set>.")


class EvalOptions(CommonEvalOptions, ModelsOption, TestSetOption, heading="Model"):
    audio: Sequence[str] = setting((), "Score the files <id>.wav in this folder, from any engine.", repeated=True)
