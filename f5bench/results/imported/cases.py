"""The cases that imported systems share: those of a test list, or else every utterance that any of their files has."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from f5bench import testsets
from f5bench.core import InputError, language_id, languages, refuse, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.results.records import Row, TestSetFacts
from f5bench.results.stored.joining import short_names

UNKNOWN_SPEAKER = "unknown"
NO_LANGUAGE = "und"  # ISO 639's code for a language that is not determined
# The published English lists whose ids start with the speaker or the prompt, with their numbers of rows.
_SPEAKER_IN_ID = {
    "seedtts_en": (re.compile(r"(common_voice_en_\d+)-common_voice_en_\d+"), 1088),
    "librispeech_pc": (re.compile(r"(\d{1,9})-\d{1,9}-\d{1,9}"), 1127),
}


@dataclass(frozen=True)
class Cases:
    testset: TestSetFacts
    rows: dict[str, Row]  # by id, without scores
    is_list: bool  # they come from a test list, so no file may have other utterances


def _cases(rows: Iterable[Row], name: str, language: str, *, complete: bool, listed: testsets.CaseList | None) -> Cases:
    by_id = {row.id: row for row in sorted(rows, key=lambda row: row.id)}
    digest = store.fingerprint("imported", [(row.id, row.text) for row in by_id.values()])
    testset = TestSetFacts(name, language, digest, complete, bool(listed and listed.synthetic))
    return Cases(testset, by_id, listed is not None)


def of_list(spec: TestSetSpec) -> Cases:
    """The cases of a test set. None of its audio is read or downloaded."""
    listed = testsets.listed(spec.name, spec.root, lang=spec.lang)
    rows = [
        Row(case.id, case.speaker, " ".join(case.text.split()), case.published, fields=dict(case.fields))
        for case in listed.cases
    ]
    language = testsets.language(spec, listed.cases)
    return _cases(rows, f"{Path(spec.name).name} (imported)", language, complete=listed.complete, listed=listed)


def speakers(prompts: Mapping[str, str]) -> dict[str, str]:
    """The speaker of each id: the one that the id names, or else its prompt. A prompt is empty if it is not known."""
    paths = [PurePosixPath(prompt) for prompt in set(prompts.values()) if prompt]
    names = dict(zip(paths, short_names(paths), strict=True))

    def speaker(name: str, prompt: str) -> str:
        named = (found[1] for pattern, _ in _SPEAKER_IN_ID.values() if (found := pattern.fullmatch(name)))
        return next(named, None) or (names[PurePosixPath(prompt)] if prompt else UNKNOWN_SPEAKER)

    return {name: speaker(name, prompt) for name, prompt in prompts.items()}


def _letters(text: str) -> str:
    """Some scripts write the text after they have removed its punctuation."""
    return re.sub(r"[\W_]", "", text.casefold())


def _same_text(one: str, other: str) -> bool:
    """A file of SIM or UTMOS has no texts, and an empty one fits any other."""
    return not (one and other) or one == other or _letters(one) == _letters(other)


def overlap(ones: Mapping[str, Row], others: Mapping[str, Row]) -> bool:
    """Have they an utterance in common? The id does not decide alone, since CV3-Eval's subsets use the same ids."""
    shared = [(row.text, others[name].text) for name, row in ones.items() if name in others]
    return any(_same_text(*texts) for texts in list(filter(all, shared)) or shared)  # known texts decide, if any


def check_fits(system: str, rows: Iterable[Row], cases: Cases) -> None:
    """Refuse utterances that are not among `cases`, or that have another text there."""
    problems = []
    for row in rows:
        if (case := cases.rows.get(row.id)) is None:
            problems.append(f"{row.id} is not among them")
        elif not _same_text(row.text, case.text):
            problems.append(f"{row.id} has the text {row.text[:60]!r}, and not {case.text[:60]!r}")
    refuse(f"the files of {system} do not fit the cases of {cases.testset.name!r}", problems, shown=3)


def of_rows(systems: Sequence[Iterable[Row]], language: str | None) -> Cases:
    """Every utterance that any of `systems` has. The order of the systems does not matter."""
    texts, voices = defaultdict(set), defaultdict(set)
    for row in (row for rows in systems for row in rows):
        texts[row.id].add(row.text)
        voices[row.id].add(row.speaker)
    rows = [
        Row(name, min(voices[name] - {UNKNOWN_SPEAKER}, default=UNKNOWN_SPEAKER), max(texts[name]), False)
        for name in texts
    ]
    for name, (pattern, count) in _SPEAKER_IN_ID.items():
        if all(map(pattern.fullmatch, texts)):
            return _cases(rows, f"{name} (imported)", "en", complete=len(rows) == count, listed=None)
    if language is not None:
        languages.check_code(language)
    elif known := {row.id: row.text for row in rows if row.text}:
        try:
            language = language_id.of_list(known)
        except InputError as error:
            raise InputError(f"the imported files: {error}") from error
    return _cases(
        rows, f"imported ({language})" if language else "imported", language or NO_LANGUAGE, complete=False, listed=None
    )
