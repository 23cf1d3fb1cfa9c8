"""Files: where they go, their fingerprints, atomic writes, and records that survive a kill."""

import fcntl
import glob
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from f5bench import workers
from f5bench.core import InputError, Json

FORMAT = 1  # of every stored record
ASSETS = Path(__file__).parent / "assets"
MAX_TEXT_BYTES = 200 << 20
_LARGE_BYTES = 32 << 20


def cache_folder() -> Path:
    """Downloads and conversions, shared by every project folder."""
    return Path(os.environ.get("F5BENCH_CACHE") or platformdirs.user_cache_path("f5bench"))


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def slug(name: str) -> str:
    """A folder name for `name`. Different names get different folders, even where letter case is not told apart."""
    return name if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name) else f"{_plain(name)}-{fingerprint(name)[:8]}"


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:48]


def digest(path: Path) -> str:
    """SHA-256 of a file's content."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    status = path.stat()
    if status.st_size < _LARGE_BYTES:
        return _hash(path)
    # Unlike the modification time, the change time cannot be set back, so an edited file is always read again.
    state = [str(path.resolve()), status.st_size, status.st_ino, status.st_ctime_ns]
    return remembered("digests", state, lambda: _hash(path))


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered(kind: str, key: Sequence[object], find: Callable[[], str], *, afresh: bool = False) -> str:
    """What `find` gave for `key` in any earlier command."""
    note = cache_folder() / kind / fingerprint(*key)
    if afresh or not note.exists():
        write(note, find())
    return note.read_text()


def read_text(path: Path) -> str:
    """A user's text file, with its line endings made `\\n` and without a byte-order mark."""
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit for a text file, {MAX_TEXT_BYTES >> 20} MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8; save the file with that encoding") from error


def read_yaml(path: Path) -> Any:
    """YAML 1.2, as DVC reads it: `1e-3` is a number, and a repeated key is an error."""
    try:
        return YAML(typ="safe").load(read_text(path))
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block ends well, so a file that exists is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def check_format(record: Json, source: object) -> None:
    if not isinstance(record.get("format"), int):
        raise InputError(f"{source} was not written by f5bench")
    if record["format"] > FORMAT:
        raise InputError(f"{source} has format {record['format']}, and this f5bench reads up to {FORMAT}: upgrade it")


def write_json(path: Path, record: Json) -> None:
    write(path, json.dumps({"format": FORMAT, **record}, ensure_ascii=False, allow_nan=False, indent=1) + "\n")


def read_json(path: Path) -> Json:
    try:
        record = json.loads(read_text(path))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    check_format(record if isinstance(record, dict) else {}, path)
    return {key: value for key, value in record.items() if key != "format"}


class Records:
    """A JSONL file of records by key, appended to as work finishes. A line that a kill cut short is passed over.

    Appending is not atomic on a network's file system, so each further process has a file of its own beside it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path if workers.is_first() else path.with_suffix(f".worker-{workers.rank()}.jsonl")
        self._by_key: dict[str, list[Json]] = defaultdict(list)
        self._open_line = False
        for file in [*sorted(path.parent.glob(f"{glob.escape(path.stem)}.worker-*.jsonl")), path]:
            content = file.read_bytes() if file.exists() else b""
            self._open_line |= file == self.path and bool(content) and not content.endswith(b"\n")
            for line in content.splitlines():
                try:
                    record = json.loads(line)
                except ValueError:
                    continue
                if isinstance(record, dict):
                    check_format(record, file)
                    self._by_key[record["key"]].append(record["value"])

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def __getitem__(self, key: str) -> Json:
        return self.every(key)[0]

    def every(self, key: str) -> list[Json]:
        """All that was recorded under `key`, each file's latest first."""
        return self._by_key.get(key, [])[::-1]

    def add(self, records: Iterable[tuple[str, Json]]) -> None:
        new = dict(records)
        lines = [json.dumps({"format": FORMAT, "key": key, "value": value}) for key, value in new.items()]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" * self._open_line + "".join(f"{line}\n" for line in lines))
        self._open_line = False
        for key, value in new.items():
            self._by_key[key].append(value)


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
