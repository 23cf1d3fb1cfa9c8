"""Load a test set. Its name is a key of `TEST_SETS`, or the path of a list or of a folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from f5bench.core import Case, InputError, TestSet, audio, language_id, languages, refuse, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.core.settings.judges import Judges
from f5bench.testsets import kaldi, lists, minimax
from f5bench.testsets.recipes import TEST_SETS, CaseList, Recipe, mini, minimax_recipe

__all__ = ["TEST_SETS", "CaseList", "Recipe", "mini"]

_MIN_PROMPT_SECONDS = 0.25


def _published_name(folder: Path) -> str | None:
    """The named set that a Kaldi-style folder is, judging by its place and its ids."""
    if folder.parent.name not in ("zero_shot", "cross_lingual_zeroshot") or not kaldi.is_folder(folder):
        return None
    name = f"{'xvoice' if kaldi.has_recordings(folder) else 'cv3'}_{folder.name}"
    is_in_place = folder.name.startswith("to_") == (folder.parent.name != "zero_shot")
    has_its_ids = store.read_text(folder / "text").lstrip().startswith("uttid_")
    return name if name in TEST_SETS and is_in_place and has_its_ids else None


def _recipe(name: str, lang: str | None = None) -> Recipe:
    """`lang` chooses among the languages of a folder in MiniMax's layout."""
    if name in TEST_SETS:
        return TEST_SETS[name]
    path = Path(name)
    if known := _published_name(path.resolve()):
        named = TEST_SETS[known]
        return replace(named, load=lambda _, *rest: named.load(path.resolve().parents[1], *rest))
    if minimax.is_folder(path):
        return minimax_recipe(lang, path)
    read = kaldi.read if kaldi.is_folder(path) else lists.read
    return Recipe(lambda root, *_: CaseList(read(path, root)), language=None)


def _name(spec: TestSetSpec) -> str:
    """The name that reports show. The folders of subsets, such as `zero_shot/en` and `speed/en`, share their own."""
    path = Path(spec.name)
    if spec.name in TEST_SETS or not path.is_dir():
        return path.name
    path = path.resolve()
    if minimax.is_folder(path):
        return f"{path.name}-{spec.lang}"
    return _published_name(path) or f"{path.parent.name}-{path.name}"


def folder_name(spec: TestSetSpec) -> str:
    """The name of the test set's folder in `data/eval`. Lists share their names too, as `en/meta.lst` does."""
    path = Path(spec.name)
    return store.slug(f"{path.resolve().parent.name}-{path.stem}" if path.is_file() else _name(spec))


def default_model(name: str) -> str:
    """The model that is evaluated on this test set if the user names none."""
    return _recipe(name).model


def default_judges(name: str, judges: Judges) -> Judges:
    """`judges`, with the test set's default for each judge that the user did not choose."""
    own = _recipe(name)
    asr, speaker, protocol = judges.asr or own.asr, judges.speaker or own.speaker, judges.protocol or own.protocol
    return replace(judges, asr=asr, speaker=speaker, protocol=protocol)


def needed_downloads(spec: TestSetSpec) -> list[str]:
    """The names of the downloads that the test set needs, apart from those that its data root replaces."""
    downloads = _recipe(spec.name).downloads.items()
    return [name for name, file in downloads if spec.root is None or (file and not (spec.root / file).is_file())]


def listed(
    name: str, data_root: Path | None, limit: int | None = 0, *, recordings: bool = False, lang: str | None = None
) -> CaseList:
    """All the cases. Only the first `limit` (None means all) have their prompts, and `recordings`, downloaded."""
    path = Path(name)
    if name not in TEST_SETS and path.is_dir() and not (kaldi.is_folder(path) or minimax.is_folder(path)):
        raise InputError(
            f"the folder {name} is no test set. A Kaldi-style folder, such as CV3-Eval's data/zero_shot/de, has a "
            "file named text. MiniMax's layout has text/ and speaker/prompt_text.txt"
        )
    if name not in TEST_SETS and not path.exists():
        raise InputError(f"{name!r} is neither a list file nor one of the test sets {', '.join(TEST_SETS)}")
    return _recipe(name, lang).load(data_root, limit, recordings)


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
    whole = listed(spec.name, spec.root, spec.limit, recordings=recordings, lang=spec.lang)
    cases = tuple(whole.cases[: spec.limit])
    prompts = list(dict.fromkeys(path for case in cases for path in case.voice_files))
    problems = [problem for problem in store.over_files(_prompt_problem, prompts) if problem]
    refuse("some prompts cannot be used (--data-root sets the folder of the audio)", problems)
    absent = [str(path) for case in cases if (path := case.recording) and not os.path.isfile(path)]  # noqa: PTH113
    refuse("some recordings do not exist (--data-root sets the folder of the audio)", absent)
    digests = {prompt: store.digest(prompt) for prompt in prompts}
    complete = whole.complete and len(cases) == len(whole.cases)
    notes = _recipe(spec.name).judge_notes
    return TestSet(_name(spec), language(spec, whole.cases), cases, digests, complete, whole.synthetic, notes)


def _prompt_problem(prompt: Path) -> str | None:
    try:
        clip = audio.read(prompt)
    except InputError as error:
        return str(error)
    if clip.seconds < _MIN_PROMPT_SECONDS:
        return f"{prompt} lasts {clip.seconds:.2f} s, and a prompt needs {_MIN_PROMPT_SECONDS}"
    return f"{prompt} is silent" if audio.is_silent(clip) else None
