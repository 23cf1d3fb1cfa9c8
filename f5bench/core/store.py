"""Files: where they go, their fingerprints, atomic writes, and records that survive a kill."""

import fcntl
import functools
import glob
import hashlib
import json
import os
import re
import shutil
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from f5bench.core import InputError, Json, workers
from f5bench.core.types import fingerprint as fingerprint

FORMAT = 1  # of every stored record
ASSETS = Path(__file__).parents[1] / "assets"
MAX_TEXT_BYTES = 200 << 20
MAX_SETTINGS_BYTES = 1 << 20
_LARGE_BYTES = 32 << 20
_READERS = min(os.cpu_count() or 1, 8)
_Item = TypeVar("_Item")
_Found = TypeVar("_Found")


class Damaged(InputError):
    """A stored JSON file cannot be parsed."""


def cache_folder() -> Path:
    """Downloads and conversions, shared by every project folder."""
    return Path(os.environ.get("F5BENCH_CACHE") or platformdirs.user_cache_path("f5bench"))


def slug(name: str) -> str:
    """A folder name for `name`. Different names get different folders, even if the file system ignores case."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:48]}-{fingerprint(name)[:8]}"


def digest(path: Path) -> str:
    """SHA-256 of a file's content."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    status = path.stat()
    if status.st_size < _LARGE_BYTES:
        return _hash(path)
    # Unlike the modification time, the change time cannot be set back, so an edited file is always read again.
    return _large_digest(str(path.resolve()), status.st_size, status.st_ino, status.st_ctime_ns)


@functools.cache  # for a cache folder that cannot be written
def _large_digest(path: str, *state: int) -> str:
    return remembered("digests", [path, *state], lambda: _hash(Path(path)))


def has_digest(path: Path, expected: str | None) -> bool:
    return path.is_file() and digest(path) == expected


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def code_digest(*patterns: str) -> str:
    """A fingerprint of f5bench's own source files that match the glob `patterns`."""
    return fingerprint([digest(file) for pattern in patterns for file in sorted(ASSETS.parent.glob(pattern))])


