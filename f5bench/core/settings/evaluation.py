"""The settings of an evaluation."""

from collections.abc import Sequence
from dataclasses import MISSING, field, replace
from math import inf
from pathlib import Path

from f5bench.core.settings.base import DEPENDS, Settings, StrPath, setting
from f5bench.core.settings.judges import JudgeOptions, Judges
from f5bench.core.settings.model import DeviceOption, ModelOptions, ModelsOption
from f5bench.core.settings.report import ReportOptions
from f5bench.core.settings.sampling import Sampling, Sweep
from f5bench.core.settings.systems import EngineOptions, SystemSpec


class CaseOptions(Settings, heading="Test set"):
    also: Sequence[str] = setting((), "Another test set, with a leaderboard of its own.", repeated=True)
    data_root: StrPath | None = setting(
        None, "The folder that holds a named test set, or that the paths in a list start from."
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

    @property
    def root(self) -> Path | None:
        return None if self.data_root is None else Path(self.data_root)

    @property
    def each(self) -> list["TestSetSpec"]:
        return [replace(self, name=name, also=()) for name in dict.fromkeys([self.name, *self.also])]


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
    ReportOptions, JudgeOptions, Sweep, EngineOptions, DeviceOption, ModelOptions, CaseOptions, heading="Output"
):
    out: StrPath | None = setting(None, "The folder for clips, scores and reports. By default, data/eval/<test set>.")


class EvalOptions(CommonEvalOptions, ModelsOption, TestSetOption, heading="Model"):
    audio: Sequence[str] = setting((), "Score the files <id>.wav in this folder, from any engine.", repeated=True)
