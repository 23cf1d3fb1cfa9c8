"""Test sets by name, or from a user's list."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from f5bench.core import Case, InputError, TestSet, audio, refuse, store
from f5bench.core.language_id import of_list
from f5bench.core.languages import check_code
from f5bench.core.languages import name as language_name
from f5bench.core.settings.evaluation import Judges, TestSetSpec
from f5bench.testsets.named import LANGUAGES, TEST_SETS, check_exists, listed, mini, needed_downloads

__all__ = [
    "TEST_SETS",
    "check_exists",
    "default_judges",
    "default_model",
    "language",
    "listed",
    "load",
    "mini",
    "needed_downloads",
]

_LEAST_PROMPT_SECONDS = 0.25


def default_model(name: str) -> str:
    return "f5_nano" if name == "mini" else "F5TTS_v1_Base"


def default_judges(name: str, judges: Judges) -> Judges:
    """`judges`, with the test set's own wherever it has any and none is named."""
    if name != "mini":
        return judges
    return replace(judges, asr=judges.asr or "openai/whisper-base", speaker=judges.speaker or "ecapa_nano")


def language(wanted: TestSetSpec, cases: Sequence[Case] = ()) -> str:
    """Of the whole list, whatever the limit; `cases` saves reading it again. Needs no download."""
    if wanted.lang is not None:
        check_code(wanted.lang)
    if known := LANGUAGES.get(wanted.name):
        if wanted.lang not in (None, known):
            raise InputError(f"{wanted.name} is in {language_name(known)}, so leave out --lang {wanted.lang}")
        return known
    if wanted.lang:
        return wanted.lang
    cases = cases or listed(wanted.name, wanted.root).cases
    has_letters = any(character.isalpha() for case in cases for character in case.text)
    try:  # digits alone are said in the language of their prompt
        return of_list({case.id: case.text if has_letters else case.prompt_text or "" for case in cases})
    except InputError as error:
        raise InputError(f"{wanted.name}: {error}") from error


def load(wanted: TestSetSpec, *, recordings: bool = False) -> TestSet:
    """The test set, with every prompt read and checked."""
    whole = listed(wanted.name, wanted.root, wanted.limit, recordings=recordings)
    cases = tuple(whole.cases[: wanted.limit])
    prompts = list(dict.fromkeys(case.prompt_audio for case in cases if case.prompt_audio))
    faults = [fault for fault in store.over_files(_fault, prompts) if fault]
    refuse("some prompts cannot be used (--data-root says where audio lies)", faults)
    digests = {prompt: store.digest(prompt) for prompt in prompts}
    complete = whole.complete and len(cases) == len(whole.cases)
    return TestSet(Path(wanted.name).name, language(wanted, whole.cases), cases, digests, complete, whole.synthetic)


def _fault(prompt: Path) -> str | None:
    try:
        clip = audio.read(prompt)
    except InputError as error:
        return str(error)
    if clip.seconds < _LEAST_PROMPT_SECONDS:
        return f"{prompt} lasts {clip.seconds:.2f} s, and a prompt needs {_LEAST_PROMPT_SECONDS}"
    return f"{prompt} is silent" if audio.is_silent(clip) else None
