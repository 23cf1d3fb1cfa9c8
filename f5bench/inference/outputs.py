"""Keeping a command's output from replacing one of its inputs."""

from collections.abc import Mapping
from pathlib import Path

from f5bench.core import InputError


def check(out: Path, inputs: Mapping[Path, str]) -> None:
    """`inputs` says what each file is. A link or another spelling of a path is the same file."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; give the name of a file to write")
    for path, role in inputs.items():
        if out.resolve() == path.resolve() or (out.exists() and path.exists() and out.samefile(path)):
            raise InputError(f"{out} is {role}; write to another file")
