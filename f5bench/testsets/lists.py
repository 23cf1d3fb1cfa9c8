"""The forms of a test list: a table with a header, Seed-TTS's or LibriSpeech-PC's columns without one, and JSONL."""

import difflib
import functools
import json
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from f5bench.core import Case, InputError, check_name, delimited, refuse, store
from f5bench.core.delimited import Row
from f5bench.core.types import field_name

MAX_ROWS = 200_000
MAX_CHARACTERS = 5000  # in one text
_MAX_ID_BYTES = 200
_FIELDS = ("id", "text", "prompt_audio", "prompt_text", "speaker", "recording", "sim_reference")
_SEEDTTS_COLUMNS = {  # by the number of cells in a row
    2: ("id", "text"),
    3: ("id", "text", "prompt_audio"),
    4: ("id", "prompt_text", "prompt_audio", "text"),
    5: ("id", "prompt_text", "prompt_audio", "text", "recording"),
}
_LIBRISPEECH_ID = re.compile(r"\d{1,9}-\d{1,9}-\d{1,9}")
_SEEDTTS_EN_ID = re.compile(r"common_voice_en_\d+-common_voice_en_\d+")
_AUDIO_SUFFIX = r"\.(wav|flac|mp3|m4a|ogg|opus)"
_SPACE = re.compile(r"[\s\x00]")

_Parser = Callable[[list[str], Path], Case]


def read(path: Path, data_root: Path | None = None, *, published: bool = False) -> list[Case]:
    """Read a test list. Its audio paths are relative to `data_root`, or by default to the list's folder.

    In a `published` list every quote is text, and the cases are scored exactly as the papers' scripts score them.
    Rows of LibriSpeech-PC and English Seed-TTS are recognised, and scored in that way, even without `published`.
    """
    text = store.read_text(path)
    try:
        rows, parse = _rows(text, quoting=not published)
    except InputError as error:
        raise InputError(f"{path} cannot be read as a test list: {error}") from error
    return _cases(path, rows, parse, data_root or path.parent, published)


def of_rows(path: Path, columns: Sequence[str], rows: list[Row], root: Path, *, published: bool = False) -> list[Case]:
    """The cases of rows that another reader found in `path`, with all the checks of `read`."""
    return _cases(path, rows, functools.partial(_from_columns, columns), root, published)


def _cases(path: Path, rows: list[Row], parse: _Parser, root: Path, published: bool) -> list[Case]:
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{path} has {len(rows)} rows; a list has from 1 to {MAX_ROWS}")
    cases: list[Case] = []
    problems = []
    first_seen: dict[str, int] = {}
    for row in rows:
        try:
            case = _checked(parse(row.cells, root), published)
        except InputError as error:
            problems.append(f"line {row.line}: {error}")
            continue
        if (first := first_seen.setdefault(unicodedata.normalize("NFC", case.id).casefold(), row.line)) != row.line:
            problems.append(f"lines {first} and {row.line} have the same id, {case.id}")
        if cases and (difference := _difference(case, cases[0], by_position=parse is _from_seedtts)):
            problems.append(f"line {row.line}: unlike the first row, it has {difference}")
        cases.append(case)
    refuse(f"{path} cannot be read as a test list", problems)
    return _with_speakers(cases, root)


def _rows(text: str, *, quoting: bool) -> tuple[list[Row], _Parser]:
    # A JSON array, or a line above the first object, is refused as bad JSONL.
    if re.match(r'[\s|]*(\{|\[\s*(\{|$)|.*\n\s*\{")', text):
        lines = enumerate(text.split("\n"), 1)
        return [Row(number, [line]) for number, line in lines if line.replace("|", "").strip()], _from_json
    table = delimited.parse(text, _FIELDS, quoting=quoting)
    if table.header:
        return table.rows, functools.partial(_from_columns, _columns(table.header))
    first = table.rows[0].cells if table.rows else []
    is_librispeech = len(first) > 3 and all(_LIBRISPEECH_ID.fullmatch(_identifier(first[at])) for at in (0, 3))
    return table.rows, _from_librispeech if is_librispeech else _from_seedtts


