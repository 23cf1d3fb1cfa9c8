"""Published files: fetched once into the cache, or put there by hand, and checked before every use."""

import functools
import logging
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from f5bench import store
from f5bench.core import InputError, look_up, refuse

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """An entry of `assets/published.yaml`, which explains the fields."""

    files: dict[str, str | None]
    repo: str | None = None
    revision: str | None = None
    url: str | None = None
    unconfirmed: bool = False
    unpack: bool = False

    def address(self, file: str) -> str:
        folder = self.url or f"https://huggingface.co/{self.repo}/resolve/{self.revision or 'main'}"
        return f"{folder}/{file}"


def replaced_table() -> Path | None:
    return Path(name) if (name := os.environ.get("F5BENCH_TABLE")) else None


@functools.cache
def _parsed(path: Path, digest: str) -> Any:
    return store.read_yaml(path)


def table() -> dict[str, Source]:
    path = replaced_table() or store.ASSETS / "published.yaml"
    try:
        return {name: Source(**entry) for name, entry in _parsed(path, store.digest(path)).items()}
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path} is no table of published files: {error}") from error


def name_of(digest: str) -> str | None:
    return next((name for name, source in table().items() if digest in source.files.values()), None)


def folder(name: str) -> Path:
    return store.cache_folder() / "published" / name


def is_cached(name: str) -> bool:
    return name in table() and all((folder(name) / Path(file).name).exists() for file in table()[name].files)


def fetch(names: Iterable[str]) -> None:
    """Have every file of `names` in the cache, or raise one error for all those that cannot be had."""
    problems = []
    for name in dict.fromkeys(names):
        source = look_up("published file", name, table())
        for file in source.files:
            try:
                _fetch(source, file, folder(name) / Path(file).name)
            except InputError as error:
                problems.append(str(error))
    refuse("these files cannot be had", problems, shown=len(problems))


def fetch_file(name: str) -> Path:
    """The main file of `name`; for an archive, the folder that it is unpacked into."""
    fetch([name])
    source = table()[name]
    path = folder(name) / Path(next(iter(source.files))).name
    return _unpacked(path) if source.unpack else path


def _fetch(source: Source, file: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        if path.exists():
            if not _is_intact(source, file, path):
                raise InputError(f"{path} is not the published file (its SHA-256 differs); remove it to fetch it again")
            return
        by_hand = f"\n    get it from {source.address(file)}\n    and save it as {path}"
        arrived = _download(source, file, path.with_name(".incoming"), by_hand)
        if not _is_intact(source, file, arrived):
            arrived.unlink()
            raise InputError(f"{file} arrived damaged (its SHA-256 differs); try again, or{by_hand}")
        arrived.replace(path)


def _download(source: Source, file: str, incoming: Path, by_hand: str) -> Path:
    import pooch
    from huggingface_hub import hf_hub_download

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        if source.repo:
            return Path(
                hf_hub_download(
                    source.repo,
                    file,
                    revision=source.revision,
                    local_dir=incoming,
                    endpoint=os.environ.get("HF_ENDPOINT"),
                )
            )
        return Path(pooch.retrieve(source.address(file), None, file, incoming, progressbar=True))
    except Exception as error:  # the two libraries and their HTTP clients share no narrower class
        raise InputError(f"{file}: {describe(error)}{by_hand}") from error


def describe(error: BaseException) -> str:
    """The first line of what lies at the bottom of a failed download."""
    while error.__cause__ is not None:
        error = error.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0][:120]


def _is_intact(source: Source, file: str, path: Path) -> bool:
    if source.files[file] in (None, store.digest(path)):
        return True
    if source.unconfirmed:
        log.warning("%s differs from the only digest known for it, which is of a copy", file)
    return source.unconfirmed


def _unpacked(archive: Path) -> Path:
    target = archive.with_name("unpacked")
    with FileLock(archive.with_name(".lock")):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=archive.parent) as scratch, tarfile.open(archive) as tar:
                try:
                    tar.extractall(Path(scratch, "content"), filter="data")
                except tarfile.TarError as error:
                    raise InputError(f"{archive} cannot be unpacked safely: {error}") from error
                shutil.move(Path(scratch, "content"), target)
    return target
