"""The manifest of a training corpus: a memory-mapped Arrow file, one clip a row."""

import functools
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from f5bench.core import InputError, Json, store

SCHEMA = pa.schema(
    {
        "audio": pa.string(),
        "start": pa.float64(),
        "seconds": pa.float64(),
        "text": pa.string(),
        "speaker": pa.string(),
        "stamp": pa.int64(),
    }
)
SECONDS_LIMITS = (0.3, 30.0)  # of a clip that is trained on, as upstream
_ROWS_PER_BATCH = 50_000


@dataclass(frozen=True, slots=True)
class Clip:
    audio: str  # absolute, or relative to the manifest's folder
    seconds: float
    text: str
    speaker: str = ""
    start: float = 0.0
    stamp: int = 0  # see `stamp`


def stamp(file: str) -> int:
    """A number for the file's content, so that moved audio is the same data and edited audio is not."""
    return int(store.digest(Path(file))[:15], 16)


def write(path: Path, clips: Iterable[Clip], tokeniser: str, *, stamped: bool = False) -> None:
    """`tokeniser` is the one that the vocabulary beside the manifest was built with.

    `stamped` says that every clip carries the `stamp` of its file.
    """
    remaining = iter(clips)
    header = {"format": store.FORMAT, "tokeniser": tokeniser, "stamped": stamped}
    schema = SCHEMA.with_metadata({"f5bench": json.dumps(header)})
    with store.replacing(path) as partial, pa.ipc.new_file(str(partial), schema) as writer:
        while piece := list(islice(remaining, _ROWS_PER_BATCH)):
            writer.write(pa.record_batch([[getattr(clip, name) for clip in piece] for name in SCHEMA.names], SCHEMA))


class Manifest:
    def __init__(self, path: Path) -> None:
        """`path` is the file, or the folder that `f5bench prepare` wrote."""
        self.path = path / "manifest.arrow" if path.is_dir() else path
        try:
            self.table = pa.ipc.open_file(pa.memory_map(str(self.path))).read_all()
        except (FileNotFoundError, pa.ArrowInvalid) as error:
            raise InputError(f"{self.path} is not a manifest; `f5bench prepare --corpus` makes one") from error
        header = json.loads((self.table.schema.metadata or {}).get(b"f5bench", "{}"))
        store.check_format(header, self.path)
        self.tokeniser: str = header["tokeniser"]
        self.stamped: bool = header.get("stamped", False)  # if not, a stamp is the file's time XOR its size, or 0

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Manifest, (self.path,)  # a loader process maps the file again

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Clip:
        return self._clip(self.table.slice(index, 1).to_pylist()[0])

    def __iter__(self) -> Iterator[Clip]:
        return (self._clip(row) for piece in self.table.to_batches() for row in piece.to_pylist())

    def _clip(self, row: Json) -> Clip:
        row["audio"] = str(self.path.parent / row["audio"])
        return Clip(**row)

    def seconds(self) -> NDArray[np.float64]:
        return np.asarray(self.table["seconds"])

    @functools.cached_property
    def digest(self) -> str:
        """Of what is learnt from: the texts, the audio and their order, wherever the files lie."""
        if not self.stamped:
            return store.digest(self.path)
        found = hashlib.sha256()
        for piece in self.table.select(["start", "seconds", "text", "stamp"]).to_batches():
            found.update(json.dumps(piece.to_pydict()).encode())
        return found.hexdigest()

    def has_same_data(self, old: "Manifest") -> bool:
        """Are these the data of `old`, whose stamps do not tell the audio's content?

        Names, texts and lengths must agree. So must the audio, wherever the old file is still there to compare.
        """
        return self.stamped and not old.stamped and len(self) == len(old) and all(map(_same, old, self))


def _same(old: Clip, new: Clip) -> bool:
    file = Path(old.audio)
    if (file.name, old.text, old.start, old.seconds) != (Path(new.audio).name, new.text, new.start, new.seconds):
        return False
    if not file.is_file():
        return True
    status = file.stat()
    untouched = old.stamp in (0, status.st_mtime_ns ^ status.st_size)
    return untouched and (old.audio == new.audio or stamp(old.audio) == new.stamp)
