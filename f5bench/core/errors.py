"""The error for bad input, and the usual ways to raise it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

_T = TypeVar("_T")


class InputError(Exception):
    """Something that the user can put right. The command line prints the message and exits with 2."""


def check_name(kind: str, name: object, valid: Iterable[object]) -> None:
    names = list(valid)
    if name not in names:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(map(str, names))}")


def look_up(kind: str, name: str, table: Mapping[str, _T]) -> _T:
    check_name(kind, name, table)
    return table[name]


def refuse(summary: str, problems: Sequence[str], shown: int = 10) -> None:
    """Raise one error for all of `problems`, if there are any."""
    if problems:
        rest = [f"and {len(problems) - shown} more"] if len(problems) > shown else []
        raise InputError("\n  ".join([f"{summary}:", *problems[:shown], *rest]))
