"""Readers for the layouts of training corpora. Each one streams its rows, and `prepare` checks them."""

import functools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from f5bench.core import InputError, delimited, store
from f5bench.train.manifest import Manifest

_FULL_WIDTH = str.maketrans(",!?", "，！？")
_EMILIA_RULES = {"zh": ("いて", 2), "en": ("いてا", 4)}  # foreign characters, and the length of a repeat that counts
_MAX_REPEATS = 10
_COLUMNS = ("audio_file", "text", "speaker")
_SAMPLE_ROWS = 200  # rows that are examined to find the columns of a table with no header


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # file and line, for messages
    audio: str = ""
    text: str = ""
    speaker: str = ""
    seconds: float | None = None  # if the corpus states it
    fault: str | None = None
    emilia_language: str | None = None  # Emilia's text rules for this language apply
    start: float = 0.0  # within the audio file


def _files(folder: Path, pattern: str) -> Iterator[Path]:
    """In order, a folder at a time, and without the `._` files that macOS leaves in archives."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _files(entry, pattern)
        elif entry.match(pattern):
            yield entry


def _audio_file(folder: Path, name: str) -> str:
    """`name` is a path from `folder`. In upstream's projects it is a file in `wavs/`, perhaps without its `.wav`."""
    name = name.replace("\\", "/")
    path, in_wavs = os.path.join(folder, name), f"{folder}/wavs/{name}"  # noqa: PTH118 (a Path for each row is slow)
    places = [path, in_wavs, f"{in_wavs}.wav"]
    return next(filter(os.path.isfile, places), places[0] if "." in name or "/" in name else places[-1])


def _unnamed_columns(path: Path, rows: list[delimited.Row]) -> Sequence[str]:
    """Without a header, a third column is the speaker only if it holds labels. It could be part of the text."""
    wide = [row.cells for row in rows if any(row.cells[2:])]
    if 2 * len(wide) <= len(rows):
        return _COLUMNS[:2]
    labels = all(re.fullmatch(r"[\w-]+", cells[2]) and not cells[1].isdigit() for cells in wide)
    if labels and len({cells[2] for cells in wide}) <= len({cells[1] for cells in wide}):
        return _COLUMNS
    raise InputError(
        f"{path} has more than two columns, and no header that names audio_file and text. Add one, such as "
        "audio_file|text|speaker, or quote each text that holds the separator. For LJSpeech, give --corpus ljspeech"
    )


def _table(path: Path) -> delimited.Table:
    text = store.read_text(path).replace("\u00a0", " ")
    try:
        return delimited.parse(text, _COLUMNS)
    except InputError as error:
        raise InputError(f"{path}, {error}") from error


def own_csv(path: Path) -> Iterator[Row]:
    """Columns `audio_file`, `text` and perhaps `speaker`, in that order unless a header names them."""
    path = path / "metadata.csv" if path.is_dir() else path
    table = _table(path)
    header = table.header.cells if table.header else _unnamed_columns(path, table.rows[:_SAMPLE_ROWS])
    if header.count("audio_file") != 1 or header.count("text") != 1:
        raise InputError(f"{path}: the header must name audio_file and text once each, as in audio_file|text")
    width = max(place for place, name in enumerate(header, 1) if name)
    for row in table.rows:
        place, cells = f"{path}, line {row.line}", dict(zip(header, row.cells, strict=False))
        if any(row.cells[width:]):
            yield Row(place, fault="too many fields; quote a text that holds the separator")
        else:
            name, words, speaker = (cells.get(column, "") for column in _COLUMNS)
            yield Row(place, _audio_file(path.parent, name), words.replace("\n", " "), speaker)


def ljspeech(folder: Path) -> Iterator[Row]:
    """A name and one or two texts. The second is the normalised one, and is preferred."""
    path = folder / "metadata.csv"
    table = _table(path)
    if table.header or "|" not in store.read_text(path):  # a comma could then be part of a text
        raise InputError(f"{path} is not in LJSpeech's layout, which has pipes and no header; give --corpus csv")
    for row in table.rows:
        place, texts = f"{path}, line {row.line}", [cell for cell in row.cells[1:] if cell] or [""]
        if any(row.cells[3:]):
            yield Row(place, fault="more than three fields")
        else:
            yield Row(place, _audio_file(folder, row.cells[0]), texts[-1].replace("\n", " "), "LJ")


