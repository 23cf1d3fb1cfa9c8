"""The test sets that have a name, and the files that they download."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from f5bench.core import Case, InputError, download, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.testsets import lists

_LIBRISPEECH_PC_LIST = "librispeech_pc_test_clean_cross_sentence.lst"
_LIBRISPEECH_PC_ROWS = "4bd5be5b9b793000"  # the fingerprint of its ids and texts
_TEST_CLEAN = "librispeech_test_clean"
_SEEDTTS = {  # the download that holds each, its list, and the rows of the published list
    "seedtts_en": ("seedtts_en", "en/meta.lst", 1088),
    "seedtts_zh": ("seedtts_zh", "zh/meta.lst", 2020),
    "seedtts_hard": ("seedtts_zh", "zh/hardcase.lst", 400),
}
_SEEDTTS_FOLDER = "seedtts_testset"  # what the publisher's archive unpacks to
_MOST_HARD_SECONDS = 120  # the hard set's texts are long on purpose


@dataclass(frozen=True)
class Listed:
    cases: list[Case]
    complete: bool = False
    synthetic: bool = False


def mini(data_root: Path | None, limit: int | None = 0, recordings: bool = False) -> Listed:
    return Listed(lists.read(store.ASSETS / "mini" / "mini.jsonl", published=True), complete=True, synthetic=True)


def librispeech_pc(data_root: Path | None, limit: int | None = 0, recordings: bool = False) -> Listed:
    """The prompts and the recordings come in one archive."""
    own = data_root / _LIBRISPEECH_PC_LIST if data_root else None
    path = own if own and own.is_file() else download.fetch_file("librispeech_pc")
    if data_root is None and limit != 0:
        download.fetch([_TEST_CLEAN])
    cases = lists.read(path, data_root or download.unpacked_folder(_TEST_CLEAN), published=True)
    rows = [(case.id, case.text, case.prompt.name, case.prompt_text) for case in cases]
    return Listed(cases, complete=store.fingerprint(rows) == _LIBRISPEECH_PC_ROWS)


def _seedtts(
    download_name: str, listing: str, rows: int, data_root: Path | None, limit: int | None, recordings: bool
) -> Listed:
    """No digest of these lists is published, so a list counts as the whole one if it has as many rows."""
    if data_root is None:
        _fetch_seedtts(download_name, listing, limit, recordings)
    root = data_root or download.folder(download_name)
    if (root / _SEEDTTS_FOLDER / listing).is_file():
        root /= _SEEDTTS_FOLDER
    if not (root / listing).is_file():
        raise InputError(f"{root} holds no {listing}: --data-root is the folder of Seed-TTS's en/ and zh/")
    cases = lists.read(root / listing, published=True)
    if "hard" in listing:
        cases = [replace(case, most_seconds=_MOST_HARD_SECONDS) for case in cases]
    return Listed(cases, complete=len(cases) == rows)


def _fetch_seedtts(download_name: str, listing: str, limit: int | None, recordings: bool) -> None:
    download.fetch_part(download_name, [listing])
    root = download.folder(download_name)
    cases = lists.read(root / listing, published=True)[:limit]
    paths = [os.path.relpath(case.prompt, root) for case in cases]
    paths += [f"{Path(listing).parent}/wavs/{case.id}.wav" for case in cases if recordings]
    download.fetch_part(download_name, paths)


TEST_SETS: dict[str, Callable[[Path | None, int | None, bool], Listed]] = {
    "librispeech_pc": librispeech_pc,
    "mini": mini,
    **{name: partial(_seedtts, *facts) for name, facts in _SEEDTTS.items()},
}
LANGUAGES = {"librispeech_pc": "en", "mini": "en"} | {name: facts[1][:2] for name, facts in _SEEDTTS.items()}


def needed_downloads(wanted: TestSetSpec) -> list[str]:
    if wanted.name in _SEEDTTS and wanted.root is None:
        return [_SEEDTTS[wanted.name][0]]
    if wanted.name != "librispeech_pc":
        return []
    if wanted.root is None:
        return ["librispeech_pc", _TEST_CLEAN]
    return [] if (wanted.root / _LIBRISPEECH_PC_LIST).is_file() else ["librispeech_pc"]


def check_exists(name: str) -> None:
    if name not in TEST_SETS and not Path(name).is_file():
        raise InputError(f"{name!r} is neither a list file nor one of the test sets {', '.join(TEST_SETS)}")


def listed(name: str, data_root: Path | None, limit: int | None = 0, *, recordings: bool = False) -> Listed:
    """All the cases. The prompts of the first `limit` of them are downloaded, and on request their recordings."""
    check_exists(name)
    if name in TEST_SETS:
        return TEST_SETS[name](data_root, limit, recordings)
    return Listed(lists.read(Path(name), data_root))
