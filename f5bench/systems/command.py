"""A program as a system. It is started once for each case, without a shell."""

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Self

from f5bench.core import Case, InputError, Json, Sampling, audio, check_name, store
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.types import SystemFacts
from f5bench.systems.base import Timed
from f5bench.systems.external import ExternalEngine, files_at, module_paths, without_credentials

log = logging.getLogger(__name__)

PLACEHOLDERS = ("text", "text_file", "prompt_audio", "prompt_text", "out", "id", "speaker", "lang")
_PLACEHOLDER = re.compile(r"\{(?P<escaped>\{[A-Za-z][\w-]*\})\}|\{(?P<name>[A-Za-z][\w-]*)\}")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi)?sh|python[\d.]*")
_TAIL_BYTES = 300  # of a failed command's output, for the message


def _placeholders(arguments: Sequence[str]) -> set[str]:
    return {found["name"] for argument in arguments for found in _PLACEHOLDER.finditer(argument) if found["name"]}


def _inline_code(arguments: Sequence[str]) -> Iterator[str]:
    """The arguments that a shell or Python would run, as in `sh -c CODE`."""
    is_interpreter = False  # has the name of one come before? Its options may have values, so it is never forgotten
    for word, following in pairwise(arguments):
        if is_interpreter and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            yield following
        is_script = Path(word).suffix in (".py", ".sh") or word == "-m"  # the words after it are its own
        is_interpreter = (is_interpreter and not is_script) or bool(_INTERPRETER.fullmatch(Path(word).name))


def split(spec: SystemSpec) -> list[str]:
    """The program and its arguments, with the placeholders still in them."""
    try:
        arguments = shlex.split(spec.command or "")
    except ValueError as error:
        raise InputError(f"the command cannot be split into arguments: {error}") from error
    for name in sorted(_placeholders(arguments)):
        check_name("placeholder", f"{{{name}}}", [f"{{{known}}}" for known in PLACEHOLDERS])
    if "out" not in _placeholders(arguments[1:]):
        raise InputError("the command needs {out}: the audio file that it must write")
    if operators := [argument for argument in arguments if argument in ("|", "<", ">", "&&", "||")]:
        raise InputError(f"the command runs without a shell, so {operators[0]} does not work; put it in a script")
    if texts := _placeholders(list(_inline_code(arguments))) - {"out", "text_file", "lang"}:
        raise InputError(
            f"{{{min(texts)}}} after -c would be run as code. Give it as an argument of its own, "
            """as in sh -c 'tts "$1" > "$2"' sh {text} {out}"""
        )
    return arguments


