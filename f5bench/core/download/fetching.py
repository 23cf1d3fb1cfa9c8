"""Filling the cache of published files. Nothing is written to a cache that lacks nothing."""

import functools
import logging
import shutil
import tarfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from f5bench.core import InputError, refuse, store
from f5bench.core.download import hub_cache
from f5bench.core.download.sources import File, file_at, files_of, folder, hub, is_address, table, unpacked_folder
from f5bench.core.download.transfer import Failed, Session

log = logging.getLogger(__name__)
_warn_once = functools.cache(log.warning)

_UNAVAILABLE = "these files cannot be had"
_THREADS = 8  # for the thousands of small files in a test set
_MAX_LISTED = 50  # of a test set's missing files; for more, the error names their folder


def is_cached(name: str) -> bool:
    return name in table() and not _to_download(_files([name]))


def fetch(names: Iterable[str]) -> None:
    """Put every file of these entries of `table()` in the cache, or raise one error for all that fail.

    For a data set, this gets only the index of its files. `fetch_part` gets the files that are needed.
    """
    _fetch(_files(names))


def local_file(source: str | Path) -> Path:
    """The path of a user's file, which is downloaded once if it is on the hub.

    Args:
        source: a path, or an address of the form hf://OWNER/REPOSITORY[@REVISION]/FILE.

    Example:
        local_file("hf://SWivid/F5-TTS/F5TTS_v1_Base/vocab.txt").read_text()
    """
    if not is_address(source):
        return Path(source)
    _fetch([file := file_at(source)])
    return file.path


def _fetch(files: Sequence[File]) -> None:
    problems = []
    _announce([file for file in _to_download(files) if not file.source.tree], [f for f in files if f.source.unpack])
    with Session() if _to_download(files) else nullcontext() as session:  # which takes 25 ms to make
        for file in files:
            try:
                _provide(file, session)
            except (Failed, OSError) as error:
                problems.append(_remedy(file, error))
            except InputError as error:
                problems.append(str(error))
    refuse(_UNAVAILABLE, problems, shown=len(problems))


def fetch_file(name: str) -> Path:
    """Fetch `name`, and return its main file. For an archive, return the folder that it is unpacked into."""
    fetch([name])
    main = files_of(name)[0]
    if main.source.tree and _index_path(main).exists():
        fetch_part(name, store.read_json(_index_path(main))["files"])
    return unpacked_folder(name) if main.source.unpack else main.path


def fetch_part(name: str, paths: Iterable[str]) -> None:
    """Put these files of the data set `name` in its folder. Paths that the data set does not have are skipped."""
    [tree], root = files_of(name), folder(name)
    files = [File(name, tree.source, path) for path in dict.fromkeys(paths) if not (root / path).exists()]
    if not files:
        return
    with Session() as session:
        if _index_path(tree).exists() or _to_download(files):
            try:
                index = _index(tree, session)
            except (Failed, OSError) as error:
                raise _unavailable(tree, {file.remote: error for file in _to_download(files)}) from error
            files = [File(name, tree.source, f.remote, *index[f.remote]) for f in files if f.remote in index]
        if files:
            _get_all(tree, files, session)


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
    needed = to_come + sum(file.bytes or size(file.path) for file in archives)
    if needed:
        free = shutil.disk_usage(next(path for path in (cache, *cache.resolve().parents) if path.exists())).free
        if needed > free:
            raise InputError(
                f"the downloads need about {_amount(needed)} in {cache}, and {_amount(free)} are free; "
                "make room, or set F5BENCH_CACHE to a folder on another disk"
            )
    if files:
        unknown = any(file.is_main and file.bytes is None for file in files)
        amount = f"{'more than' if unknown else 'about'} {_amount(to_come)}" if to_come else "size unknown"
        log.info("Downloading %d %s (%s) to %s", len(files), "files" if files[1:] else "file", amount, cache)


def _amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{max(size / 1e6, 0.1):.1f} MB"


def _lock(name: str) -> FileLock:
    path = folder(name) / ".lock"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise Failed(f"the cache cannot be written to ({error.strerror}); F5BENCH_CACHE can name another") from error
    return FileLock(path)


