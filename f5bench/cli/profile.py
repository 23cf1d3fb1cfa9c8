"""`params.yaml`: the profile that the DVC pipeline runs, and the commands' `--params`."""

import os
import shlex
from collections.abc import Collection
from dataclasses import field
from pathlib import Path

from ruamel.yaml import YAML, MappingNode, SequenceNode

from f5bench import systems
from f5bench.cli.parsing import Call, flag
from f5bench.core import InputError, check_name, store
from f5bench.core.settings.base import SettingError, Settings
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.training import Corpus, Training

_LAUNCHED = "F5BENCH_LAUNCHED"


class TrainedModel(Settings):
    corpus: Corpus
    settings: Training
    depends: Path


class Profile(Evaluation):
    """Its outputs go to `data/`, `models/` and `reports/`, each in a folder of the profile's name."""

    name: str
    training: dict[str, TrainedModel] = field(default_factory=dict)
    launcher: str | None = None  # such as `accelerate launch`, to spread training, synthesis and scoring

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out is not None:
            raise InputError("a profile has no `out`: its name decides where its outputs go")
        for name in (self.name, *self.systems, *self.training):
            if store.slug(name) != name:
                raise InputError(f"{name!r} becomes part of stage names, so it may hold only a-z, 0-9, _ and -")
        _check_watched("testset", self.testset.depends, self.testset.name, *self.testset.also, self.testset.data_root)
        _check_watched("judges", self.judges.depends, self.judges.asr, self.judges.speaker)
        for name, spec in self.systems.items():
            systems.check_stands_alone(name, spec)
            _check_watched(f"systems.{name}", spec.depends, spec.model, spec.audio, spec.vocab)
        for name, model in self.training.items():
            _check_watched(
                f"training.{name}",
                model.depends,
                model.corpus.source,
                model.corpus.for_model,
                model.corpus.vocab,
                model.settings.init,
                model.settings.vocab,
                model.settings.aligner,
            )

    @property
    def folder(self) -> Path:
        return Path("data", self.name)

    @property
    def models(self) -> Path:
        return Path("models", self.name)

    @property
    def existing_systems(self) -> list[str]:
        """Not those that the pipeline has to train first, which fetch their vocoder when they speak."""
        trained = [self.models / name for name in self.training]
        return [
            name for name, spec in self.systems.items() if not any(map(Path(str(spec.model)).is_relative_to, trained))
        ]

    @property
    def reports(self) -> Path:
        return Path("reports", self.name)

    def latency_file(self, system: str) -> Path:
        return self.folder / "timing" / system / "latency.json"

    def relaunch(self, call: Call) -> None:
        """Replace this process with the launcher, which starts the same command in each of its workers."""
        if self.launcher and not os.environ.get(_LAUNCHED):
            command = [*shlex.split(self.launcher), "-m", "f5bench", *call.words]
            try:
                os.execvpe(command[0], command, os.environ | {_LAUNCHED: "1"})
            except OSError as error:
                raise InputError(f"the launcher {command[0]!r} cannot be started: {error.strerror}") from error


def _check_watched(section: str, depends: Path | None, *sources: str | Path | None) -> None:
    """DVC sees a change only in what a stage depends on, so a local file outside it would leave stale results."""
    if depends is None:
        raise InputError(f"{section} needs `depends`: the file or folder that DVC watches for changes")
    for source in sources:
        if (
            source is not None
            and Path(source).exists()
            and not Path(source).resolve().is_relative_to(depends.resolve())
        ):
            raise InputError(f"{section} reads {source}, which DVC would not watch: its `depends` must hold it")


def of_call(call: Call) -> Profile | None:
    """The profile that `--params` names, if it is given."""
    if "params" not in call.given:
        if "name" in call.given and call.command in ("prepare", "train", "rtf"):  # elsewhere it names an engine
            raise InputError("--name goes with --params")
        return None
    if others := [key for key in call.given if key not in ("params", "name", "json")]:
        raise InputError(f"--params holds every setting, so leave out {flag(others[0])}")
    return read(Path(call.given["params"]))


def chosen(call: Call, names: Collection[str]) -> list[str]:
    """All of `names`, or the one that `--name` picks."""
    picked = call.given.get("name", names) if "params" in call.given else names
    for name in picked:
        check_name("name", name, names)
    return list(picked)


def read(path: Path) -> Profile:
    content = store.read_yaml(path)
    if not isinstance(content, dict) or not isinstance(content.get("profile"), dict):
        raise InputError(f"{path} has no `profile`, such as `profile: *quick`")
    try:
        return Profile.of(content["profile"])
    except SettingError as error:
        line = f", line {_line(path, ['profile', *error.place])}" if error.place else ""
        raise InputError(f"{path}{line}: {error}") from error


def _line(path: Path, place: list[object]) -> int:
    node, line = YAML(typ="safe").compose(store.read_text(path)), 0
    for step in place:
        if isinstance(node, MappingNode) and (entries := [pair for pair in node.value if pair[0].value == step]):
            line, node = entries[0][0].start_mark.line, entries[0][1]
        elif isinstance(node, SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1
