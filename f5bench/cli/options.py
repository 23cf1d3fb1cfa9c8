"""From parsed arguments to settings."""

import os
import shlex
from collections.abc import Collection
from pathlib import Path

from f5bench.config import profile
from f5bench.config.evaluation import Evaluation, from_options
from f5bench.core import InputError, Json, check_name

_LAUNCHED = "F5BENCH_LAUNCHED"


def take_profile(arguments: Json) -> profile.Profile | None:
    if "params" not in arguments:
        if "name" in arguments:
            raise InputError("--name goes with --params")
        return None
    if others := [key for key in arguments if key not in ("params", "name")]:
        raise InputError(f"--params holds every setting, so leave out --{others[0].replace('_', '-')}")
    return profile.read(Path(arguments["params"]))


def evaluation_of(arguments: Json) -> Evaluation:
    if found := take_profile(arguments):
        return found
    if "testset" not in arguments:
        raise InputError("give --testset: a name such as librispeech_pc, seedtts_zh or mini, or the path of a list")
    options = dict(arguments)
    testset, models, folders = options.pop("testset"), options.pop("model", None), options.pop("audio", [])
    return from_options(testset, models, folders, **options)


def relaunch(settings: Evaluation | None, words: list[str]) -> None:
    """Replace this process with the profile's launcher, which starts the same command in each of its workers."""
    if isinstance(settings, profile.Profile) and settings.launcher and not os.environ.get(_LAUNCHED):
        command = [*shlex.split(settings.launcher), "-m", "f5bench", *words]
        try:
            os.execvpe(command[0], command, os.environ | {_LAUNCHED: "1"})
        except OSError as error:
            raise InputError(f"the launcher {command[0]!r} cannot be started: {error.strerror}") from error


def chosen(arguments: Json, names: Collection[str]) -> list[str]:
    if "name" not in arguments:
        return list(names)
    check_name("name", arguments["name"], names)
    return [arguments["name"]]


def required(arguments: Json, key: str) -> str:
    if key not in arguments:
        raise InputError(f"give --{key}")
    return str(arguments.pop(key))
