"""What the cache lacks, and how it is filled. Nothing is written to a cache that lacks nothing."""

import functools
import logging
import shutil
import tarfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from f5bench.core import InputError, refuse, store
from f5bench.core.download import hub_cache
from f5bench.core.download.sources import File, files_of, folder, hub, table
from f5bench.core.download.transfer import Failed, Session

log = logging.getLogger(__name__)

_NOT_HAD = "these files cannot be had"
_THREADS = 8  # for the thousands of small files in a test set
_MOST_NAMED = 50  # of a test set's missing files; for more, the error names their folder


@dataclass(frozen=True)
class Pending:
    """A file of the table's entry `name` that is still to be downloaded."""

    name: str
    file: str
    bytes: int | None


def pending(names: Iterable[str]) -> list[Pending]:
    """Uses no network. A data set that has not been begun is one record, with the name of its folder."""
    return [Pending(file.name, file.remote, file.bytes) for file in _to_download(_files(names))]


def is_cached(name: str) -> bool:
    return name in table() and not pending([name])


def unpacked_folder(name: str) -> Path:
    return folder(name) / "unpacked"


def fetch(names: Iterable[str]) -> None:
    """Have every file of `names` in the cache, or raise one error for all those that cannot be had.

    Of a data set this gets only the index of its files, from which `fetch_part` takes those that are needed.
    """
    files = _files(names)
    _announce([file for file in _to_download(files) if not file.source.tree], [f for f in files if f.source.unpack])
    with ExitStack() as stack:
        session = functools.cache(lambda: stack.enter_context(closing(Session())))  # a full cache needs none
        problems = [_problem(file, functools.partial(_have, file, session)) for file in files]
    refuse(_NOT_HAD, list(filter(None, problems)), shown=len(problems))


def fetch_file(name: str) -> Path:
    """The main file of `name`; for an archive, the folder that it is unpacked into."""
    fetch([name])
    main = files_of(name)[0]
    if main.source.tree and _index_path(main).exists():
        fetch_part(name, store.read_json(_index_path(main))["files"])
    return unpacked_folder(name) if main.source.unpack else main.path


def fetch_part(name: str, paths: Iterable[str]) -> None:
    """Have these files of the data set `name` in its folder. Afterwards, one that is absent is not in the data set."""
    [tree], root = files_of(name), folder(name)
    if not (lacking := [path for path in dict.fromkeys(paths) if not (root / path).exists()]):
        return
    files = [File(name, tree.source, path) for path in lacking]
    with closing(Session()) as session:
        if _index_path(tree).exists() or not all(map(hub_cache.copy_of, files)):
            try:
                index = _index(tree, session)
            except (Failed, OSError) as error:
                raise _not_had(tree, {file.remote: str(error) for file in _to_download(files)}) from error
            files = [File(name, tree.source, path, *index[path]) for path in lacking if path in index]
        if files and (causes := _get_all(tree, files, session)):
            raise _not_had(tree, causes)


def _files(names: Iterable[str]) -> list[File]:
    """An archive that has been unpacked is not needed again."""
    files = [file for name in dict.fromkeys(names) for file in files_of(name)]
    return [file for file in files if not (file.source.unpack and unpacked_folder(file.name).exists())]


def _to_download(files: Iterable[File]) -> list[File]:
    return [file for file in files if not file.path.exists() and not hub_cache.copy_of(file)]


def _announce(files: Sequence[File], archives: Sequence[File] = ()) -> None:
    """Say what will be downloaded, and refuse if the disk has no room for it."""

    def size(path: Path) -> int:
        return path.stat().st_size if path.is_file() else 0

    cache = store.cache_folder()
    to_come = sum(max((file.bytes or 0) - size(file.partial), 0) for file in files)
    # The archives hold compressed audio, so their content is about as large as they are.
    if needed := to_come + sum(file.bytes or size(file.path) for file in archives):
        free = shutil.disk_usage(next(path for path in (cache, *cache.resolve().parents) if path.exists())).free
        if needed > free:
            raise InputError(
                f"the downloads need about {_amount(needed)} in {cache}, and {_amount(free)} are free; "
                "make room, or set F5BENCH_CACHE to a folder on another disk"
            )
    if files:
        unknown = any(file.is_main and file.bytes is None for file in files)
        amount = f"{'more than' if unknown else 'about'} {_amount(to_come)}" if to_come else "size unknown"
        log.info("Downloading %d file%s (%s) to %s", len(files), "s" * (len(files) > 1), amount, cache)


def _amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{max(size / 1e6, 0.1):.1f} MB"


def _lock(name: str) -> FileLock:
    try:
        folder(name).mkdir(parents=True, exist_ok=True)
        (path := folder(name) / ".lock").touch()
    except OSError as error:
        raise Failed(f"the cache cannot be written to ({error.strerror}); F5BENCH_CACHE can name another") from error
    return FileLock(path)