def _difference(case: Case, first: Case, *, by_position: bool) -> str | None:
    """How a row's form differs from the first row's. A row that lost a cell could look like a shorter form."""
    if (case.prompt_audio is None) != (first.prompt_audio is None):
        return "prompt audio" if case.prompt_audio else "no prompt audio"
    if (case.reference is None) != (first.reference is None):
        return "a SIM reference" if case.reference else "no SIM reference"
    if by_position and (case.prompt_text is None) != (first.prompt_text is None):
        return "both texts" if case.prompt_text else "only one text"
    return None


def _with_speakers(cases: Iterable[Case], root: Path) -> list[Case]:
    """Where the prompt's path is used as the speaker, give all paths to the same file the same speaker name."""
    names: dict[str, str] = {}

    @functools.cache
    def speaker(name: str, prompt: Path | None) -> str:
        return names.setdefault(os.path.realpath(prompt), name) if prompt and prompt == _path(root, name) else name

    return [
        case if (name := speaker(case.speaker, case.reference)) == case.speaker else replace(case, speaker=name)
        for case in cases
    ]


def _without_empty_tail(cells: list[str]) -> list[str]:
    return cells[: max((count for count, cell in enumerate(cells, 1) if cell), default=0)]


def _path(root: Path, name: str) -> Path:
    return root / name.strip().replace("\\", "/").replace("\0", " ")


def _identifier(name: str) -> str:
    return re.sub(r"(?i)\.(wav|flac)$", "", name.strip())


def _if_present(path: Path) -> Path | None:
    return path if os.path.isfile(path) else None  # noqa: PTH113 (Path.is_file raises for a very long name)


def _from_librispeech(cells: list[str], root: Path) -> Case:
    if len(fields := _without_empty_tail(cells)) != 6:
        raise InputError(f"{len(fields)} fields, not LibriSpeech-PC's 6 (id, seconds and text of prompt and target)")
    prompt, target = _identifier(fields[0]), _identifier(fields[3])
    for name in (prompt, target):
        if not _LIBRISPEECH_ID.fullmatch(name):
            raise InputError(f"{name[:40]!r} is not a LibriSpeech id (speaker-chapter-number)")

    def clip(name: str) -> Path:
        return root.joinpath("LibriSpeech", "test-clean", *name.split("-")[:2], f"{name}.flac")

    text = f" {fields[5]}"  # upstream puts a space before these targets, and it counts toward their length
    recording = _if_present(clip(target))
    # The published texts are all ASCII, so any other was typed by the user.
    return Case(target, text, clip(prompt), fields[2], prompt.split("-")[0], recording, published=text.isascii())


def _from_seedtts(cells: list[str], root: Path) -> Case:
    fields = _without_empty_tail(cells) or cells
    if len(fields) == 3 < len(cells):
        raise InputError("the fourth field, the text to say, is empty; if the second is that text, end the row sooner")
    if "|" in fields[0]:
        raise InputError("it is separated by pipes, unlike other rows")
    if len(fields) not in _SEEDTTS_COLUMNS:
        raise InputError(
            f"{len(fields)} field(s), not id|prompt text|prompt audio|text with an optional |recording, "
            "id|text|prompt audio, or id|text; for other columns, name them in a header"
        )
    case = _from_columns(_SEEDTTS_COLUMNS[len(fields)], fields, root)
    return replace(case, published=True) if _SEEDTTS_EN_ID.fullmatch(case.id) else case


@functools.lru_cache
def _check_spelling(names: tuple[str, ...]) -> None:
    """An extra field is refused if its name is nearest to that of a known field which the row lacks."""
    for name in names:
        known = _FIELDS if name.lower().startswith("sim") else _FIELDS[:-1]  # "reference" is a common extra field
        if any(nearest not in names for nearest in difflib.get_close_matches(name, known, n=1)):
            check_name("field", name, _FIELDS)


