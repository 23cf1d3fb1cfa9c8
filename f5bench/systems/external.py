"""What the engines that run outside this process have in common."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from f5bench.core import Case, InputError, Sampling, refuse
from f5bench.systems.base import BaseSystem, Output, Timed

_TRIALS = 5  # an engine that fails on this many cases, from the shortest to the longest, is taken to be broken
_MOST_FILES = 1000  # of a folder whose content counts as part of an engine
_PASSWORD = re.compile(r"(?<=://)[^/]*@")
_KEY = re.compile(
    r"(?<=[?&])(([\w-]*(api|access|auth|subscription)[-_]?)?(key|token)|\w*secret|sig|signature|password|auth|code)"
    r"=(?P<value>[^&\s'\"]*)",
    re.IGNORECASE,
)


def without_credentials(text: str) -> str:
    """`text` without the passwords and keys of the URLs in it, so that it may be stored or shown."""
    return _KEY.sub(r"\1=", _PASSWORD.sub("", text))


def keys_in(url: str) -> list[str]:
    return [found["value"] for found in _KEY.finditer(url)]


def module_paths(module: str) -> list[str]:
    """Where the Python `module`, or its package, would be in the working folder."""
    package = module.partition(".")[0]
    return [f"{package}.py", package]


def files_at(name: str) -> list[Path]:
    """The file called `name`, or those of a folder. A large folder, or one that holds the working folder, has none."""
    if os.path.isfile(name):  # noqa: PTH113 (Path raises an error for a long argument)
        return [Path(name)]
    if not os.path.isdir(name) or Path.cwd().is_relative_to(Path(name).resolve()):  # noqa: PTH112
        return []
    files = list(islice(_walk(name), _MOST_FILES + 1))
    return sorted(files) if len(files) <= _MOST_FILES else []


def _walk(folder: str) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        yield from (file for name in names if not name.startswith(".") and (file := Path(parent, name)).is_file())


class ExternalEngine(BaseSystem):
    """It says one case at a time, and times that itself. A subclass writes `say`."""

    fails_singly = True

    def __init__(self, name: str, timeout: float) -> None:
        self.name, self.timeout, self._is_warm = name, timeout, False
        self._failed_trials: dict[Case, InputError] = {}  # so that a case that hangs is waited for only once

    def say(self, case: Case) -> Timed:
        """Raise `InputError` if the engine fails."""
        raise NotImplementedError

    def get_ready(self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]]) -> None:
        """The warm-up is the first trial that succeeds."""
        by_length = sorted(cases, key=lambda case: len(case.text))
        trials = by_length[:: max(len(cases) // _TRIALS, 1)][:_TRIALS]
        for case in trials:
            if not self._is_warm and case not in self._failed_trials:
                try:
                    self.say(case)
                    self._is_warm = True
                except InputError as error:
                    self._failed_trials[case] = error
        if not self._is_warm:
            refuse("every case that was tried failed", [f"{case.id}: {self._failed_trials[case]}" for case in trials])

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> list[Output]:
        return [self._failed_trials.get(case) or self._output(case) for case in cases]

    def _output(self, case: Case) -> Output:
        try:
            if not self._is_warm:  # the trials all failed
                self.say(case)
                self._is_warm = True
            return self.say(case)
        except InputError as error:
            return error