def filled(arguments: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Fill the placeholders in one pass. A value that could be taken for an option gets a space before it."""
    result: list[str] = []
    for place, template in enumerate(arguments):
        argument = _PLACEHOLDER.sub(lambda found: found["escaped"] or values[found["name"]], template)
        looks_like_option = template.startswith("{") and argument.startswith(("-", "@"))  # argparse reads @file
        result.append(f" {argument}" if looks_like_option and "--" not in arguments[place - 1 : place] else argument)
    return result


def _run(arguments: Sequence[str], stdin: Path, timeout: float) -> float:
    """The seconds that it took. Unless it succeeds, every process of its group is killed."""
    with stdin.open("rb") as text, TemporaryFile() as output:
        started = time.perf_counter()
        try:
            process = subprocess.Popen(arguments, stdin=text, stdout=output, stderr=output, start_new_session=True)
        except (OSError, ValueError) as error:
            raise InputError(f"the command cannot be started: {error}") from error

        def kill() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(timeout, kill)  # `wait(timeout)` polls, which would add to the time
        try:
            timer.start()
            status, seconds = process.wait(), time.perf_counter() - started
        finally:
            timer.cancel()
            if process.returncode != 0:
                kill()
                process.wait()
        if status == 0:
            return seconds
        if seconds >= timeout:
            raise InputError(f"the command was stopped at its time limit of {timeout:g} s (--timeout)")
        output.seek(max(output.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = without_credentials(" ".join(output.read(_TAIL_BYTES).decode(errors="replace").split()))
        raise InputError(f"the command ended with status {status}" + f": {tail}" * bool(tail))


class Command(ExternalEngine):
    kind = "command"

    @classmethod
    def accepts(cls, spec: SystemSpec) -> bool:
        return spec.command is not None

    @classmethod
    def check(cls, name: str, spec: SystemSpec) -> None:
        if shutil.which(program := split(spec)[0]) is None:
            raise InputError(f"the program {program!r} is not on the PATH, and is not an executable file")

    @classmethod
    def local_files(cls, spec: SystemSpec) -> list[Path]:
        """The program, and what its arguments name: alone, as in `--config=FILE`, or as in `-m MODULE`."""
        arguments = split(spec)
        names = [shutil.which(arguments[0]) or ""]
        for before, argument in pairwise(arguments):
            names += [argument, argument.partition("=")[2], *module_paths(argument) * (before == "-m")]
        return list(dict.fromkeys(file for name in names for file in files_at(name)))

    @classmethod
    def facts_of(cls, identity: Json, published: str | None) -> SystemFacts:
        return SystemFacts(note="The program is started for each clip, so its RTF includes start-up and model loading.")

    def __init__(self, name: str, spec: SystemSpec, evaluation: Evaluation) -> None:
        super().__init__(name, spec.timeout)
        self.check(name, spec)
        self._spec, self._arguments, self._language = spec, split(spec), ""
        self._used, self._digests = _placeholders(self._arguments), self._read_files()
        self.reads_speaker = "speaker" in self._used

    def _read_files(self) -> dict[Path, str]:
        return {file: store.digest(file) for file in self.local_files(self._spec) if os.access(file, os.R_OK)}

    def in_language(self, language: str) -> Self:
        if "lang" not in self._used:
            return self
        system = copy(self)
        system._language, system._failed_trials = language, {}
        return system

    @property
    def identity(self) -> Json:
        arguments = list(map(without_credentials, self._arguments))
        return {"kind": self.kind, "arguments": arguments, "files": store.fingerprint(list(self._digests.values()))}

    @property
    def clip_identity(self) -> Json:
        return self.identity | {"lang": self._language}

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        return {
            case.id: f"the command takes {{{part}}}, which this case lacks"
            for case in cases
            for part in ("prompt_text", "prompt_audio")
            if part in self._used and getattr(case, part) is None
        }

    def say(self, case: Case) -> Timed:
        with TemporaryDirectory(prefix="f5bench-", ignore_cleanup_errors=True) as folder:
            out, text_file = Path(folder, "clip.wav"), Path(folder, "text.txt")
            text_file.write_text(text := case.text.strip(), encoding="utf-8")
            values = {"text": text, "text_file": str(text_file), "out": str(out), "lang": self._language}
            values |= {"id": case.id, "speaker": case.speaker, "prompt_text": case.prompt_text or ""}
            values["prompt_audio"] = str(case.prompt_audio.absolute()) if case.prompt_audio else ""
            stdin = Path(os.devnull) if self._used & {"text", "text_file"} else text_file
            seconds = _run(filled(self._arguments, values), stdin, self.timeout)
            if not out.is_file():
                raise InputError("the command ended without writing {out}")
            try:
                return Timed(audio.read(out), seconds)
            except InputError as error:
                raise InputError(str(error).replace(str(out), "the command's file")) from error

    def release(self) -> None:
        if self._is_warm and (changed := self._read_files().items() ^ self._digests.items()):
            log.warning(
                "%s changed while %s ran. Its arguments name that file, so the next run will not reuse these clips. "
                "Name a log or a scratch folder in a script or an environment variable instead",
                min(changed)[0],
                self.name,
            )
