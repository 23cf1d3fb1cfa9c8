"""Tables whose cells are separated by pipes, tabs, commas or semicolons, with or without a header."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from f5bench.core import InputError

_RARE_IN_TEXT = "|\t"  # so a table with one of these separators can do without quoting
_MAX_TITLE_ROWS = 10
_SAMPLED_ROWS = 100

_Line = tuple[int, str]  # its number and its text


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]  # without white space around them; empty cells are kept


@dataclass(frozen=True)
class Table:
    header: Row | None  # its names are in lower case, with `_` between words
    rows: list[Row]


def parse(text: str, columns: Collection[str], *, quoting: bool = True) -> Table:
    """Parse a table. A header is a row that names two of `columns`. Blank rows, and titles above it, are skipped.

    Quotes are read as in CSV, and those that break CSV's rules are text. In a table with no header, every quote is
    text if `quoting` is false, or if it has pipes or tabs and shows no sign that a CSV writer saved it.
    """
    text = re.sub(r"\Asep=.(?=\n)", "", text)  # a hint for Excel
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if re.search(r"[^\s|;,]", line)]
    if found := _header(lines, columns):
        header, separator = found
        return Table(header, list(_unquoted([line for line in lines if line[0] > header.line], separator)))
    separator = _separator([line for _, line in lines[:_SAMPLED_ROWS]])
    literal = [Row(number, [cell.strip() for cell in line.split(separator)]) for number, line in lines]
    if not quoting or '"' not in text:
        return Table(None, literal)
    unquoted = list(_unquoted(lines, separator))
    return Table(None, unquoted if separator not in _RARE_IN_TEXT or _is_csv(literal, unquoted) else literal)


def _header(lines: Sequence[_Line], columns: Collection[str]) -> tuple[Row, str] | None:
    for index, (number, line) in enumerate(lines[: _MAX_TITLE_ROWS + 1]):
        separator = _separator([line])
        names = [re.sub(r"[\s-]+", "_", cell.strip().strip('"#').strip().lower()) for cell in line.split(separator)]
        if len(set(names) & set(columns)) >= 2:
            titles = _unquoted(lines[:index], separator)
            return None if any(any(title.cells[1:]) for title in titles) else (Row(number, names), separator)
    return None


def _separator(lines: Sequence[str]) -> str:
    """A pipe or tab if most rows have one outside quotes, and otherwise the separator that comes first."""
    bare = [re.sub(r'(?:^|(?<=[,;]))"[^"]*"', "", line.strip()) for line in lines]
    rare = max(_RARE_IN_TEXT, key="".join(bare).count)
    first = re.search("[|\t,;]", "".join(bare))
    return first[0] if first and 2 * sum(rare in line for line in bare) <= len(bare) else rare


def _unquoted(lines: Sequence[_Line], separator: str) -> Iterator[Row]:
    """A quoted cell may run over several lines, but a quote that is left open never swallows a row."""
    start = 0
    while start < len(lines):
        number, line = lines[start]
        cells, used = line.split(separator), 1
        if '"' in line:
            following = (lines[index][1].rstrip(" ") + "\n" for index in range(start, len(lines)))
            reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                record = next(reader)
            except csv.Error:
                record = []
            later = [text for _, text in lines[start + 1 : start + reader.line_num]] if record else []
            if record and all(text.count(separator) < len(record) - 1 for text in later):
                cells, used = record, reader.line_num
            elif record and separator not in _RARE_IN_TEXT:
                raise InputError(
                    f"line {number}: a quote closes on a later line, which could also be a row of its own; "
                    "put each row on one line, and close its quotes"
                )
        if any(cell.strip() for cell in cells):
            yield Row(number, [cell.strip() for cell in cells])
        start += used


def _is_csv(literal: Sequence[Row], unquoted: Sequence[Row]) -> bool:
    """Only a CSV writer quotes an id or doubles the quotes in a cell, or needs quotes to make the rows equally long."""
    if all(re.fullmatch('".*"', row.cells[0]) for row in literal):
        return True
    if any(re.fullmatch(r'"(?:[^"]*"")+[^"]*"', cell) for row in literal for cell in row.cells):
        return True
    return len({len(row.cells) for row in unquoted}) == 1 < len({len(row.cells) for row in literal})
