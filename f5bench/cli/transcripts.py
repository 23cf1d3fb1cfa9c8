"""The `wer` command: score pairs of texts exactly as the papers' scripts do."""

import json
import logging
import re

from f5bench.cli.commands import Wer
from f5bench.cli.output import print_json, print_table
from f5bench.cli.parsing import Call
from f5bench.core import InputError, Json, languages, store
from f5bench.metrics import wer
from f5bench.testsets.lists import check_no_surrogate

log = logging.getLogger(__name__)

_FIELDS = ("lang", "reference", "hypothesis")
_MAX_CHARACTERS = 100_000
_UNUSUAL_SPACE = re.compile(r"\S[^\S ]\S")


def _scored(line: str, protocol: str | None) -> Json:
    row = store.json_row(line)
    if missing := [key for key in _FIELDS if not isinstance(row.get(key), str)]:
        raise InputError(f"a row needs {missing[0]}, as text")
    check_no_surrogate("the row", json.dumps(row, ensure_ascii=False))
    if max(len(row[key]) for key in _FIELDS) > _MAX_CHARACTERS:
        raise InputError(f"a text is longer than the limit, {_MAX_CHARACTERS} characters")
    protocol = protocol or languages.scored(_code(row)).protocol
    return row | {"wer": wer.errors(row["reference"], row["hypothesis"], _code(row), protocol, published=True).wer}


def _code(row: Json) -> str:
    return str(row["lang"]).strip().lower()


def wer_command(call: Call) -> None:
    asked = call.read(Wer)
    path, protocol = asked.file, asked.protocol
    rows = {}
    for number, line in enumerate(store.read_text(path).split("\n"), 1):
        try:
            if line.strip():
                rows[number] = _scored(line, protocol)
        except (InputError, ValueError) as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    if not rows:
        raise InputError(f"{path} has no rows")
    if joined := [number for number, row in rows.items() if _joins_words(row)]:
        cause = "as in the original scripts, a no-break space, tab or line break makes two words one"
        log.warning("%s, line %d (%d in all): %s", path, joined[0], len(joined), cause)
    (print_json if call.wants_json else _print_rates)(list(rows.values()))


def _joins_words(row: Json) -> bool:
    counts_words = languages.scored(_code(row)).unit == "words"
    return counts_words and bool(_UNUSUAL_SPACE.search(f"{row['reference']} {row['hypothesis']}"))


def _print_rates(rows: list[Json]) -> None:
    rates = [row["wer"] for row in rows if row["wer"] is not None]
    body = [
        [row["reference"], row["hypothesis"], "" if row["wer"] is None else f"{100 * row['wer']:.2f}"] for row in rows
    ]
    mean = f"{100 * sum(rates) / len(rates):.2f}%" if rates else "undefined"
    title = " or ".join(sorted({wer.title(_code(row)) for row in rows}, reverse=True))
    print_table([["Reference", "Hypothesis", title], *body], [f"Mean of the {len(rates)} defined rates: {mean}"])
