"""What an evaluation is told."""

import math
from dataclasses import dataclass, field, fields, replace
from itertools import product
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from f5bench import store
from f5bench.config.section import Section
from f5bench.core import COMPILING, LANGUAGES, PRECISIONS, PROTOCOLS, InputError, Sampling, check_device, check_name
from f5bench.language import check_code
from f5bench.language import name as language_name

MAX_SETTINGS = 2000
GROUND_TRUTH, RESYNTHESIS = "ground-truth", "resynthesis"
METRICS = ("wer", "sim", "utmos", "dnsmos")
_ENGLISH_ASR = {"f5": "Systran/faster-whisper-large-v3", "seedtts": "openai/whisper-large-v3"}
_MANDARIN_ASR = "funasr/paraformer-zh"


@dataclass(frozen=True)
class Sweep(Section):
    """Every combination of these is run."""

    nfe: tuple[int, ...] = (Sampling.nfe,)
    sway: tuple[float, ...] = (Sampling.sway,)
    cfg: tuple[float, ...] = (Sampling.cfg,)
    solver: tuple[str, ...] = (Sampling.solver,)
    schedule: tuple[str, ...] = (Sampling.schedule,)
    speed: tuple[float, ...] = (Sampling.speed,)
    seed: tuple[int, ...] = (Sampling.seed,)

    def __post_init__(self) -> None:
        if not 0 < (count := math.prod(map(len, vars(self).values()))) <= MAX_SETTINGS:
            raise InputError(f"the sweep has {count} settings; it may have from 1 to {MAX_SETTINGS}")
        self.settings()

    def settings(self) -> list[Sampling]:
        axes = vars(self)
        return list(dict.fromkeys(Sampling(**dict(zip(axes, row, strict=True))) for row in product(*axes.values())))


@dataclass(frozen=True)
class Cases(Section):
    name: str  # of a test set, or the path of a list
    also: tuple[str, ...] = ()  # more of them, each with a leaderboard of its own
    data_root: Path | None = None
    lang: str | None = None
    limit: int | None = None
    depends: Path | None = None  # here and below: the file or folder that DVC watches

    def __post_init__(self) -> None:
        if self.lang is not None:
            check_code(self.lang)
        if self.limit is not None and self.limit < 1:
            raise InputError(f"limit must be at least 1, not {self.limit}")

    @property
    def default_model(self) -> str:
        return "f5_nano" if self.name == "mini" else "F5TTS_v1_Base"

    @property
    def each(self) -> list["Cases"]:
        return [replace(self, name=name, also=()) for name in dict.fromkeys([self.name, *self.also])]


@dataclass(frozen=True)
class SystemSpec(Section):
    model: str | None = None  # a name, a checkpoint, or a training run's folder
    audio: Path | None = None
    arch: str | None = None
    vocab: Path | None = None
    vocoder: str | None = None
    weights: tuple[str, ...] = ()
    precision: str = "auto"
    compile: str = "auto"
    sweep: Sweep | None = None  # in place of the evaluation's
    extra: tuple[Sweep, ...] = ()  # further sweeps, for settings that are no full grid
    depends: Path | None = None

    def __post_init__(self) -> None:
        check_name("precision", self.precision, PRECISIONS)
        check_name("compile setting", self.compile, COMPILING)
        if (self.model is None) == (self.audio is None):
            raise InputError("a system has either a model or a folder of audio")

    @property
    def is_flow(self) -> bool:
        return self.model not in (None, GROUND_TRUTH, RESYNTHESIS)


