"""The three forms of a test list: LibriSpeech-PC's tabs, Seed-TTS's pipes, and our JSONL."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from f5bench import store
from f5bench.core import Case, InputError, check_name, refuse

MAX_ROWS = 200_000
MAX_CHARACTERS = 5000  # in one text
_MAX_ID_BYTES = 200
_JSON_FIELDS = ("id", "text", "prompt_audio", "prompt_text", "speaker", "recording")


def read(path: Path, data_root: Path | None = None, *, published: bool = False) -> list[Case]:
    """Audio paths are relative to `data_root` if it is given, and otherwise to the list's folder.

    A `published` list is taken as it is, even where it looks as if a spreadsheet had saved it.
    """
    lines = enumerate(store.read_text(path).split("\n"), 1)
    rows = [(number, line) for number, line in lines if line.replace("|", "").strip()]
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{path} has {len(rows)} rows; a list has from 1 to {MAX_ROWS}")
    parse, root = _parser(rows[0][1]), data_root or path.parent
    cases: list[Case] = []
    problems = []
    first_seen: dict[str, int] = {}
    for number, line in rows:
        try:
            if not published and parse is not _from_json:
                _check_unquoted(line)
            case = replace(_checked(parse(line, root)), published=published or parse is _from_librispeech)
        except InputError as error:
            problems.append(f"line {number}: {error}")
            continue
        if (first := first_seen.setdefault(case.id.casefold(), number)) != number:
            problems.append(f"lines {first} and {number} have the same id, {case.id}")
        if parse is _from_seedtts and cases and (case.prompt_text is None) != (cases[0].prompt_text is None):
            problems.append(
                f"line {number}: unlike the first row, it has {'both texts' if case.prompt_text else 'only one text'}"
            )
        cases.append(case)
    refuse(f"{path} cannot be read as a test list", problems)
    return cases


def _parser(line: str) -> Callable[[str, Path], Case]:
    if re.match(r"\s*(\{|\[\s*(\{|$))", line):  # a JSON array is refused as such
        return _from_json
    return _from_librispeech if line.strip().count("\t") > line.count("|") else _from_seedtts


def _fields(line: str, separator: str) -> list[str]:
    """Neither form has quoting: a quote is text."""
    fields = [field.strip() for field in line.split(separator)]
    while not fields[-1]:
        fields.pop()
    return fields


def _check_unquoted(line: str) -> None:
    fields = [field.strip() for field in re.split(r"[|\t]", line.strip())]
    if all(re.fullmatch('".*"', field) for field in fields):
        raise InputError("every field is in quotes; save the list without quoting")
    for field in fields:
        if re.fullmatch(r'"(?:[^"]*"")+[^"]*"', field):
            raise InputError(f"{field[:40]} has a spreadsheet's doubled quotes; save the list without quoting")


def _path(root: Path, name: str) -> Path:
    return root / name.strip().replace("\\", "/")


def _identifier(name: str) -> str:
    return re.sub(r"(?i)\.(wav|flac)$", "", name.strip())


def _stated_recording(root: Path, name: str) -> Path:
    if not os.path.isfile(path := _path(root, name)):  # noqa: PTH113 (Path.is_file raises for a very long name)
        raise InputError(f"{name[:80]!r} stands where the recording's path goes, and is no file in {root}")
    return path


def _if_present(path: Path) -> Path | None:
    return path if path.is_file() else None


def _from_librispeech(line: str, root: Path) -> Case:
    fields = _fields(line, "\t")
    if len(fields) != 6:
        raise InputError(f"{len(fields)} tab-separated fields, not 6 (id, seconds and text of prompt and target)")
    prompt, target = _identifier(fields[0]), _identifier(fields[3])
    for name in (prompt, target):
        if not re.fullmatch(r"\d{1,9}-\d{1,9}-\d{1,9}", name):
            raise InputError(f"{name[:40]!r} is no LibriSpeech id (speaker-chapter-number)")

    def clip(name: str) -> Path:
        return root.joinpath("LibriSpeech", "test-clean", *name.split("-")[:2], f"{name}.flac")

    # Upstream puts a space before these targets, and it counts toward their length.
    return Case(target, f" {fields[5]}", clip(prompt), fields[2], prompt.split("-")[0], _if_present(clip(target)))


def _from_seedtts(line: str, root: Path) -> Case:
    rest: list[str] = []
    match _fields(line, "|"):
        case [name, text, prompt]:
            prompt_text = ""
        case [name, prompt_text, prompt, text, *rest] if len(rest) <= 1:
            pass
        case fields:
            raise InputError(
                f"{len(fields)} pipe-separated fields, not id|prompt text|prompt audio|text with an optional "
                "|recording (a list is separated by pipes or tabs, or is JSONL)"
            )
    name = _checked_id(_identifier(name))
    recording = _stated_recording(root, rest[0]) if rest else _if_present(root / "wavs" / f"{name}.wav")
    return Case(name, text, _path(root, prompt), prompt_text or None, prompt, recording)


def _from_json(line: str, root: Path) -> Case:
    given = {}
    for key, value in store.json_row(line).items():
        check_name("field", key, _JSON_FIELDS)
        if isinstance(value, list | dict | bool):
            raise InputError(f"{key} must be text")
        given[key] = "" if value is None else str(value).strip()
    if lacking := [key for key in _JSON_FIELDS[:3] if not given.get(key)]:
        raise InputError(f"no {lacking[0]}")
    return Case(
        _checked_id(_identifier(given["id"])),
        given["text"],
        _path(root, given["prompt_audio"]),
        given.get("prompt_text") or None,
        given.get("speaker") or given["prompt_audio"],
        _stated_recording(root, given["recording"]) if given.get("recording") else None,
    )


def _checked_id(name: str) -> str:
    if not 0 < len(name.encode()) <= _MAX_ID_BYTES or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(f"the id {name[:40]!r} must be a file name: 1 to {_MAX_ID_BYTES} bytes, with no slash")
    return name


def _spaced(text: str) -> str:
    return re.sub(r"[\s\x00]", " ", text)


def _checked(case: Case) -> Case:
    # A no-break space looks like a space, but would join two words into one.
    case = replace(case, text=_spaced(case.text), prompt_text=case.prompt_text and _spaced(case.prompt_text))
    if max(len(case.text), len(case.prompt_text or "")) > MAX_CHARACTERS:
        raise InputError(f"a text is longer than the limit, {MAX_CHARACTERS} characters")
    if not any(character.isalnum() for character in case.text):
        raise InputError(f"the text {case.text[:40]!r} has no word to score")
    return case
