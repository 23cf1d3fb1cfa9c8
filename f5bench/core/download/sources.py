"""The table of published files: where each comes from, and where it goes in the cache."""

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from f5bench.core import InputError, check_name, look_up, store

_TEXT_SUFFIXES = (".json", ".txt", ".yaml", ".mvn")
# pathlib makes one slash of the two.
_ADDRESS = re.compile(r"hf:/+(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?/(?P<file>[^\\]*[^/\\])")


def hub() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


@dataclass(frozen=True)
class Source:
    """An entry of `assets/published.yaml`, which explains the fields."""

    files: dict[str, str | None] = field(default_factory=dict)
    bytes: int | None = None
    repo: str | None = None
    revision: str | None = None
    tree: str | None = None
    modelscope: str | None = None
    url: str | None = None
    unconfirmed: bool = False
    unpack: bool = False
    arch: dict[str, Any] = field(default_factory=dict)

    @property
    def from_modelscope(self) -> bool:
        preferred = os.environ.get("F5BENCH_HUB") or "huggingface"
        check_name("F5BENCH_HUB", preferred, ("huggingface", "modelscope"))
        return bool(self.modelscope) and (preferred == "modelscope" or not (self.repo or self.url))

    def address(self, file: str) -> str:
        if self.from_modelscope:
            host = (os.environ.get("MODELSCOPE_ENDPOINT") or "https://modelscope.cn").rstrip("/")
            return f"{host}/models/{self.modelscope}/resolve/master/{quote(file)}"
        repo = f"datasets/{self.repo}" if self.tree else self.repo
        base = self.url or f"{hub()}/{repo}/resolve/{self.revision or 'main'}"
        return f"{base}/{quote(file)}"


@dataclass(frozen=True)
class File:
    """One file of the entry `name`. Its `remote` path is the one within the repository."""

    name: str
    source: Source
    remote: str
    digest: str | None = None
    bytes: int | None = None

    @property
    def path(self) -> Path:
        return folder(self.name) / (self.remote if self.source.tree else Path(self.remote).name)

    @property
    def partial(self) -> Path:
        """Where it is kept until it is complete and checked."""
        return folder(self.name) / ".incoming" / self.path.relative_to(folder(self.name))

    @property
    def is_main(self) -> bool:
        return self.remote == next(iter(self.source.files), self.source.tree)

    @property
    def may_differ_on_modelscope(self) -> bool:
        return bool(self.source.modelscope) and self.remote.endswith(_TEXT_SUFFIXES)


def replaced_table() -> Path | None:
    """The table that F5BENCH_TABLE names in place of the bundled one."""
    return Path(name) if (name := os.environ.get("F5BENCH_TABLE")) else None


@functools.cache
def _parsed(path: Path, digest: str) -> Any:
    return store.read_yaml(path)


def table() -> dict[str, Source]:
    path = replaced_table() or store.ASSETS / "published.yaml"
    try:
        return {name: Source(**entry) for name, entry in _parsed(path, store.digest(path)).items()}
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a table of published files: {error}") from error


def files_of(name: str) -> list[File]:
    """The main file comes first. A data set's folder counts as one file."""
    source = look_up("published file", name, table())
    (main, digest), *others = (source.files or {str(source.tree): None}).items()
    return [File(name, source, main, digest, source.bytes), *(File(name, source, *other) for other in others)]


def is_address(source: str | Path) -> bool:
    return str(source).startswith("hf:/")


def file_at(address: str | Path) -> File:
    """The file at hf://OWNER/REPOSITORY[@REVISION]/FILE. A published file keeps its pinned revision and digest."""
    parts = _ADDRESS.fullmatch(str(address))
    if not parts or {"", ".", ".."} & set(parts["file"].split("/")):
        raise InputError(f"{address} is not an address of the form hf://OWNER/REPOSITORY/FILE")
    repo, revision, remote = parts.groups()
    for name, source in table().items():
        if source.repo == repo and remote in source.files and revision in (None, source.revision):
            return next(file for file in files_of(name) if file.remote == remote)
    name = Path("hub", repo, revision or "main", remote).parent.as_posix()
    return File(name, Source({remote: None}, repo=repo, revision=revision, unconfirmed=True), remote)


def name_of(digest: str) -> str | None:
    return next((name for name, source in table().items() if digest in source.files.values()), None)


def folder(name: str) -> Path:
    return store.cache_folder() / "published" / name


def unpacked_folder(name: str) -> Path:
    return folder(name) / "unpacked"