def librispeech(folder: Path) -> Iterator[Row]:
    for file in _files(folder, "*.trans.txt"):
        for number, line in enumerate(store.read_text(file).split("\n"), 1):
            if line.strip():
                name, _, text = line.partition(" ")
                speaker = name.split("-")[0]
                yield Row(f"{file}, line {number}", str(file.with_name(f"{name}.flac")), text.strip().lower(), speaker)


def libritts(folder: Path) -> Iterator[Row]:
    for file in _files(folder, "*.wav"):
        words = file.with_suffix(".normalized.txt")
        text = store.read_text(words).strip() if words.is_file() else ""
        yield Row(str(file), str(file), text, file.name.split("_")[0])


def wenetspeech4tts(folder: Path) -> Iterator[Row]:
    for file in _files(folder, "txts/*.txt"):
        name, _, text = store.read_text(file).partition("\n")[0].partition("\t")
        yield Row(str(file), str(file.parent.parent / "wavs" / f"{name}.wav"), text.strip())


@functools.cache
def _dropped_speakers() -> frozenset[str]:
    return frozenset(store.read_text(store.ASSETS / "emilia_dropped_speakers.txt").split())


def _emilia_row(place: str, text: str, folder: Path, file: Path | None) -> Row:
    try:
        entry = json.loads(text)
        speaker = str(entry.get("speaker", "")) if file else entry["wav"].split("/")[1]
        audio = str(file) if file else f"{folder}/{entry['wav']}"
        fault = "speaker that upstream drops" if not file and speaker in _dropped_speakers() else None
        language = "en" if file else str(entry["language"])
        words = entry["text"] + ""  # raises TypeError unless it is a string
        return Row(place, audio, words, speaker, float(entry["duration"]), fault, language)
    except (ValueError, LookupError, TypeError, AttributeError):
        return Row(place, fault="not an Emilia record")


def emilia(folder: Path) -> Iterator[Row]:
    """`folder` holds the language folders, or is one."""
    for file in sorted([*folder.glob("[!.]*.jsonl"), *folder.glob("*/[!.]*.jsonl")]):
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:  # these lists can be very large
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _emilia_row(f"{file}, line {number}", line, file.parent, None)


def emilia_webdataset(folder: Path) -> Iterator[Row]:
    for file in _files(folder, "*.json"):
        yield _emilia_row(str(file), store.read_text(file), folder, file.with_suffix(".mp3"))


def apply_emilia_rules(row: Row) -> Row:
    """Upstream's filters against code-switching and looping transcripts."""
    if row.fault or row.emilia_language not in _EMILIA_RULES:
        return row
    foreign, size = _EMILIA_RULES[row.emilia_language]
    if any(character in row.text for character in foreign):
        return replace(row, fault="characters of another language")
    pieces = [row.text[at : at + size] for at in range(len(row.text) - size + 1)]
    if len(pieces) - len(set(pieces)) >= _MAX_REPEATS and max(Counter(pieces).values()) > _MAX_REPEATS:
        return replace(row, fault="repetitive text")
    return replace(row, text=row.text.translate(_FULL_WIDTH)) if row.emilia_language == "zh" else row


def prepared(folder: Path) -> Iterator[Row]:
    """A folder that already holds a manifest, such as one whose rows are parts of files."""
    source = Manifest(folder)
    for index, clip in enumerate(source):
        yield Row(f"{source.path}, row {index}", clip.audio, clip.text, clip.speaker, clip.seconds, start=clip.start)


READERS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "csv": own_csv,
    "prepared": prepared,
    **{read.__name__: read for read in (ljspeech, librispeech, libritts, emilia, emilia_webdataset, wenetspeech4tts)},
}
SECONDS_LIMITS = {"ljspeech": (0.4, 30.0), "libritts": (0.4, 30.0)}  # upstream's, where it has its own
