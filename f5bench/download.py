"""Published files: fetched once into the cache, or put there by hand, and checked before every use."""

import functools
import logging
import os
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from filelock import FileLock
from tqdm import tqdm
from tqdm.contrib.concurrent import thread_map

from f5bench import store
from f5bench.core import InputError, check_name, look_up, refuse

log = logging.getLogger(__name__)

_THREADS = 8  # for the thousands of small files in a test set
_RANGE_NOT_SATISFIABLE = 416


def hub() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


@dataclass(frozen=True)
class Source:
    """An entry of `assets/published.yaml`, which explains the fields."""

    files: dict[str, str | None] = field(default_factory=dict)
    repo: str | None = None
    revision: str | None = None
    tree: str | None = None
    modelscope: str | None = None
    url: str | None = None
    unconfirmed: bool = False
    unpack: bool = False
    arch: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """What the entry puts into its folder of the cache."""
        return [self.tree] if self.tree else [Path(file).name for file in self.files]

    def address(self, file: str) -> str:
        preferred = os.environ.get("F5BENCH_HUB") or "huggingface"
        check_name("F5BENCH_HUB", preferred, ("huggingface", "modelscope"))
        if self.modelscope and preferred == "modelscope":
            host = (os.environ.get("MODELSCOPE_ENDPOINT") or "https://modelscope.cn").rstrip("/")
            return f"{host}/models/{self.modelscope}/resolve/master/{quote(file)}"
        repo = f"datasets/{self.repo}" if self.tree else self.repo
        base = self.url or f"{hub()}/{repo}/resolve/{self.revision or 'main'}"
        return f"{base}/{quote(file)}"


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
    return name in table() and all((folder(name) / file).exists() for file in table()[name].names)


def fetch(names: Iterable[str]) -> None:
    """Have every file of `names` in the cache, or raise one error for all those that cannot be had."""
    problems = []
    silent: dict[str, str] = {}  # hosts that gave no answer are not waited for again
    for name in dict.fromkeys(names):
        source = look_up("published file", name, table())
        for file, local in zip(source.files or [str(source.tree)], source.names, strict=True):
            try:
                _have(source, file, folder(name) / local, silent)
            except InputError as error:
                problems.append(str(error))
    refuse("these files cannot be had", problems, shown=len(problems))


def fetch_file(name: str) -> Path:
    """The main file of `name`; for an archive, the folder that it is unpacked into."""
    fetch([name])
    source = table()[name]
    path = folder(name) / source.names[0]
    return _unpacked(path) if source.unpack else path


def _have(source: Source, file: str, path: Path, silent: dict[str, str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        if path.exists():
            if not source.tree and not _is_intact(path, source.files[file], unconfirmed=source.unconfirmed):
                raise InputError(f"{path} is not the published file (its SHA-256 differs); remove it to fetch it again")
            return
        address, incoming = source.address(file), path.with_name(".incoming")
        host = urlsplit(address).netloc
        if (cause := silent.get(host)) is None:
            try:
                if source.tree:
                    _download_tree(source, incoming)
                else:
                    _download(address, incoming / path.name, _expected_digest(source, file))
            except Exception as error:  # the library and its HTTP client share no narrower class
                cause = describe(error)
                if type(error).__name__ in ("ConnectError", "ConnectTimeout"):
                    silent[host] = cause
        if cause is not None:
            page = address.replace("/resolve/", "/tree/") if source.tree else address
            raise InputError(f"{file}: {cause}\n    get it from {page}\n    and save it as {path}")
        (incoming / path.name).replace(path)


def _expected_digest(source: Source, file: str) -> str | None:
    """Where the table's digest is in doubt, the hub says what its own file's is."""
    from huggingface_hub import get_hf_file_metadata

    if source.unconfirmed and source.address(file).startswith(f"{hub()}/"):
        return get_hf_file_metadata(source.address(file)).etag
    return source.files[file]


def _download(address: str, path: Path, digest: str | None, bar: type[Any] | None = None) -> None:
    """`hf_hub_download` starts afresh after a kill, so this calls the function beneath it, which can resume."""
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    path.parent.mkdir(parents=True, exist_ok=True)
    # Only a digest can show that two parts belong together.
    with path.open("ab" if digest else "wb") as file:
        headers = build_hf_headers() if address.startswith(f"{hub()}/") else None  # the token goes nowhere else
        try:
            http_get(address, file, resume_size=file.tell(), headers=headers, tqdm_class=bar, _nb_retries=0)
        except HfHubHTTPError as error:
            if error.response.status_code != _RANGE_NOT_SATISFIABLE:  # which says that nothing was left to fetch
                raise
    if not _is_intact(path, digest):
        path.unlink()
        raise InputError("it arrived damaged (its SHA-256 differs); try again, or")


class _NoBar(tqdm):  # type: ignore[misc]
    def __init__(self, **_: object) -> None:
        super().__init__(disable=True)


def _download_tree(source: Source, incoming: Path) -> None:
    """Each file is checked against the digest that the hub lists for the revision."""
    from huggingface_hub import HfApi

    def get(file: str, digest: str | None) -> None:
        if not (path := incoming / file).resolve().is_relative_to(incoming.resolve()):
            raise InputError(f"the hub lists {file}, which lies outside the data set")
        if not path.exists():
            partial = path.with_name(f".{path.name}.partial")
            _download(source.address(file), partial, digest, bar=_NoBar)
            partial.replace(path)

    info = HfApi(hub()).dataset_info(str(source.repo), revision=source.revision, files_metadata=True, timeout=60)
    listed = (entry for entry in info.siblings or [] if entry.rfilename.startswith(f"{source.tree}/"))
    files = {entry.rfilename: entry.lfs.sha256 if entry.lfs else None for entry in listed}
    if not files:
        raise InputError("the hub lists no files in it")
    thread_map(
        get, list(files), list(files.values()), max_workers=_THREADS, desc=source.tree, unit="file", disable=None
    )


def describe(error: BaseException) -> str:
    """The first line of what lies at the bottom of a failed download."""
    while error.__cause__ is not None:
        error = error.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0][:120]


def _is_intact(path: Path, digest: str | None, *, unconfirmed: bool = False) -> bool:
    if digest in (None, store.digest(path)):
        return True
    if unconfirmed:
        log.warning("%s differs from the only digest known for it, which is of a copy", path.name)
    return unconfirmed


def _unpacked(archive: Path) -> Path:
    target = archive.with_name("unpacked")
    with FileLock(archive.with_name(".lock")):
        if not target.exists():
            with store.replacing_folder(target) as partial, tarfile.open(archive) as tar:
                try:
                    tar.extractall(partial, filter="data")
                except tarfile.TarError as error:
                    raise InputError(f"{archive} cannot be unpacked safely: {error}") from error
    return target
