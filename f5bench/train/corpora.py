"""The layouts of training corpora. Each reader streams its rows, and leaves the judging of them to `prepare`."""

import csv
import functools
import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from f5bench import audio, store
from f5bench.core import InputError
from f5bench.train.manifest import Manifest

_FULL_WIDTH = str.maketrans(",!?", "，！？")
_EMILIA_RULES = {"zh": ("いて", 2), "en": ("いてا", 4)}  # foreign characters, and the length of a repeat that counts
_MOST_REPEATS = 10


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


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    lines = enumerate(store.read_text(path).split("\n"), 1)
    return ((f"{path}, line {number}", line) for number, line in lines if line.strip())


def _csv_lines(text: str) -> Iterator[tuple[int, str]]:
    """A quoted cell may run on over lines that name no audio file, so a quote left open swallows no rows."""
    start, held = 1, ""
    for number, line in enumerate(io.StringIO(text.replace("\u00a0", " ")), 1):
        if held.count('"') % 2 and not any(suffix in line.lower() for suffix in audio.SUFFIXES):
            held = f"{held.rstrip()} {line}"
        else:
            yield start, held
            start, held = number, line
    yield start, held


def own_csv(path: Path) -> Iterator[Row]:
    """A header with `audio_file` and `text`, and perhaps `speaker`. Relative paths start from its folder."""
    text = store.read_text(path)
    first = next((line for line in io.StringIO(text) if line.strip("|\t;, \n")), "")
    delimiter = max("|\t;,", key=first.count)
    header: list[str] = []
    for number, line in _csv_lines(text):
        place = f"{path}, line {number}"
        try:
            cells = next(csv.reader([line], delimiter=delimiter, strict=True, skipinitialspace=True), [])
        except csv.Error:  # quotes that are not CSV's are text
            cells = line.split(delimiter)
        cells = [cell.strip() for cell in cells]
        if not any(cells):
            continue
        if not header:
            header = [cell.lower().replace(" ", "_") for cell in cells]
            if header.count("audio_file") != 1 or header.count("text") != 1:
                raise InputError(f"{place}: the header must name audio_file and text, as in audio_file|text")
            while not header[-1]:
                header.pop()
        elif any(cells[len(header) :]):
            yield Row(place, fault=f"more fields than the header; quote a text that holds {delimiter!r}")
        else:
            row = dict(zip(header, cells, strict=False))
            file = path.parent / row.get("audio_file", "").replace("\\", "/")
            yield Row(place, str(file), row.get("text", ""), row.get("speaker", ""))


def ljspeech(folder: Path) -> Iterator[Row]:
    for place, line in _lines(folder / "metadata.csv"):
        match line.split("|"):
            case [name, _, normalised]:
                yield Row(place, str(folder / "wavs" / f"{name}.wav"), normalised, "LJ")
            case _:
                yield Row(place, fault="not three fields")


def librispeech(folder: Path) -> Iterator[Row]:
    for file in _files(folder, "*.trans.txt"):
        for place, line in _lines(file):
            name, _, text = line.partition(" ")
            yield Row(place, str(file.with_name(f"{name}.flac")), text.strip().lower(), name.split("-")[0])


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
        return Row(
            place,
            str(file) if file else f"{folder}/{entry['wav']}",
            entry["text"] + "",
            speaker,
            float(entry["duration"]),
            "speaker that upstream drops" if not file and speaker in _dropped_speakers() else None,
            "en" if file else entry["language"],
        )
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
    if row.emilia_language not in _EMILIA_RULES:
        return row
    foreign, size = _EMILIA_RULES[row.emilia_language]
    if any(character in row.text for character in foreign):
        return replace(row, fault="characters of another language")
    pieces = [row.text[at : at + size] for at in range(len(row.text) - size + 1)]
    if len(pieces) - len(set(pieces)) >= _MOST_REPEATS and max(Counter(pieces).values()) > _MOST_REPEATS:
        return replace(row, fault="repetitive text")
    return replace(row, text=row.text.translate(_FULL_WIDTH)) if row.emilia_language == "zh" else row


def prepared(folder: Path) -> Iterator[Row]:
    """A folder that already holds a manifest, such as one whose rows are parts of files."""
    source = Manifest(folder)
    for index in range(len(source)):
        clip = source[index]
        yield Row(f"{source.path}, row {index}", clip.audio, clip.text, clip.speaker, clip.seconds, start=clip.start)


READERS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "csv": own_csv,
    "prepared": prepared,
    **{read.__name__: read for read in (ljspeech, librispeech, libritts, emilia, emilia_webdataset, wenetspeech4tts)},
}
SECONDS_LIMITS = {"ljspeech": (0.4, 30.0), "libritts": (0.4, 30.0)}  # upstream's, where it has its own
