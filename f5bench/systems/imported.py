"""A user's Python class, named as `module:Class`, as a system."""

import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Self

from f5bench.core import Case, InputError, Json, Sampling, store
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.systems import SystemSpec
from f5bench.systems.base import Output
from f5bench.systems.engine import PythonEngine
from f5bench.systems.external import files_at, module_paths


def _parts(spec: SystemSpec) -> tuple[str, str]:
    module, _, name = str(spec.model).partition(":")
    return module.removesuffix(".py"), name


def _imported(spec: SystemSpec) -> type:
    """The working folder stays on the path, as with `python -m`, because the engine may import more when it speaks."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            found: type = pkgutil.resolve_name(":".join(_parts(spec)))
    except Exception as error:
        raise InputError(f"{spec.model} cannot be imported: {type(error).__name__}: {error}") from error
    return found


@functools.cache
def _code_digest(engine: type, files: tuple[Path, ...]) -> str:
    """It is remembered, because Python goes on with the code that it imported even if the file changes."""
    return store.fingerprint([store.digest(file) for file in files])


class ImportedEngine(PythonEngine):
    """What the engine prints goes to stderr, so that `--json` stays JSON."""

    fails_singly = True

    @classmethod
    def accepts(cls, spec: SystemSpec) -> bool:
        return bool(spec.model and re.fullmatch(r"[\w.]+:[\w.]+", spec.model) and not Path(spec.model).exists())

    @classmethod
    def check(cls, name: str, spec: SystemSpec) -> None:
        _imported(spec)

    @classmethod
    def local_files(cls, spec: SystemSpec) -> list[Path]:
        """Its module or package in the working folder, or else the file that defines it."""
        if files := [file for name in module_paths(_parts(spec)[0]) for file in files_at(name) if file.suffix == ".py"]:
            return files
        return files_at(getattr(inspect.getmodule(_imported(spec)), "__file__", None) or "")

    @classmethod
    def build(cls, name: str, spec: SystemSpec, evaluation: Evaluation) -> Sequence[Self]:
        make = _imported(spec)
        try:
            with redirect_stdout(sys.stderr):
                engine = make()
        except Exception as error:
            raise InputError(f"{spec.model}() failed: {type(error).__name__}: {error}") from error
        system = cls(engine, allow_missing=True)  # any exception costs one clip, and the run decides what follows
        code: Json = {"class": spec.model, "code": _code_digest(make, tuple(cls.local_files(spec)))}
        system._identity = code | {"engine": system._identity}
        if name != spec.model:  # the user chose it
            system.name = name
        return [system]

    def get_ready(self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]]) -> None:
        with redirect_stdout(sys.stderr):
            super().get_ready(cases, sampling, batches)

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> list[Output]:
        with redirect_stdout(sys.stderr):
            return super().speak(cases, sampling)
