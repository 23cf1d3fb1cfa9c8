"""The named test sets. To add one, write a loader and add one entry to `TEST_SETS`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from f5bench.core import Case, InputError, download, store
from f5bench.testsets import kaldi, lists, minimax

_PC_LIST = "librispeech_pc_test_clean_cross_sentence.lst"
_PC_FINGERPRINT = "4bd5be5b9b793000"  # of the ids and texts of the published list
_TEST_CLEAN = "librispeech_test_clean"  # one archive with the prompts and the recordings
_LONG_SECONDS = 120  # of prompt and target together, for sets whose texts may be long on purpose
_CV3_LANGUAGES = "zh en ja ko de es fr it ru"
_CV3_CROSS_LINGUAL = {"to_zh": 600, "to_en": 600, "to_ja": 600, "to_ko": 600, "to_hard_zh": 60, "to_hard_en": 64}
_XVOICE_LANGUAGES = "bg cs da de el en es et fi fr hr hu id it ja ko lt lv mt nl pl pt ro ru sk sl sv th vi zh"
_MINIMAX_LANGUAGES = "ar cs de el en es fi fr hi id it ja ko nl pl pt ro ru th tr uk vi yue zh"
_SEACO = "SeACo Paraformer (--asr seaco_paraformer), not the plain Paraformer that is the default here"
_OPENAI_WHISPER = "Whisper large-v3 in the openai-whisper package, not in faster-whisper, so transcripts can differ"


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
    protocol: str | None = None  # None leaves the choice to the language
    judge_notes: Mapping[str, str] = field(default_factory=dict)  # by metric: how the set's own judge differs from ours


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


def _kaldi(source: str, subset: str, rows: int, *, is_cv3: bool) -> Callable[..., CaseList]:
    """The loader of a subset that the user has downloaded from `source`. It is complete if it has `rows` rows."""

    def load(data_root: Path | None, limit: int | None, recordings: bool) -> CaseList:
        places = [data_root / "data" / subset, data_root / subset] if data_root else []
        folder = next(filter(kaldi.is_folder, places), None)
        if folder is None or kaldi.has_recordings(folder) == is_cv3:
            raise InputError(f"download {source}, and give --data-root the folder that holds its {subset}/text")
        cases = [replace(case, most_seconds=_LONG_SECONDS) for case in kaldi.read(folder, published=is_cv3)]
        return CaseList(cases, complete=len(cases) == rows)

    return load


def _cv3(subset: str, rows: int) -> Recipe:
    code = subset[-2:]
    notes = {
        "wer": f"CV3-Eval's own recogniser is {_SEACO if code == 'zh' else _OPENAI_WHISPER}.",
        "sim": "CV3-Eval's own speaker judge is ERes2Net, which f5bench lacks, so do not compare this SIM with theirs.",
        "dnsmos": "CV3-Eval's DNSMOS is the P.808 score, which is the column dnsmos_p808 of utterances.csv.",
    }
    load = _kaldi("https://github.com/FunAudioLLM/CV3-Eval", subset, rows, is_cv3=True)
    return Recipe(load, code, protocol="cv3", judge_notes=notes)


def _xvoice(code: str) -> Recipe:
    note = (
        f"X-Voice's own recogniser is {_SEACO if code == 'zh' else _OPENAI_WHISPER}. Its script also spells out "
        "numbers and pools the errors, so this error rate is not the set's own."
    )
    load = _kaldi("the Hugging Face data set XRXRX/X-Voice-Testset", f"zero_shot/{code}", 500, is_cv3=False)
    return Recipe(load, code, judge_notes={"wer": note})


def minimax_recipe(code: str | None, folder: Path | None = None) -> Recipe:
    """One language of MiniMax's set. It is read from `folder`, or from the data root, or else downloaded."""

    def load(data_root: Path | None, limit: int | None, recordings: bool) -> CaseList:
        cases = minimax.read(folder or data_root, minimax.check_language(folder, code) if folder else str(code))
        return CaseList(cases, complete=len(cases) == 100)

    note = "MiniMax's set has no official scorer, and the public ones disagree, so papers' error rates may differ."
    return Recipe(load, code, {} if folder else dict.fromkeys(minimax.DOWNLOADS), judge_notes={"wer": note})


TEST_SETS = {
    "librispeech_pc": Recipe(librispeech_pc, "en", {"librispeech_pc": _PC_LIST, _TEST_CLEAN: None}),
    "mini": Recipe(mini, "en", model="f5_nano", asr="openai/whisper-base", speaker="ecapa_nano"),
    "seedtts_en": _seedtts("en", "meta.lst", rows=1088),
    "seedtts_zh": _seedtts("zh", "meta.lst", rows=2020),
    "seedtts_hard": _seedtts("zh", "hardcase.lst", rows=400, max_seconds=_LONG_SECONDS),
    **{f"cv3_{code}": _cv3(f"zero_shot/{code}", 500) for code in _CV3_LANGUAGES.split()},
    "cv3_hard_zh": _cv3("zero_shot/hard_zh", 60),
    "cv3_hard_en": _cv3("zero_shot/hard_en", 64),
    **{f"cv3_{name}": _cv3(f"cross_lingual_zeroshot/{name}", rows) for name, rows in _CV3_CROSS_LINGUAL.items()},
    **{f"xvoice_{code}": _xvoice(code) for code in _XVOICE_LANGUAGES.split()},
    **{f"minimax_{code}": minimax_recipe(code) for code in _MINIMAX_LANGUAGES.split()},
}