@dataclass(frozen=True)
class Judges(Section):
    metrics: tuple[str, ...] = ("wer", "sim")
    asr: str | None = None
    speaker: str | None = None
    protocol: str = "f5"
    allow_missing: bool = False
    fixed_voices: bool = False
    depends: Path | None = None

    def __post_init__(self) -> None:
        check_name("protocol", self.protocol, PROTOCOLS)
        for metric in self.metrics:
            check_name("metric", metric, METRICS)

    def for_set(self, name: str, language: str) -> "Judges":
        """With the papers' judges, or the small ones for `mini`, wherever none is named."""
        if "wer" in self.metrics and language not in LANGUAGES:
            raise InputError(
                f"{name} is in {language_name(language)}, and the protocols define a WER only for English and "
                "Mandarin. Use --metrics sim, or give --lang if the language is wrong"
            )
        asr = _MANDARIN_ASR if language == "zh" else _ENGLISH_ASR[self.protocol]
        asr, speaker = ("openai/whisper-base", "ecapa_nano") if name == "mini" else (asr, "wavlm_ecapa")
        return replace(self, asr=self.asr or asr, speaker=self.speaker or speaker)


@dataclass(frozen=True)
class Timing(Section):
    prompt_seconds: float = 3.5  # the mean in LibriSpeech-PC
    seconds: float = 10.0  # as in the paper
    runs: int = 3
    model_only: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in {"prompt_seconds": (0.5, 60), "seconds": (0.5, 120), "runs": (1, 10_000)}.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}")


@dataclass(frozen=True)
class Evaluation(Section):
    testset: Cases
    systems: dict[str, SystemSpec]
    sweep: Sweep = field(default_factory=Sweep)
    judges: Judges = field(default_factory=Judges)
    timing: Timing = field(default_factory=Timing)
    device: str = "auto"
    out: Path | None = None

    def __post_init__(self) -> None:
        check_device(self.device)

    @property
    def folder(self) -> Path:
        listing = Path(self.testset.name)  # published lists share their name, as en/meta.lst and zh/meta.lst do
        name = f"{listing.resolve().parent.name}-{listing.stem}" if listing.is_file() else self.testset.name
        return self.out or Path("data", "eval", store.slug(name))

    @property
    def reads_recordings(self) -> bool:
        return any(spec.model in (GROUND_TRUTH, RESYNTHESIS) for spec in self.systems.values())

    @property
    def existing_systems(self) -> list[str]:
        return list(self.systems)

    def settings(self, spec: SystemSpec | None) -> list[Sampling]:
        sweeps = [spec.sweep or self.sweep, *spec.extra] if spec else [self.sweep]
        return list(dict.fromkeys(setting for sweep in sweeps for setting in sweep.settings()))


def from_options(testset: str, models: list[str] | None, folders: list[str], **options: Any) -> Evaluation:
    """From the flat options of the command line and of Python. None, with no folders, is the default model."""
    if models is None:
        models = [] if folders else [Cases(testset).default_model]
    sections = {"testset": Cases, "system": SystemSpec, "sweep": Sweep, "judges": Judges, "timing": Timing}
    owners = {item.name: name for name, section in sections.items() for item in fields(section)}
    owners |= {"device": "top", "out": "top"}
    for taken in ("name", "model", "audio", "sweep", "extra", "depends"):
        del owners[taken]
    values: dict[str, dict[str, Any]] = {name: {} for name in (*sections, "top")}
    for key, value in options.items():
        check_name("option", key, owners)
        values[owners[key]][key] = fspath(value) if isinstance(value, PathLike) else value
    shared = values.pop("system")
    specs = [shared | {"model": model} for model in dict.fromkeys(models)]
    for spec in specs if any(Path(model).is_file() for model in models) else []:
        if spec["model"] != RESYNTHESIS and not Path(spec["model"]).is_file():  # these two describe the files beside it
            spec |= {"arch": None, "vocab": None}
    specs += [{"audio": folder + "/" * (folder in models)} for folder in dict.fromkeys(folders)]
    values["testset"]["name"] = testset
    systems = dict(zip(_short_names([spec.get("model") or spec["audio"] for spec in specs]), specs, strict=True))
    return Evaluation.of({**values.pop("top"), **values, "systems": systems})


def _short_names(sources: list[str]) -> list[str]:
    """Each file's own name, or its whole path where that would not tell two apart."""
    paths = [Path(source).resolve() if Path(source).is_dir() else Path(source) for source in sources]
    short = [path.stem if path.is_file() else path.name for path in paths]
    return [name if short.count(name) == 1 else source for name, source in zip(short, sources, strict=True)]