def _provide(file: File, session: Session | None) -> None:
    if file.source.tree:
        if session and _to_download([file]):
            _index(file, session)
        return
    if not file.path.exists():
        with _lock(file.name):
            _get(file, session)
    _check(file)
    if file.source.unpack:
        _unpack(file)


def _get(file: File, session: Session | None) -> None:
    """Link or download one file. The caller holds the lock."""
    if file.path.exists():  # another process was quicker
        return
    if copy := hub_cache.copy_of(file):
        hub_cache.link(copy, file.path)
    elif session and any(_download(file, session) for _ in range(2)):  # The first try may resume a damaged part.
        file.path.parent.mkdir(parents=True, exist_ok=True)
        file.partial.replace(file.path)
    else:
        raise Failed("it arrived damaged (its SHA-256 differs); try again, or")


def _download(file: File, session: Session) -> bool:
    """Returns whether the file arrived undamaged."""
    digest = None if file.source.from_modelscope and file.may_differ_on_modelscope else file.digest
    if digest is None:  # only a digest can show that parts from two commands belong together
        file.partial.unlink(missing_ok=True)
    resumed = file.partial.exists()
    stated = session.save(file.source.address(file.remote), file.partial, progress_bar=not file.source.tree)
    if file.source.unconfirmed:
        digest = stated or (digest if resumed else None)
    if digest is not None and digest != store.digest(file.partial):
        file.partial.unlink()
    return file.partial.exists()


def _check(file: File) -> None:
    if file.digest is None or file.digest == store.digest(file.path):
        return
    if file.source.unconfirmed:
        _warn_once(f"{file.path} differs from the only digest known for it, which was taken from a copy")
    elif file.may_differ_on_modelscope and (file.source.from_modelscope or not file.is_main):
        _warn_once(f"{file.path} differs from the pinned file, as a copy from ModelScope may")
    else:
        raise InputError(f"{file.path} is not the published file (its SHA-256 differs); remove it to fetch it again")


def _unpack(archive: File) -> None:
    target = unpacked_folder(archive.name)
    with _lock(archive.name):
        if not target.exists():
            try:
                with store.replacing_folder(target) as partial, tarfile.open(archive.path) as tar:
                    tar.extractall(partial, filter="data")
            except (tarfile.TarError, EOFError, OSError) as error:
                raise InputError(f"{archive.path} cannot be unpacked safely: {error}") from error


def _index_path(tree: File) -> Path:
    return folder(tree.name) / f".index-{store.fingerprint(tree.source.repo, tree.source.revision, tree.remote)}.json"


def _index(tree: File, session: Session) -> dict[str, tuple[str | None, int | None]]:
    """The digest and size of each file in a data set's folder. One request gets them all, and they are kept."""
    path = _index_path(tree)
    if not path.exists():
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


def _get_all(tree: File, files: Sequence[File], session: Session) -> None:
    causes: dict[str, Exception] = {}

    def get(file: File) -> None:
        try:
            _get(file, session)
        except (Failed, OSError) as error:
            causes[file.remote] = error

    _announce(_to_download(files))
    with _lock(tree.name), ThreadPoolExecutor(_THREADS) as pool:
        try:
            list(tqdm(pool.map(get, files), tree.name, len(files), leave=False, unit="file", disable=None))
        finally:  # so that Ctrl-C need not wait for a rate limit to end
            pool.shutdown(wait=False, cancel_futures=True)
            session.cancelled.set()
            session.close()
    if causes:
        raise _unavailable(tree, causes)


def _remedy(file: File, cause: object) -> str:
    address = file.source.address(file.remote)
    if file.remote == file.source.tree:
        address = address.replace("/resolve/", "/tree/")
    return f"{file.remote}: {cause}\n    get it from {address}\n    and save it as {file.path}"


def _unavailable(tree: File, causes: dict[str, Exception]) -> InputError:
    problems = [_remedy(File(tree.name, tree.source, path), causes[path]) for path in sorted(causes)]
    if len(causes) > _MAX_LISTED:
        problems = [_remedy(tree, f"{len(causes)} files are missing, such as {min(causes)} ({causes[min(causes)]})")]
    return InputError("\n  ".join([f"{_UNAVAILABLE}:", *problems]))