def over_files(work: Callable[[_Item], _Found], items: Sequence[_Item]) -> list[_Found]:
    """`map(work, items)` in threads, for work that releases the GIL, such as hashing or decoding a file."""
    if len(items) < 2:
        return list(map(work, items))
    size = max(len(items) // (4 * _READERS), 1)
    parts = (items[start : start + size] for start in range(0, len(items), size))
    with ThreadPoolExecutor(_READERS) as pool:
        return [found for part in pool.map(lambda part: list(map(work, part)), parts) for found in part]


def remembered(kind: str, key: Sequence[object], find: Callable[[], str]) -> str:
    """The result of `find()`, cached on disk under `key`, so that later commands need not compute it."""
    note = cache_folder() / kind / fingerprint(*key)
    if note.exists() and (found := note.read_text()):
        return found
    found = find()
    with suppress(OSError):  # a cache that cannot be written costs only time
        write(note, found)
    return found


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """A user's text file, with its line endings made `\\n` and without a byte-order mark."""
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is larger than the limit for such a file, {most_bytes >> 20} MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8; save the file with that encoding") from error


def json_row(line: str) -> Json:
    """A line of a user's JSONL file, with its keys in lower case."""
    try:
        row = json.loads(line)
    except ValueError as error:
        raise InputError(f"not JSON, of which each line holds one whole object: {error}") from error
    if not isinstance(row, dict):
        raise InputError("not a JSON object; each line holds one")
    return {key.strip().lower(): value for key, value in row.items()}


def read_yaml(path: Path) -> Any:
    """YAML 1.2, as DVC reads it: `1e-3` is a number, and a repeated key is an error."""
    try:
        return YAML(typ="safe").load(read_text(path, MAX_SETTINGS_BYTES))
    except MarkedYAMLError as error:
        cause = ", ".join(filter(None, [error.context, error.problem]))[:300]
        raise InputError(f"{path}, line {error.problem_mark.line + 1}: not valid YAML: {cause}") from error
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from error


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Add `path` to an error that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename is not None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds. So a file that exists is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with _naming(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Like `replacing`, for a new folder. The caller must hold a lock on it."""
    partial = path.with_name(f".{path.name}.incoming")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        with _naming(path):
            yield partial
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def check_output(out: Path, inputs: Mapping[Path, str]) -> None:
    """Refuse to overwrite one of `inputs`, even through a link. `inputs` maps each file to its role."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; give the name of a file to write")
    for path, role in inputs.items():
        if out.resolve() == path.resolve() or (out.exists() and path.exists() and out.samefile(path)):
            raise InputError(f"{out} is {role}; write to another file")


def check_format(record: Json, source: object) -> None:
    if not isinstance(record.get("format"), int):
        raise InputError(f"{source} was not written by f5bench")
    if record["format"] > FORMAT:
        raise InputError(f"{source} has format {record['format']}, and this f5bench reads up to {FORMAT}: upgrade it")


def write_json(path: Path, record: Json, indent: int | None = 1) -> None:
    """Write a record with its format version. A file from a newer version or another program is never replaced."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        start = file.read(32)
        if stated := re.match(rb'{\s*"format": (\d+)', start):
            check_format({"format": int(stated[1])}, path)
        elif not b'{"format":'.startswith(b"".join(start.split())):  # which would be a record that was cut short
            raise InputError(f"{path} was not written by f5bench, so it is not replaced; use another folder")
    write(path, json.dumps({"format": FORMAT, **record}, ensure_ascii=False, allow_nan=False, indent=indent) + "\n")


def read_json(path: Path) -> Json:
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise Damaged(f"{path} is damaged ({error}); the command that wrote it will write it again") from error
    check_format(record if isinstance(record, dict) else {}, path)
    return {key: value for key, value in record.items() if key != "format"}


class Records:
    """A JSONL file of records by key, appended to as work finishes. An incomplete line is skipped.

    Appending is not atomic on a network file system, so each worker but the first has a file of its own.
    Values stay on disk, so that memory does not grow with a test set's embeddings.
    """

    def __init__(self, path: Path) -> None:
        self.path = path if workers.is_first() else path.with_suffix(f".worker-{workers.rank()}.jsonl")
        self._places: dict[str, list[tuple[Path, int, int]]] = defaultdict(list)
        self._open_line = False
        for file in [*sorted(path.parent.glob(f"{glob.escape(path.stem)}.worker-*.jsonl")), path]:
            if file.exists():
                self._index(file, 0)

    def _index(self, file: Path, offset: int) -> None:
        with file.open("rb") as lines:
            lines.seek(offset)
            for line in lines:
                with suppress(ValueError):
                    if isinstance(record := json.loads(line), dict):
                        check_format(record, file)
                        self._places[record["key"]].append((file, offset, zlib.crc32(line)))
                offset += len(line)
                if file == self.path:
                    self._open_line = not line.endswith(b"\n")

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> Json:
        if key not in self:
            raise KeyError(key)
        return next(self.every(key))

    def items(self) -> Iterator[tuple[str, Json]]:
        """Every record, including those that a later one of the same key replaced."""
        return ((key, value) for key in self._places for value in self.every(key))

    def checksum(self, key: str) -> int:
        """The CRC-32 of `self[key]`, without reading it."""
        return self._places[key][-1][2]

    def every(self, key: str) -> Iterator[Json]:
        """Every value that was recorded under `key`, with each file's latest first."""
        for file, offset, _ in reversed(self._places.get(key, [])):
            with file.open("rb") as lines:
                lines.seek(offset)
                value = json.loads(lines.readline())["value"]
            yield value

    def add(self, records: Iterable[tuple[str, Json]]) -> None:
        lines = [json.dumps({"format": FORMAT, "key": key, "value": value}) + "\n" for key, value in records]
        if not lines:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with _naming(self.path), self.path.open("a", encoding="utf-8") as file:
            end = file.tell()
            file.write("".join(["\n", *lines] if self._open_line else lines))
        self._index(self.path, end)


def clear_partial(folder: Path) -> None:
    """Remove what a killed command left half-written."""
    for partial in folder.glob(".*.[0-9]*.partial"):
        partial.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out of `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"another f5bench command is writing to {folder}; wait, or use another folder") from error
        clear_partial(folder)
        yield
    finally:
        os.close(handle)
