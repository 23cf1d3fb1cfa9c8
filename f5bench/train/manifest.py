"""The manifest of a training corpus: a memory-mapped Arrow file, one clip a row."""

import functools
import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from f5bench.core import InputError, Json, store

_TYPES = {"audio": "str", "start": "float64", "seconds": "float64", "text": "str", "speaker": "str", "stamp": "int64"}
SCHEMA = pa.schema(_TYPES)
SECONDS_LIMITS = (0.3, 30.0)  # the clip lengths that are trained on, as in upstream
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
    """A hash of the file's content. Moved audio keeps its stamp, and edited audio gets a new one."""
    return int(store.digest(Path(file))[:15], 16)


def write(path: Path, clips: Iterable[Clip], tokeniser: str, *, stamped: bool = False, chosen: bool = False) -> None:
    """`tokeniser` made the vocabulary beside the manifest. If it was `chosen` for this corpus, it replaces a model's.

    `stamped` means that every clip has its file's `stamp`.
    """
    remaining = iter(clips)
    header = {"format": store.FORMAT, "tokeniser": tokeniser, "stamped": stamped} | ({"chosen": True} if chosen else {})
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
        self.is_tokeniser_chosen: bool = header.get("chosen", False)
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
        """A hash of the texts, the audio and their order. It does not depend on where the files are."""
        if not self.stamped:
            return store.digest(self.path)
        found = hashlib.sha256()
        for piece in self.table.select(["start", "seconds", "text", "stamp"]).to_batches():
            found.update(json.dumps(piece.to_pydict()).encode())
        return found.hexdigest()

    def has_same_data(self, old: "Manifest") -> bool:
        """Compare with a manifest whose stamps are not content hashes.

        The names, texts and lengths must agree. The audio must agree too, where the old file still exists.
        """
        return self.stamped and not old.stamped and len(self) == len(old) and all(map(_same_clip, old, self))


def _same_clip(old: Clip, new: Clip) -> bool:
    file = Path(old.audio)
    if (file.name, old.text, old.start, old.seconds) != (Path(new.audio).name, new.text, new.start, new.seconds):
        return False
    if not file.is_file():
        return True
    status = file.stat()
    untouched = old.stamp in (0, status.st_mtime_ns ^ status.st_size)
    return untouched and (old.audio == new.audio or stamp(old.audio) == new.stamp)


def keep_earlier(folder: Path, new: Manifest, vocabulary: str) -> Path | None:
    """Copy the folder's manifest and vocabulary to a subfolder if the new ones differ, since a run may need them."""
    if not (folder / "manifest.arrow").exists():
        return None
    old, tokens = Manifest(folder), folder / "vocab.txt"
    content = old.digest, old.tokeniser, tokens.read_bytes().hex() if tokens.exists() else None
    if content == (new.digest, new.tokeniser, vocabulary.encode().hex()):
        return None
    kept = folder / f"replaced-{store.fingerprint(content)[:8]}"
    for file in filter(Path.exists, (tokens, old.path)):
        with store.replacing(kept / file.name) as partial:
            shutil.copyfile(file, partial)
    return kept


def find_earlier(manifest: Manifest, digest: str) -> Manifest | None:
    """The manifest with this digest among those that `manifest` replaced."""
    kept = map(Manifest, sorted(manifest.path.parent.glob("replaced-*/manifest.arrow")))
    return next((old for old in kept if old.digest == digest), None)
