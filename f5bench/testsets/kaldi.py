"""Kaldi-style folders, as CV3-Eval and X-Voice have them. Each line of a file is an id, white space and a value."""

import os
from collections.abc import Collection
from pathlib import Path

from f5bench.core import Case, InputError, refuse, store
from f5bench.core.delimited import Row
from f5bench.testsets import lists

_OTHER_FILES = {  # by the column of a list that each fills; a folder needs none of them
    "prompt_audio": "prompt_wav.scp",
    "prompt_text": "prompt_text",
    "recording": "gt_wav.scp",
    "speaker": "utt2spk",
}


def is_folder(path: Path) -> bool:
    return (path / "text").is_file()


def has_recordings(folder: Path) -> bool:
    """X-Voice's folders do, and CV3-Eval's, which have the same names, do not."""
    return (folder / "gt_wav.scp").exists() or (folder / "ground_truth").exists()


def read(folder: Path, data_root: Path | None = None, *, published: bool = False) -> list[Case]:
    """The cases in a folder's file `text`, as in `read(Path("CV3-Eval/data/zero_shot/de"))`.

    Args:
        folder: It may also hold `prompt_wav.scp`, `prompt_text`, `gt_wav.scp` and `utt2spk`.
        data_root: Where the audio paths start. By default it is the nearest folder, going up, that has the audio.
        published: Score the cases exactly as the set's own script does.
    """
    texts = _entries(folder / "text")
    columns = {}
    for column, name in _OTHER_FILES.items():
        if (path := folder / name).is_file():
            columns[column] = {key: row.cells[1] for key, row in _entries(path).items()}
            if column != "recording":
                refuse(f"{path} lacks these ids of {folder / 'text'}", [k for k in texts if k not in columns[column]])
    audio = [columns.get("prompt_audio", {}), columns.get("recording", {})]
    names = [name for paths in audio for name in paths.values()]
    refuse(f"{folder} lists commands, which are never run; list audio files", [n for n in names if n.endswith("|")])
    root, prefix = _audio_root(folder, data_root, names)
    for paths in audio:
        paths.update({key: name.removeprefix(prefix) for key, name in paths.items()})
    rows = [Row(row.line, [*row.cells, *(one.get(key, "") for one in columns.values())]) for key, row in texts.items()]
    return lists.of_rows(folder / "text", ["id", "text", *columns], rows, root, published=published)


def _entries(path: Path) -> dict[str, Row]:
    entries: dict[str, Row] = {}
    for number, line in enumerate(store.read_text(path).split("\n"), 1):
        if not (cells := line.strip().split(maxsplit=1)):
            continue
        if cells[0] in entries:
            raise InputError(f"{path}: lines {entries[cells[0]].line} and {number} have the same id, {cells[0][:40]}")
        if len(cells) == 1:
            raise InputError(f"{path}, line {number}: an id, a space and a value are needed, not {cells[0][:40]!r}")
        entries[cells[0]] = Row(number, cells)
    return entries


def _audio_root(folder: Path, data_root: Path | None, names: Collection[str]) -> tuple[Path, str]:
    """Where the paths start, and a prefix to drop from them. X-Voice's begin with a `data/` that its folders lack."""
    roots = [data_root] if data_root else [folder, *folder.resolve().parents, Path()]
    for root in roots:
        for prefix in ("", "data/"):
            paths = (root / name.removeprefix(prefix).replace("\\", "/") for name in names)
            if any(map(os.path.isfile, paths)):
                return root, prefix
    return roots[0], ""
