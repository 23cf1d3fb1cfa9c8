"""What commands print."""

import json
import re
from collections.abc import Sequence

from rich.console import Console, JustifyMethod
from rich.table import Column, Table
from rich.text import Text


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=1))


def _text(cell: str) -> Text:
    """With neither markup nor a terminal's control codes."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", cell))


def print_table(cells: Sequence[Sequence[str]], notes: Sequence[str] = (), justify: JustifyMethod = "right") -> None:
    header, *body = cells
    table = Table(
        *(Column(_text(title), justify=justify if at else "left", overflow="fold") for at, title in enumerate(header))
    )
    for row in body:
        table.add_row(*map(_text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 200  # so that a log has one line for each row
    console.print(table, *map(_text, notes), sep="\n")
