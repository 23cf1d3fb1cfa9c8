"""The folder that `prepare` writes: what may be replaced in it, and the earlier manifests that it keeps."""

import shutil
from pathlib import Path

from f5bench.core import InputError, store
from f5bench.train import ownership
from f5bench.train.manifest import Manifest

_KEPT = "replaced-"


def check(folder: Path) -> None:
    """Refuse a folder in which `prepare` would write over a user's file."""
    manifest, vocabulary, report = (folder / name for name in ("manifest.arrow", "vocab.txt", "report.json"))
    ownership.check_record(report, "clips")
    ownership.check_record(folder / "rejected.jsonl", "place")
    if manifest.exists():
        try:
            Manifest(manifest)
        except InputError as error:
            raise InputError(f"{error}. It is left as it is: move it, or give another --out") from error
    if vocabulary.exists():
        written = store.read_json(report).get("vocabulary_digest") if report.exists() else None
        if not manifest.exists() or written not in (None, store.digest(vocabulary)):
            raise ownership.refusal(vocabulary)


def keep_earlier(folder: Path, new: Manifest, vocabulary: str) -> Path | None:
    """Copy the folder's manifest and vocabulary to a subfolder if the new ones differ, since a run may need them."""
    if not (folder / "manifest.arrow").exists():
        return None
    old, tokens = Manifest(folder), folder / "vocab.txt"
    held = old.digest, old.tokeniser, tokens.read_bytes().hex() if tokens.exists() else None
    if held == (new.digest, new.tokeniser, vocabulary.encode().hex()):
        return None
    kept = folder / f"{_KEPT}{store.fingerprint(held)[:8]}"
    for file in filter(Path.exists, (tokens, old.path)):
        with store.replacing(kept / file.name) as partial:
            shutil.copyfile(file, partial)
    return kept


def find_earlier(manifest: Manifest, digest: str) -> Manifest | None:
    """The manifest with this digest among those that `manifest` replaced."""
    kept = map(Manifest, sorted(manifest.path.parent.glob(f"{_KEPT}*/manifest.arrow")))
    return next((old for old in kept if old.digest == digest), None)
