"""The named test sets. To add one, write a loader and add one entry to `TEST_SETS`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from f5bench.core import Case, InputError, download, store
from f5bench.testsets import lists

_PC_LIST = "librispeech_pc_test_clean_cross_sentence.lst"
_PC_FINGERPRINT = "4bd5be5b9b793000"  # of the ids and texts of the published list
_TEST_CLEAN = "librispeech_test_clean"  # one archive with the prompts and the recordings


@dataclass(frozen=True)
class CaseList:
    cases: list[Case]
    complete: bool = False  # true for the whole of a published or bundled list
    synthetic: bool = False


@dataclass(frozen=True)
class Recipe:
    load: Callable[[Path | None, int | None, bool], CaseList]  # takes data_root, limit and recordings, as `listed` does
    language: str | None  # None means that it is detected from the texts
    # Each download, and the file in --data-root that replaces it. With None, any --data-root replaces it.
    downloads: Mapping[str, str | None] = field(default_factory=dict)
    model: str = "F5TTS_v1_Base"  # the default model
    asr: str | None = None  # the default judges; None leaves the choice to the metric
    speaker: str | None = None


def mini(data_root: Path | None, limit: int | None = 0, recordings: bool = False) -> CaseList:
    """The bundled set of 24 synthetic cases."""
    return CaseList(lists.read(store.ASSETS / "mini" / "mini.jsonl", published=True), complete=True, synthetic=True)


def librispeech_pc(data_root: Path | None, limit: int | None = 0, recordings: bool = False) -> CaseList:
    local = data_root / _PC_LIST if data_root else None
    path = local if local and local.is_file() else download.fetch_file("librispeech_pc")
    if data_root is None and limit != 0:
        download.fetch([_TEST_CLEAN])
    cases = lists.read(path, data_root or download.unpacked_folder(_TEST_CLEAN), published=True)
    rows = [(case.id, case.text, case.prompt.name, case.prompt_text) for case in cases]
    return CaseList(cases, complete=store.fingerprint(rows) == _PC_FINGERPRINT)


def _seedtts(language: str, list_name: str, rows: int, max_seconds: int = Case.most_seconds) -> Recipe:
    """No digest of these lists is published, so a list counts as complete if it has `rows` rows."""
    source, listing = f"seedtts_{language}", f"{language}/{list_name}"

    def load(data_root: Path | None, limit: int | None, recordings: bool) -> CaseList:
        root = data_root or download.folder(source)
        if data_root is None:
            download.fetch_part(source, [listing])
            wanted = lists.read(root / listing, published=True)[:limit]
            audio = [os.path.relpath(case.prompt, root) for case in wanted]
            download.fetch_part(source, audio + [f"{language}/wavs/{case.id}.wav" for case in wanted if recordings])
        if (root / "seedtts_testset" / listing).is_file():  # the publisher's archive unpacks to this folder
            root /= "seedtts_testset"
        if not (root / listing).is_file():
            raise InputError(f"{root} holds no {listing}: --data-root is the folder of Seed-TTS's en/ and zh/")
        cases = lists.read(root / listing, published=True)
        if max_seconds != Case.most_seconds:
            cases = [replace(case, most_seconds=max_seconds) for case in cases]
        return CaseList(cases, complete=len(cases) == rows)

    return Recipe(load, language, {source: None})


TEST_SETS = {
    "librispeech_pc": Recipe(librispeech_pc, "en", {"librispeech_pc": _PC_LIST, _TEST_CLEAN: None}),
    "mini": Recipe(mini, "en", model="f5_nano", asr="openai/whisper-base", speaker="ecapa_nano"),
    "seedtts_en": _seedtts("en", "meta.lst", rows=1088),
    "seedtts_zh": _seedtts("zh", "meta.lst", rows=2020),
    "seedtts_hard": _seedtts("zh", "hardcase.lst", rows=400, max_seconds=120),  # its texts are long on purpose
}