def _have(file: File, session: Callable[[], Session]) -> None:
    if file.source.tree:
        if _to_download([file]):
            _index(file, session())
        return
    if not file.path.exists():
        with _lock(file.name):
            _get(file, session)
    _check(file)
    if file.source.unpack:
        _unpack(file)


def _get(file: File, session: Callable[[], Session]) -> None:
    """The caller holds the lock."""
    if file.path.exists():  # another process was quicker
        return
    if copy := hub_cache.copy_of(file):
        hub_cache.link(copy, file.path)
        return
    # What a killed command left may be wrong, and so may one transfer.
    if not any(_download(file, session()) for _ in range(2)):
        raise Failed("it arrived damaged (its SHA-256 differs); try again, or")
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.partial.replace(file.path)


def _download(file: File, session: Session) -> bool:
    """Did it arrive whole?"""
    partial = file.partial
    digest = None if file.source.from_modelscope and file.may_differ_on_modelscope else file.digest
    if digest is None:  # only a digest can show that parts from two commands belong together
        partial.unlink(missing_ok=True)
    resumed = partial.exists()
    stated = session.save(file.address, partial, progress_bar=not file.source.tree)
    if file.source.unconfirmed:
        digest = stated or (digest if resumed else None)
    if not (whole := digest is None or digest == store.digest(partial)):
        partial.unlink()
    return whole


def _check(file: File) -> None:
    if file.digest is None or file.digest == store.digest(file.path):
        return
    if file.source.unconfirmed:
        _warn_once(f"{file.path} differs from the only digest known for it, which is of a copy")
    elif file.may_differ_on_modelscope and (file.source.from_modelscope or not file.is_main):
        _warn_once(f"{file.path} differs from the pinned file, as a copy from ModelScope may")
    else:
        raise InputError(f"{file.path} is not the published file (its SHA-256 differs); remove it to fetch it again")


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _unpack(archive: File) -> None:
    with _lock(archive.name):
        if not (target := unpacked_folder(archive.name)).exists():
            try:
                with store.replacing_folder(target) as partial, tarfile.open(archive.path) as tar:
                    tar.extractall(partial, filter="data")
            except (tarfile.TarError, EOFError, OSError) as error:
                raise InputError(f"{archive.path} cannot be unpacked safely: {error}") from error


def _index_path(tree: File) -> Path:
    return folder(tree.name) / f".index-{store.fingerprint(tree.source.repo, tree.source.revision, tree.remote)}.json"


def _index(tree: File, session: Session) -> dict[str, tuple[str | None, int | None]]:
    """The digest and size of each file in a data set's folder. One request gets them all, and they are kept."""
    if not (path := _index_path(tree)).exists():
        revision = tree.source.revision or "main"
        answer = session.json(f"{hub()}/api/datasets/{tree.source.repo}/revision/{revision}?blobs=true")
        files = {
            entry["rfilename"]: [(entry.get("lfs") or {}).get("sha256"), entry.get("size")]
            for entry in answer.get("siblings", [])
            if entry["rfilename"].startswith(f"{tree.remote}/") and ".." not in entry["rfilename"].split("/")
        }
        if not files:
            raise Failed("the hub lists no files in it")
        with _lock(tree.name):
            store.write_json(path, {"files": files}, indent=None)
    return store.read_json(path)["files"]


def _get_all(tree: File, files: Sequence[File], session: Session) -> dict[str, str]:
    """Returns the cause for each file that cannot be had."""
    causes = {}

    def get(file: File) -> None:
        try:
            _get(file, lambda: session)
        except (Failed, OSError) as error:
            causes[file.remote] = str(error)

    _announce(_to_download(files))
    # The session closes first, so that Ctrl-C need not wait for a rate limit to end.
    with _lock(tree.name), ThreadPoolExecutor(_THREADS) as pool, closing(session):
        try:
            list(tqdm(pool.map(get, files), tree.name, len(files), leave=False, unit="file", disable=None))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return causes


def _remedy(file: File, cause: object) -> str:
    address = file.address.replace("/resolve/", "/tree/") if file.remote == file.source.tree else file.address
    return f"{file.remote}: {cause}\n    get it from {address}\n    and save it as {file.path}"


def _problem(file: File, attempt: Callable[[], None]) -> str | None:
    try:
        attempt()
    except (Failed, OSError) as error:
        return _remedy(file, error)
    except InputError as error:
        return str(error)
    return None


def _not_had(tree: File, causes: dict[str, str]) -> InputError:
    problems = [_remedy(File(tree.name, tree.source, path), cause) for path, cause in sorted(causes.items())]
    if len(causes) > _MOST_NAMED:
        problems = [_remedy(tree, f"{len(causes)} files are missing, such as {min(causes)} ({causes[min(causes)]})")]
    return InputError("\n  ".join([f"{_NOT_HAD}:", *problems]))
