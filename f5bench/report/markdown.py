"""The leaderboard as markdown."""

import re
import textwrap
from collections.abc import Sequence

from f5bench.report import notes, tables
from f5bench.results import cheapest
from f5bench.results.leaderboard import Board

# An underscore inside a word needs no escape. The last three patterns would start a list or a link.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def grid(cells: tables.Table) -> str:
    """A table of cells that are markdown already."""
    header, *body = cells
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, [":--", *["--:"] * (len(header) - 1)], *body])


def _table(cells: tables.Table) -> str:
    return grid([[escape(cell) for cell in row] for row in cells])


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def _verdict(verdict: cheapest.Verdict) -> str:
    if verdict.chosen is None:
        return "the data cannot tell; no setting is shown to be within the margins."
    doubt = f" The data cannot tell whether {verdict.undecided.setting()} would do." if verdict.undecided else ""
    return f"{verdict.chosen.setting()} is the cheapest setting that is shown to be within the margins.{doubt}"


def _cheapest_rule(board: Board) -> str:
    margins = " and ".join(
        f"{spec.margin:g} {'point of' if spec.is_error_rate else 'of'} {spec.name.upper()}"
        for spec in cheapest.metrics_with_margins(board)
    )
    return (
        f"The margins are {margins}, measured from the system's best setting on each metric. "
        "Cost is the number of passes through the network. A setting with failed clips is never chosen."
    )


def _section(board: Board, pictures: dict[str, str]) -> list[str]:
    parts = [f"# Leaderboard: {escape(board.name)}", _table(tables.main(board)), _bullets(notes.caveats(board))]
    if beside := tables.beside_published(board):
        parts += ["## Beside published figures", _table(beside)]
    if errors := tables.errors(board):
        meaning = (
            "Pooled, substituted, deleted and inserted are shares of all reference words. Numbers normalised is the "
            'mean rate when "25" and "twenty-five" count as the same. An utterance has failed if it is silent or its '
            "error rate is over 50%."
        )
        parts += ["## Errors", _table(errors), meaning]
    for breakdown in board.breakdowns:
        cells, remarks = tables.breakdown(board, breakdown)
        parts += [f"## By {escape(breakdown.by)}", _table(cells), _bullets(remarks)]
    if verdicts := [f"{system}: {_verdict(verdict)}" for system, verdict in cheapest.verdicts(board).items()]:
        parts += ["## Cheapest setting", escape(_cheapest_rule(board)), _bullets(verdicts)]
    if pictures:
        parts += ["## Plots", *(f"![{caption}]({file})" for file, caption in pictures.items())]
    return parts


def render(boards: Sequence[Board], pictures: Sequence[dict[str, str]], command: str | None) -> str:
    parts = [part for board, own in zip(boards, pictures, strict=True) for part in _section(board, own) if part]
    if command:
        parts += ["## Made by", textwrap.indent(command, "    ")]
    return "\n\n".join(parts) + "\n"
