"""The results of several folders, gathered into one. The clips stay where they are, and are linked to."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from f5bench.core import InputError, store
from f5bench.results import listening_files
from f5bench.results.imported import systems
from f5bench.results.records import Result
from f5bench.results.stored import files, joining


def _seen_from(out: Path, result: Result, folder: Path) -> Result:
    """`result` with paths that lead from `out` to its clips in `folder`, which may have moved since it was scored."""
    inside = "" if result.environment.folder == "." else f"{result.environment.folder}/"
    way = f"{out.resolve()}/{os.path.relpath(folder.resolve(), out.resolve())}"
    rows = [
        row._replace(audio=f"{way}/{row.audio.removeprefix(inside)}")
        if row.audio and row.audio.startswith(inside) and not row.audio.startswith(f"{inside}/")
        else row
        for row in result.rows
    ]
    return replace(result, rows=rows, environment=replace(result.environment, folder=str(out.resolve())))


def _earlier_join(out: Path) -> tuple[list[Path], list[str]]:
    """The folders that were joined into `out` before, and the files of their results.

    Joining reads these folders again. If one of them is gone, the copies are all that is left, so they stay.
    """
    if not (file := out / "scores" / "joined.json").exists():
        return [], []
    record = store.read_json(file)
    folders = list(map(Path, record["folders"]))
    all_there = all((folder / "scores" / "index.json").exists() for folder in folders)
    return (folders, record["results"]) if all_there else ([], [])


def _imported_in(out: Path) -> dict[str, Result]:
    """Those that were imported into `out` itself. They are gathered too, because their cases depend on the others."""
    own = files.every(out, skipped=_earlier_join(out)[1])
    return {name: result for name, result in own.items() if systems.is_unverified(result)}


def _sources(folders: Sequence[Path], out: Path) -> list[Path]:
    return list(dict.fromkeys([*_earlier_join(out)[0], *(folder.resolve() for folder in folders)]))


def gather(folders: Sequence[Path], out: Path) -> list[Result]:
    """Every result of `folders`, ready to be saved in `out`. Nothing is written.

    A result that is in several folders counts once. Different systems of one name get their folder's name after it.
    """
    paths = _sources(folders, out)
    if out.resolve() in paths:
        raise InputError(f"{out} is one of the folders to join, which are left unchanged; give another --out")
    found = [
        (name, _seen_from(out, result, path))
        for name, path in zip(joining.short_names(paths), paths, strict=True)
        for result in joining.load_all(path)
    ]
    sources = {result.identity["files"] for _, result in found if systems.is_unverified(result)}
    found += [(out.resolve().name, one) for one in _imported_in(out).values() if one.identity["files"] not in sources]
    found = list(zip([name for name, _ in found], systems.aligned([result for _, result in found]), strict=True))
    origins: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # for each name, the folder of each system
    fixed_voices: dict[str, bool] = {}  # the narrower claim, only where every result asked for it
    for name, result in found:
        origins[result.board_key, result.system].setdefault(joining.system_digest(result), name)
        fixed_voices[result.board_key] = fixed_voices.get(result.board_key, True) and result.fixed_voices
    shared = {system for (_, system), homes in origins.items() if len(set(homes.values())) > 1}
    named = []
    for _, result in found:
        home = origins[result.board_key, result.system][joining.system_digest(result)]
        suffix = f" ({home})" if result.system in shared else ""
        named.append(replace(result, system=result.system + suffix, fixed_voices=fixed_voices[result.board_key]))
    return joining.join([], named)


def save(results: Sequence[Result], folders: Sequence[Path], out: Path, command: str | None) -> None:
    """Store what `gather` gave, with the listening page's files and the observations that the rows came from."""
    for folder in folders:
        copies = {file: out / file.relative_to(folder) for file in folder.glob(f"{listening_files.PICTURES}/*.jpg")}
        copies |= {file: out / "scores" / file.name for file in folder.glob("scores/cases-*.json")}
        for file in folder.glob("scores/*.jsonl"):  # `store.Records` reads these as it reads other workers' files
            name = f"{file.name.split('.')[0]}.worker-{store.fingerprint(store.digest(file))}.jsonl"
            copies[file] = out / "scores" / name
        for file, copy in copies.items():
            if not copy.exists():
                with store.replacing(copy) as partial:
                    shutil.copyfile(file, partial)
    stored, imported, copies_before = files.every(out), _imported_in(out), _earlier_join(out)[1]
    replaced = imported | {name: stored[name] for name in copies_before if name in stored}
    listed = files.read_index(out)["results"] if (out / "scores" / "index.json").exists() else []
    kept = {name: stored[name] for name in listed if name in stored.keys() - replaced.keys()}
    own = {result.identity["files"] for result in imported.values()}
    copied = [
        files.file_name(one) for one in results if not (systems.is_unverified(one) and one.identity["files"] in own)
    ]
    record = {"folders": list(map(str, _sources(folders, out))), "results": copied}
    files.exchange(replaced | kept, [*kept.values(), *results], out, command)
    files.keep_shown(results, out)
    store.write_json(out / "scores" / "joined.json", record)
