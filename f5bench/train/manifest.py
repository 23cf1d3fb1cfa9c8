"""The manifest of a training corpus: a memory-mapped Arrow file, one clip a row."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from f5bench import store
from f5bench.core import InputError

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
_ROWS_IN_A_PIECE = 50_000


@dataclass(frozen=True, slots=True)
class Clip:
    audio: str  # absolute, or relative to the manifest's folder
    seconds: float
    text: str
    speaker: str = ""
    start: float = 0.0
    stamp: int = 0  # from the file's size and time, so that edited audio makes a different manifest


def write(path: Path, clips: Iterable[Clip], tokeniser: str) -> None:
    """`tokeniser` is the one that the vocabulary beside the manifest was built with."""
    remaining = iter(clips)
    schema = SCHEMA.with_metadata({"f5bench": json.dumps({"format": store.FORMAT, "tokeniser": tokeniser})})
    with store.replacing(path) as partial, pa.ipc.new_file(str(partial), schema) as writer:
        while piece := list(islice(remaining, _ROWS_IN_A_PIECE)):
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

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Manifest, (self.path,)  # a loader process maps the file again

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Clip:
        row = self.table.slice(index, 1).to_pylist()[0]
        return Clip(**row | {"audio": str(self.path.parent / row["audio"])})

    def seconds(self) -> NDArray[np.float64]:
        return np.asarray(self.table["seconds"])
