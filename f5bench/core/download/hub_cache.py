"""The user's Hugging Face cache, which other programs may have filled."""

import functools
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from f5bench.core import store
from f5bench.core.download.sources import File, hub
from f5bench.core.download.transfer import Session


def _repository(repo: str, kind: str = "models") -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / f"{kind}--{repo.replace('/', '--')}"


def _snapshot(repository: Path, revision: str) -> Path:
    reference = repository / "refs" / revision
    return repository / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision)


def copy_of(file: File) -> Path | None:
    """The cached file that has the right digest, in any revision.

    If the digest is not known for sure, the revision must be the pinned one, or have the same main file.
    """
    source = file.source
    if not source.repo:
        return None
    repository = _repository(source.repo, "datasets" if source.tree else "models")
    pinned, main = _snapshot(repository, source.revision or "main"), next(iter(source.files.items()), ("", None))
    unsure = file.digest is None or source.unconfirmed
    for snapshot in sorted(repository.glob("snapshots/*")):
        trusted = unsure and (snapshot == pinned or _holds(snapshot, *main))
        if (snapshot / file.remote).exists() and (trusted or _holds(snapshot, file.remote, file.digest)):
            return snapshot / file.remote
    return None


def _holds(snapshot: Path, remote: str, digest: str | None) -> bool:
    return digest is not None and (snapshot / remote).is_file() and store.digest(snapshot / remote) == digest


def link(copy: Path, path: Path) -> None:
    """A hard link survives when the other cache is cleaned, but it cannot cross file systems."""
    with store.replacing(path) as partial:
        try:
            partial.hardlink_to(copy.resolve())
        except OSError:
            partial.symlink_to(copy.resolve())


def cached_model(repo: str, layouts: Sequence[Sequence[str]]) -> Path | None:
    """A revision of a model that has all the files of one of `layouts`. The main branch is preferred."""
    repository = _repository(repo)
    for snapshot in [_snapshot(repository, "main"), *sorted(repository.glob("snapshots/*"))]:
        if any(all((snapshot / file).is_file() for file in layout) for layout in layouts):
            return snapshot
    return None


def fetch_model(repo: str, patterns: list[str]) -> Path:
    """Download the files that match `patterns` into the Hugging Face cache. This is for a model not in the table."""
    attempt = functools.partial(huggingface_hub.snapshot_download, repo, allow_patterns=patterns, endpoint=hub())
    with Session() as session:
        return Path(str(session.retry(f"{hub()}/{repo}", attempt)))
