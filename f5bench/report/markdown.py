"""The leaderboard as markdown."""

import re
import textwrap
from collections.abc import Sequence

from f5bench.report import cheapest, notes, published, tables
from f5bench.results.leaderboard import Board

# An underscore inside a word is no emphasis, so it is left readable. The last three would start a list or a link.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _table(cells: tables.Table) -> str:
    header, *body = ([escape(cell) for cell in row] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, [":--", *["--:"] * (len(header) - 1)], *body])


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def _section(board: Board, pictures: dict[str, str]) -> list[str]:
    parts = [f"# Leaderboard: {escape(board.name)}", _table(tables.main(board)), _bullets(notes.caveats(board))]
    if beside := published.table(board):
        parts += ["## Beside published figures", _table(beside)]
    if errors := tables.errors(board):
        meaning = (
            "Pooled, substituted, deleted and inserted are shares of all reference words. Numbers normalised is the "
            'mean rate when "25" and "twenty-five" count as the same. An utterance has failed if it is silent or its '
            "error rate is over 50%."
        )
        parts += ["## Errors", _table(errors), meaning]
    if verdicts := cheapest.verdicts(board):
        parts += ["## Cheapest setting", escape(verdicts[0]), _bullets(verdicts[1:])]
    if pictures:
        parts += ["## Plots", *(f"![{caption}]({file})" for file, caption in pictures.items())]
    return parts


def render(boards: Sequence[Board], pictures: Sequence[dict[str, str]], command: str | None) -> str:
    parts = [part for board, own in zip(boards, pictures, strict=True) for part in _section(board, own) if part]
    if command:
        parts += ["## Made by", textwrap.indent(command, "    ")]
    return "\n\n".join(parts) + "\n"
