"""A user's Python object as a system."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from f5bench.core import Audio, Case, InputError, Json, Sampling, System, audio
from f5bench.systems.base import BaseSystem, Output


class PythonEngine(BaseSystem):
    """Gives a `System` the whole interface, and checks what it returns. It gets one case at a time."""

    kind = "python"
    reads_recording = reads_speaker = True  # it is given the whole case

    def __init__(self, engine: System, *, allow_missing: bool = False) -> None:
        if lacking := [member for member in ("name", "identity", "speak") if not hasattr(engine, member)]:
            raise InputError(f"{engine!r} is not a system, because it has no `{lacking[0]}`")
        try:
            self._identity: Json = json.loads(json.dumps(engine.identity, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise InputError(f"the identity of {engine.name} must be JSON: {error}") from error
        self.name, self.has_sampler = engine.name, getattr(engine, "has_sampler", False)
        self._engine, self._is_warm = engine, False
        self._counted_errors = Exception if allow_missing else InputError

    @property
    def identity(self) -> Json:
        return {"kind": self.kind, "identity": self._identity}

    @property
    def clip_identity(self) -> Json:
        return self._identity

    def get_ready(self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]]) -> None:
        if not self._is_warm:
            with suppress(self._counted_errors):  # the case is said again in its turn, and its error is kept then
                self._engine.speak([min(cases, key=lambda case: len(case.text))], sampling)
            self._is_warm = True

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> list[Output]:
        return [self._say(case, sampling) for case in cases]

    def _say(self, case: Case, sampling: Sampling) -> Output:
        try:
            outputs = list(self._engine.speak([case], sampling))
            if len(outputs) != 1 or not isinstance(output := outputs[0], Audio | Path):
                raise InputError("`speak` must return one f5bench.Audio or one Path for each case")
            if isinstance(output, Audio):
                audio.check(output, "its clip")
                output = Audio(output.samples.copy(), output.rate)  # the engine may reuse its buffer for the next clip
        except self._counted_errors as error:
            return error if isinstance(error, InputError) else InputError(f"{type(error).__name__}: {error}")
        return output
