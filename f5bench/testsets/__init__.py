"""Load a test set. Its name is a key of `TEST_SETS`, or the path of a user's list."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from f5bench.core import Case, InputError, TestSet, audio, language_id, languages, refuse, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.core.settings.judges import Judges
from f5bench.testsets import lists
from f5bench.testsets.recipes import TEST_SETS, CaseList, Recipe, mini

__all__ = ["TEST_SETS", "CaseList", "Recipe", "mini"]

_MIN_PROMPT_SECONDS = 0.25


def _recipe(name: str) -> Recipe:
    return TEST_SETS.get(name) or Recipe(lambda root, *_: CaseList(lists.read(Path(name), root)), language=None)


def default_model(name: str) -> str:
    """The model that is evaluated on this test set if the user names none."""
    return _recipe(name).model


def default_judges(name: str, judges: Judges) -> Judges:
    """`judges`, with the test set's default for each judge that the user did not choose."""
    return replace(judges, asr=judges.asr or _recipe(name).asr, speaker=judges.speaker or _recipe(name).speaker)


def needed_downloads(spec: TestSetSpec) -> list[str]:
    """The names of the downloads that the test set needs, apart from those that its data root replaces."""
    downloads = _recipe(spec.name).downloads.items()
    return [name for name, file in downloads if spec.root is None or (file and not (spec.root / file).is_file())]


def listed(name: str, data_root: Path | None, limit: int | None = 0, *, recordings: bool = False) -> CaseList:
    """All the cases. Only the first `limit` (None means all) have their prompts, and `recordings`, downloaded."""
    if name not in TEST_SETS and not Path(name).is_file():
        raise InputError(f"{name!r} is neither a list file nor one of the test sets {', '.join(TEST_SETS)}")
    return _recipe(name).load(data_root, limit, recordings)


def language(spec: TestSetSpec, cases: Sequence[Case] = ()) -> str:
    """The language code of the whole list, whatever the limit. Pass its `cases` to avoid reading it again."""
    if spec.lang is not None:
        languages.check_code(spec.lang)
    known = _recipe(spec.name).language or spec.lang
    if known:
        if spec.lang not in (None, known):
            raise InputError(f"{spec.name} is in {languages.name(known)}, so leave out --lang {spec.lang}")
        return known
    cases = cases or listed(spec.name, spec.root).cases
    has_letters = any(character.isalpha() for case in cases for character in case.text)
    try:  # A list with only digits has the language of its prompts.
        return language_id.of_list({case.id: case.text if has_letters else case.prompt_text or "" for case in cases})
    except InputError as error:
        raise InputError(f"{spec.name}: {error}") from error


def load(spec: TestSetSpec, *, recordings: bool = False) -> TestSet:
    """Load a test set and check its prompts, as in `load(TestSetSpec("mini", limit=4))`. See also `listed`."""
    whole = listed(spec.name, spec.root, spec.limit, recordings=recordings)
    cases = tuple(whole.cases[: spec.limit])
    prompts = list(dict.fromkeys(case.prompt_audio for case in cases if case.prompt_audio))
    problems = [problem for problem in store.over_files(_prompt_problem, prompts) if problem]
    refuse("some prompts cannot be used (--data-root sets the folder of the audio)", problems)
    digests = {prompt: store.digest(prompt) for prompt in prompts}
    complete = whole.complete and len(cases) == len(whole.cases)
    return TestSet(Path(spec.name).name, language(spec, whole.cases), cases, digests, complete, whole.synthetic)


def _prompt_problem(prompt: Path) -> str | None:
    try:
        clip = audio.read(prompt)
    except InputError as error:
        return str(error)
    if clip.seconds < _MIN_PROMPT_SECONDS:
        return f"{prompt} lasts {clip.seconds:.2f} s, and a prompt needs {_MIN_PROMPT_SECONDS}"
    return f"{prompt} is silent" if audio.is_silent(clip) else None
