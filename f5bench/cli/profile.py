"""`params.yaml`: the profile that the DVC pipeline runs, and the commands' `--params`."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection
from dataclasses import field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from ruamel.yaml import YAML, MappingNode, SequenceNode

from f5bench import systems
from f5bench.cli.parsing import Call, flag
from f5bench.core import InputError, check_name, store
from f5bench.core.settings.base import DEPENDS, SettingError, Settings, setting
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.settings.training import Corpus, Training

_LAUNCHED = "F5BENCH_LAUNCHED"


class TrainedModel(Settings):
    corpus: Corpus
    settings: Training
    depends: Path | None = setting(None, DEPENDS)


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
        for name, spec in self.systems.items():
            systems.check_stands_alone(name, spec)
        _ = self.training_order

    @property
    def folder(self) -> Path:
        return Path("data", self.name)

    @property
    def models(self) -> Path:
        return Path("models", self.name)

    @property
    def existing_systems(self) -> list[str]:
        """Not those that the pipeline has to train first, which fetch their vocoder when they speak."""
        return [name for name, spec in self.systems.items() if not self._needs_training(spec)]

    def _needs_training(self, spec: SystemSpec) -> bool:
        words = [str(spec.model), *re.split(r"""[\s='"]+""", spec.command or "")]
        return any(self.trainer_of(Path(word)) for word in words)

    def trainer_of(self, path: Path) -> str | None:
        """The entry of `training` whose output `path` is, or lies in."""
        whole = path.absolute()
        return next((name for name in self.training if whole.is_relative_to((self.models / name).absolute())), None)

    def trained_for(self, section: Settings) -> list[str]:
        """The entries of `training` whose models `section` reads."""
        return list(dict.fromkeys(filter(None, map(self.trainer_of, named_paths(section)))))

    @property
    def training_order(self) -> list[str]:
        """The entries of `training`, each after those whose models it reads."""
        needs = {name: self.trained_for(m.corpus) + self.trained_for(m.settings) for name, m in self.training.items()}
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise InputError(f"a model cannot be trained from itself: {' -> '.join(error.args[1])}") from error

    @property
    def reports(self) -> Path:
        return Path("reports", self.name)

    def latency_file(self, system: str) -> Path:
        return self.folder / "timing" / system / "latency.json"

    def ignore_in_git(self) -> None:
        for ignored in (folder / ".gitignore" for folder in (self.folder, self.models)):
            if not ignored.exists():
                store.write(ignored, "*\n")

    def train_sources(self, section: Settings, call: Call) -> None:
        """Finish the models that `section` reads. DVC cannot be told of an order among the entries of `training`."""
        for name in [] if os.environ.get(_LAUNCHED) else self.trained_for(section):
            for command in ("prepare", "train"):
                words = [command, "--params", str(call.given["params"]), "--name", name]
                if subprocess.run([sys.executable, "-m", "f5bench", *words]).returncode:
                    raise InputError(f"training.{name} has to be trained first, and that failed")

    def relaunch(self, call: Call) -> None:
        """Replace this process with the launcher, which starts the same command in each of its workers."""
        if self.launcher and not os.environ.get(_LAUNCHED):
            command = [*shlex.split(self.launcher), "-m", "f5bench", *call.words]
            try:
                os.execvpe(command[0], command, os.environ | {_LAUNCHED: "1"})
            except OSError as error:
                raise InputError(f"the launcher {command[0]!r} cannot be started: {error.strerror}") from error


def named_paths(section: Settings) -> list[Path]:
    """Every value of `section` that could name a file or a folder, whether or not it exists."""
    given = [value for key, value in vars(section).items() if key != "depends"]
    values = (one for value in given for one in (value if isinstance(value, tuple) else [value]))
    return [Path(value) for value in values if value and isinstance(value, str | Path)]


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
        raise InputError(f"{path} has no `profile`, the key that holds the experiment")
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
