"""Test sets by name, or from a user's list."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from f5bench import audio, download, store
from f5bench.config.evaluation import Cases
from f5bench.core import Case, InputError, TestSet, refuse
from f5bench.testsets import lists

_LIBRISPEECH_PC_LIST = "librispeech_pc_test_clean_cross_sentence.lst"
_LIBRISPEECH_PC_ROWS = "4bd5be5b9b793000"  # the fingerprint of its ids and texts
_LEAST_PROMPT_SECONDS = 0.25


@dataclass(frozen=True)
class Listed:
    cases: list[Case]
    complete: bool = False
    synthetic: bool = False


def mini(data_root: Path | None) -> Listed:
    return Listed(lists.read(store.ASSETS / "mini" / "mini.jsonl"), complete=True, synthetic=True)


def librispeech_pc(data_root: Path | None) -> Listed:
    own = data_root / _LIBRISPEECH_PC_LIST if data_root else None
    path = own if own and own.is_file() else download.fetch_file("librispeech_pc")
    cases = lists.read(path, data_root or download.fetch_file("librispeech_test_clean"))
    rows = [(case.id, case.text, case.prompt_audio.name, case.prompt_text) for case in cases]
    return Listed(cases, complete=store.fingerprint(rows) == _LIBRISPEECH_PC_ROWS)


TEST_SETS: dict[str, Callable[[Path | None], Listed]] = {"librispeech_pc": librispeech_pc, "mini": mini}


def needed_downloads(wanted: Cases) -> list[str]:
    if wanted.name != "librispeech_pc":
        return []
    if wanted.data_root is None:
        return ["librispeech_pc", "librispeech_test_clean"]
    return [] if (wanted.data_root / _LIBRISPEECH_PC_LIST).is_file() else ["librispeech_pc"]


def check_exists(name: str) -> None:
    if name not in TEST_SETS and not Path(name).is_file():
        raise InputError(f"{name!r} is neither a list file nor one of the test sets {', '.join(TEST_SETS)}")


def listed(name: str, data_root: Path | None) -> Listed:
    check_exists(name)
    return TEST_SETS[name](data_root) if name in TEST_SETS else Listed(lists.read(Path(name), data_root))


def load(wanted: Cases) -> TestSet:
    """The test set, with every prompt read and checked."""
    whole = listed(wanted.name, wanted.data_root)
    cases = tuple(whole.cases[: wanted.limit])
    language = wanted.lang or _language(cases)
    prompts = list(dict.fromkeys(case.prompt_audio for case in cases))
    refuse("some prompts cannot be used (--data-root says where audio lies)", list(filter(None, map(_fault, prompts))))
    digests = {prompt: store.digest(prompt) for prompt in prompts}
    digest = store.fingerprint([(case.id, case.text, case.prompt_text, digests[case.prompt_audio]) for case in cases])
    complete = whole.complete and len(cases) == len(whole.cases)
    return TestSet(Path(wanted.name).name, language, cases, digests, digest, complete, whole.synthetic)


def _fault(prompt: Path) -> str | None:
    try:
        clip = audio.read(prompt)
    except InputError as error:
        return str(error)
    if clip.seconds < _LEAST_PROMPT_SECONDS:
        return f"{prompt} lasts {clip.seconds:.2f} s, and a prompt needs {_LEAST_PROMPT_SECONDS}"
    return f"{prompt} is silent" if audio.is_silent(clip) else None


def _language(cases: tuple[Case, ...]) -> str:
    mandarin = [case for case in cases if re.search(r"[\u3400-\u9fff]", case.text)]
    if len(mandarin) == len(cases):
        return "zh"
    if mandarin:
        raise InputError(
            f"{len(mandarin)} of the {len(cases)} texts, such as that of {mandarin[0].id}, are in Mandarin: "
            "split the list by language, or give --lang"
        )
    letters = [character for case in cases for character in case.text if character.isalpha()]
    if sum(map(str.isascii, letters)) < len(letters) / 2:
        raise InputError("the texts are neither English nor Mandarin, the two languages that the protocols define")
    return "en"
