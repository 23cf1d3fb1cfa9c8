"""Tells f5bench's own files from a user's files of the same names, so that those are not overwritten."""

import re
from pathlib import Path

from f5bench.core import InputError


def refusal(path: Path) -> InputError:
    return InputError(f"{path} was not written by f5bench and would be overwritten; move it, or give another --out")


def check_record(path: Path, first_key: str) -> None:
    """`path` must be absent, empty, or JSON that begins as ours does: with the format, and then `first_key`."""
    if path.exists():
        with path.open("rb") as file:
            start = file.read(64).decode("latin-1")
        if start and not re.match(rf'{{\s*"format": \d+,\s*"{first_key}"', start):
            raise refusal(path)
