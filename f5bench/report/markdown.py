"""The leaderboard as markdown, with its figures as JSON beside it."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from f5bench import store
from f5bench.core import Json, Result
from f5bench.report import board

# An underscore inside a word is no emphasis, so it is left readable.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def render(rows: Sequence[Json], results: Sequence[Result], command: str | None) -> str:
    header, *body = ([escape(cell) for cell in row] for row in board.cells(rows, results))
    table = [header, [":--", *["--:"] * (len(header) - 1)], *body]
    parts = [
        f"# Leaderboard: {escape(results[0].testset['name'])}",
        "\n".join(f"| {' | '.join(row)} |" for row in table),
        "\n".join(f"- {escape(note)}" for note in board.notes(rows, results)),
    ]
    if command:
        parts += ["Made by:", textwrap.indent(command, "    ")]
    return "\n\n".join(parts) + "\n"


def write(rows: Sequence[Json], results: Sequence[Result], folder: Path, command: str | None) -> None:
    store.write(folder / "leaderboard.md", render(rows, results, command))
    store.write_json(folder / "leaderboard.json", {"rows": rows})
