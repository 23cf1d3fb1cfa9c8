"""Test sets by name, or from a user's list."""

import re
from collections.abc import Sequence
from pathlib import Path

from f5bench import audio, store
from f5bench.config.evaluation import Cases
from f5bench.core import Case, InputError, TestSet, refuse
from f5bench.testsets.named import LANGUAGES, TEST_SETS, check_exists, listed, mini, needed_downloads

__all__ = ["TEST_SETS", "check_exists", "language", "listed", "load", "mini", "needed_downloads"]

_LEAST_PROMPT_SECONDS = 0.25


def language(wanted: Cases, cases: Sequence[Case] = ()) -> str:
    """Needs no download."""
    known = wanted.lang or LANGUAGES.get(wanted.name)
    return known or _language(cases or listed(wanted.name, wanted.data_root).cases[: wanted.limit])


def load(wanted: Cases, *, recordings: bool = False) -> TestSet:
    """The test set, with every prompt read and checked."""
    whole = listed(wanted.name, wanted.data_root, wanted.limit, recordings=recordings)
    cases = tuple(whole.cases[: wanted.limit])
    prompts = list(dict.fromkeys(case.prompt_audio for case in cases if case.prompt_audio))
    faults = [fault for fault in store.over_files(_fault, prompts) if fault]
    refuse("some prompts cannot be used (--data-root says where audio lies)", faults)
    digests = {prompt: store.digest(prompt) for prompt in prompts}
    digest = store.fingerprint(
        [(case.id, case.text, case.prompt_text, case.prompt_audio and digests[case.prompt_audio]) for case in cases]
    )
    complete = whole.complete and len(cases) == len(whole.cases)
    return TestSet(Path(wanted.name).name, language(wanted, cases), cases, digests, digest, complete, whole.synthetic)


def _fault(prompt: Path) -> str | None:
    try:
        clip = audio.read(prompt)
    except InputError as error:
        return str(error)
    if clip.seconds < _LEAST_PROMPT_SECONDS:
        return f"{prompt} lasts {clip.seconds:.2f} s, and a prompt needs {_LEAST_PROMPT_SECONDS}"
    return f"{prompt} is silent" if audio.is_silent(clip) else None


def is_mandarin(text: str) -> bool:
    return bool(re.search(r"[\u3400-\u9fff]", text))


def _language(cases: Sequence[Case]) -> str:
    mandarin = [case for case in cases if is_mandarin(case.text)]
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
