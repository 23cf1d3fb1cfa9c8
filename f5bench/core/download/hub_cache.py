"""The user's Hugging Face cache, which other programs may have filled."""

import functools
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from f5bench.core import store
from f5bench.core.download.sources import File, hub
from f5bench.core.download.transfer import Session


def _repository(repo: str, kind: str = "models") -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / f"{kind}--{repo.replace('/', '--')}"


def _snapshot(repository: Path, revision: str | None) -> Path:
    """It may not exist."""
    reference = repository / "refs" / (revision := revision or "main")
    return repository / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision)


def copy_of(file: File) -> Path | None:
    """The file in any revision that has its digest. Where no digest is sure, the revision must vouch for the file."""
    if not (source := file.source).repo:
        return None
    repository = _repository(source.repo, "datasets" if source.tree else "models")

    def holds(snapshot: Path, remote: str, digest: str | None) -> bool:
        return digest is not None and (snapshot / remote).is_file() and store.digest(snapshot / remote) == digest

    def vouches(snapshot: Path) -> bool:
        """It is the pinned revision, or it has the same main file."""
        main = next(iter(source.files.items()), ("", None))
        return snapshot == _snapshot(repository, source.revision) or holds(snapshot, *main)

    unsure = file.digest is None or source.unconfirmed
    for snapshot in sorted(repository.glob("snapshots/*")):
        copy = snapshot / file.remote
        if copy.exists() and (holds(snapshot, file.remote, file.digest) or (unsure and vouches(snapshot))):
            return copy
    return None


def link(copy: Path, path: Path) -> None:
    """A hard link outlasts a cleaning of the other cache, but it cannot cross file systems."""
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
    """A model that is not in the table goes to the Hugging Face cache, where other programs find it too."""
    attempt = functools.partial(huggingface_hub.snapshot_download, repo, allow_patterns=patterns, endpoint=hub())
    with closing(Session()) as session:
        return Path(str(session.retrying(f"{hub()}/{repo}", attempt)))
