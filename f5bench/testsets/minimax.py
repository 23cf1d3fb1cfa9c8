"""The layout of MiniMax's multilingual test set: `text/<language>.txt`, and the prompts in `speaker/`."""

from pathlib import Path

from f5bench.core import Case, InputError, download, languages, store
from f5bench.core.delimited import Row
from f5bench.testsets import lists

DOWNLOADS = _TEXTS, _SPEAKERS = "minimax_text", "minimax_speaker"
_PROMPT_TEXTS = "speaker/prompt_text.txt"


def is_folder(path: Path) -> bool:
    return (path / "text").is_dir() and (path / _PROMPT_TEXTS).is_file()


def _listing(code: str) -> str:
    return f"text/{'chinese' if code == 'zh' else languages.name(code).lower()}.txt"


def check_language(folder: Path, asked: str | None) -> str:
    """`asked`, if it is one of the languages in `folder`."""
    codes = [code for code in languages.LANGUAGES if (folder / _listing(code)).is_file()]
    if asked is None or asked not in codes:
        found = ", ".join(codes) or "none, because no file is named like text/german.txt"
        raise InputError(f"{folder} has MiniMax's layout, so give --lang with one of its languages: {found}")
    return asked


def read(folder: Path | None, code: str) -> list[Case]:
    """The cases of one language, as in `read(Path("minimax"), "de")`. Without a folder, they are downloaded.

    The rows have no ids, so they are numbered from `german_1`.
    """
    if folder is None:
        download.fetch_part(_TEXTS, [_listing(code)])
        download.fetch_part(_SPEAKERS, [_PROMPT_TEXTS])
    listing, root = (folder or download.folder(_TEXTS)) / _listing(code), folder or download.folder(_SPEAKERS)
    lines = _pairs(listing, "speaker")
    prompt_texts = {row.cells[0]: row.cells[1] for row in _pairs(root / _PROMPT_TEXTS, "file")}
    prompts = {}
    for speaker in dict.fromkeys(row.cells[0] for row in lines):
        place = f"speaker/{speaker.rsplit('_', 1)[0]}/{speaker}"
        if folder is None:  # no list says which of the files is this speaker's
            download.fetch_part(_SPEAKERS, [f"{place}/{name}" for name in prompt_texts])
        names = [name for name in prompt_texts if (root / place / name).is_file()]
        if len(names) != 1:
            raise InputError(f"{root / place} must hold one of the files in {_PROMPT_TEXTS}, and it holds {len(names)}")
        prompts[speaker] = [f"{place}/{names[0]}", prompt_texts[names[0]]]
    rows = [
        Row(row.line, [f"{listing.stem}_{number}", *row.cells, *prompts[row.cells[0]]])
        for number, row in enumerate(lines, 1)
    ]
    return lists.of_rows(listing, ["id", "speaker", "text", "prompt_audio", "prompt_text"], rows, root)


def _pairs(path: Path, key: str) -> list[Row]:
    rows = []
    for number, line in enumerate(store.read_text(path).split("\n"), 1):
        name, _, text = (part.strip() for part in line.partition("|"))
        if name and text and len(name.encode()) < 256:  # the longest name that a file can have
            rows.append(Row(number, [name, text]))
        elif name or text:
            raise InputError(f"{path}, line {number}: a row must be {key}|text")
    return rows