def _columns(header: Row) -> list[str]:
    """An extra column whose name is repeated gets no name, because `--by` could not tell which is meant."""
    names = _without_empty_tail(header.cells)
    _check_spelling(tuple(names))
    for name in _FIELDS:
        if names.count(name) > 1:
            raise InputError(f"line {header.line}: the header names {name} twice")
    if missing := [name for name in _FIELDS[:2] if name not in names]:
        raise InputError(f"line {header.line}: the header names no {missing[0]} column")
    return [name if names.count(name) == 1 else "" for name in names]


def _from_columns(names: Sequence[str], cells: list[str], root: Path) -> Case:
    if any(cells[len(names) :]):
        raise InputError("more fields than the header names; put a text that holds the separator in double quotes")
    case = _from_fields(dict(zip(names, cells, strict=False)), root)
    return replace(case, recording=case.recording or _if_present(root / "wavs" / f"{case.id}.wav"))


def _from_json(cells: list[str], root: Path) -> Case:
    given, row = {}, store.json_row(cells[0])
    _check_spelling(tuple(row))
    for key, value in row.items():
        if key not in _FIELDS:
            given[_printable(key)] = _printable(_extra_value(value))
            continue
        # A float loses its spelling (1.50 is read as 1.5), and NaN stands for a missing value.
        is_lossy = isinstance(value, float) and (key.endswith("text") or not math.isfinite(value))
        if is_lossy or isinstance(value, list | dict | bool):
            raise InputError(f"{key} must be text in double quotes, not {json.dumps(value)[:40]}")
        given[key] = "" if value is None else str(value).strip()
        check_no_surrogate(key, given[key])
    return _from_fields(given, root)


def _extra_value(value: object) -> str:
    """Only a text, a number, true or false can name a group of cases."""
    if isinstance(value, str):
        return value.strip()
    is_plain = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return json.dumps(value) if is_plain else ""


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def check_no_surrogate(name: str, text: str) -> None:
    """Refuse a lone surrogate, which JSON allows but which cannot be printed or stored."""
    if half := re.search(r"[\ud800-\udfff]", text):
        raise InputError(f"{name} holds {half[0]!r}, which is half of a character (a lone surrogate)")


def _from_fields(given: Mapping[str, str], root: Path) -> Case:
    if missing := [key for key in _FIELDS[:2] if not given.get(key)]:
        raise InputError(f"no {missing[0]}")
    name, text = _identifier(given["id"]), given["text"]
    if not 0 < len(name.encode()) <= _MAX_ID_BYTES or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(f"the id {name[:40]!r} must be a file name: 1 to {_MAX_ID_BYTES} bytes, with no slash")
    if re.fullmatch(rf"(?i)\S+{_AUDIO_SUFFIX}", text):
        raise InputError(f"the file name {text[:80]!r} stands where the text to say goes")
    paths = ("prompt_audio", "recording", "sim_reference")
    prompt, recording, reference = (_path(root, given[key]) if given.get(key) else None for key in paths)
    if recording and not (re.fullmatch(rf"(?i){_AUDIO_SUFFIX}", recording.suffix) or _if_present(recording)):
        raise InputError(f"{given['recording'][:80]!r} stands where the recording's path goes, but is not in {root}")
    speaker = given.get("speaker") or given.get("sim_reference") or given.get("prompt_audio") or name
    extra = {field_name(key): value for key, value in given.items() if key and value and key not in _FIELDS}
    prompt_text = given.get("prompt_text") or None
    return Case(name, text, prompt, prompt_text, speaker, recording, sim_reference=reference, fields=extra)


def _checked(case: Case, published: bool) -> Case:
    # A no-break space looks like a space, but would join two words into one.
    text, prompt_text = _SPACE.sub(" ", case.text), case.prompt_text and _SPACE.sub(" ", case.prompt_text)
    case = replace(case, text=text, prompt_text=prompt_text, published=published or case.published)
    if max(len(case.text), len(case.prompt_text or "")) > MAX_CHARACTERS:
        raise InputError(f"a text is longer than the limit, {MAX_CHARACTERS} characters")
    if "\x1b" in f"{case.text}{case.prompt_text}":
        raise InputError("a text holds a terminal's colour codes, which would be scored as letters")
    if not any(character.isalnum() for character in case.text):
        raise InputError(f"the text {case.text[:40]!r} has no word to score")
    return case
