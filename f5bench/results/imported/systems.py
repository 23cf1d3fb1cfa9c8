"""From files of scores to results. Imported systems that share utterances get the same cases, so that they pair."""

import platform
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from f5bench.core import InputError, Json, check_name, store
from f5bench.core.languages import LANGUAGES
from f5bench.core.types import SystemFacts
from f5bench.metrics import METRICS
from f5bench.results import summaries
from f5bench.results.imported import cases
from f5bench.results.imported.cases import Cases
from f5bench.results.imported.score_files import ScoreFile
from f5bench.results.records import Environment, Judge, Result, Row

_JUDGE = "imported, unverified"
_UNVERIFIED = (
    "These results are imported from other tools' files, and their judges are unverified. The ranks hold only if all "
    "the files came from the same judges. They are not ranked with results that f5bench scored."
)
_NO_SPEAKERS = " The files do not name every speaker, so the unnamed count as one voice. --testset names them."
_STATED = "imported. The user states that the judges were the same, and f5bench has not verified this."


@dataclass(frozen=True)
class Imported:
    """What one system's files say, before it is set beside others."""

    name: str
    identity: Json
    metrics: list[str]
    rows: dict[str, Row]  # by id; each has the scores that the files give, and no others
    fixed_voices: bool
    language: str | None = None
    listed: Cases | None = None  # the test list that it was imported with


def from_files(name: str, files: Sequence[ScoreFile], *, fixed_voices: bool = False) -> Imported:
    """The system that has these files, one for each metric."""
    files = sorted(files, key=lambda file: list(METRICS).index(file.metric))
    prompts = {case: "" for file in files for case in file.scores}
    prompts |= {case: score.prompt for file in files for case, score in file.scores.items() if score.prompt}
    rows = {}
    for case, speaker in cases.speakers(prompts).items():
        found = [file.scores[case] for file in files if case in file.scores]
        scores: Json = {score.metric: score.value for score in found}
        if "wer" in scores:
            scores["transcript"] = found[0].transcript
        rows[case] = Row(case, speaker, found[0].text, False, found[0].clip, scores=scores)
    identity = {"imported": " and ".join(sorted({file.tool for file in files}))}
    identity["files"] = store.fingerprint(name, [store.digest(file.path) for file in files])
    return Imported(name, identity, [file.metric for file in files], rows, fixed_voices)


def is_unverified(result: Result) -> bool:
    """Is it imported, with no statement about its judges?"""
    return any(judge.name == _JUDGE for judge in result.judges.values())


def _cases_of(result: Result) -> Cases:
    rows = [
        Row(row.id, row.speaker, row.text, row.published, prompt_seconds=row.prompt_seconds, fields=row.fields)
        for row in result.rows
    ]
    return Cases(result.testset, {row.id: row for row in rows}, is_list=True)


def from_result(result: Result) -> Imported:
    """The reverse of `_result`."""
    rows = {}
    for row in result.rows:
        lacking = row.scores.get("lacks", "").split()
        if len(lacking) < len(result.judges):
            scores = {name: value for name, value in row.scores.items() if name not in ("lacks", *lacking)}
            rows[row.id] = row._replace(audio=row.id, failure=None, scores=scores) if lacking else row
    identity = dict(result.identity)
    listed = _cases_of(result) if identity.pop("listed") else None
    language = None if result.testset.language == cases.NO_LANGUAGE else result.testset.language
    return Imported(result.system, identity, list(result.judges), rows, result.fixed_voices, language, listed)


def _row(case: Row, own: Row | None, metrics: Collection[str]) -> Row:
    """A metric that the files lack gets the score of a failure, and is named under "lacks". The others keep theirs."""
    scores = own.scores if own else {}
    if own and scores.keys() >= set(metrics):
        return case._replace(audio=own.audio, scores=scores)
    lacking = [name for name in metrics if name not in scores]
    failed = {name: 1.0 if name == "wer" else METRICS[name].failure_score for name in lacking}
    reason = f"no {' or '.join(map(str.upper, lacking))} in the imported files"
    return case._replace(failure=reason, scores=scores | failed | {"lacks": " ".join(lacking)})


def _result(system: Imported, shared: Cases, judges: dict[str, Judge], note: str | None) -> Result:
    cases.check_fits(system.name, system.rows.values(), shared)
    rows = [_row(case, system.rows.get(name), system.metrics) for name, case in shared.rows.items()]
    return Result(
        system=system.name,
        identity=system.identity | {"listed": shared.is_list},
        sampling=None,
        testset=shared.testset,
        judges=judges,
        rows=rows,
        summary=summaries.summarise(rows, judges, fixed_voices=system.fixed_voices),
        environment=Environment([], platform.python_version(), {}, "imported", None, replaced_table=False),
        fixed_voices=system.fixed_voices,
        facts=SystemFacts(note=note),
    )


def _unverified_judges(metrics: Sequence[str], shared: Cases) -> dict[str, Judge]:
    language = LANGUAGES.get(shared.testset.language)
    titles = {"wer": "CER %" if language and language.unit == "characters" else "WER %"}
    note = _UNVERIFIED + _NO_SPEAKERS * any(row.speaker == cases.UNKNOWN_SPEAKER for row in shared.rows.values())
    return {
        name: Judge(METRICS[name].spec, _JUDGE, {}, titles.get(name, name.upper()), note=None if at else note)
        for at, name in enumerate(metrics)
    }


def _on_one_test_set(systems: Sequence[Imported]) -> list[list[int]]:
    """The places of the systems that share utterances, directly or through another system or a list."""
    groups: list[tuple[dict[str, Row], list[int]]] = []
    for at, system in enumerate(systems):
        rows, places, apart = system.listed.rows if system.listed else system.rows, [at], []
        for group in groups:
            if cases.overlap(rows, group[0]):
                rows, places = rows | group[0], places + group[1]
            else:
                apart.append(group)
        groups = [*apart, (rows, places)]
    return [sorted(places) for _, places in groups]


def results(systems: Sequence[Imported]) -> list[Result]:
    """A result for each system. Those that share utterances get the same cases, from the first list that any has."""
    found = {}
    for places in _on_one_test_set(systems):
        group = [systems[at] for at in places]
        language = next((one.language for one in group if one.language), None)
        listed = next((one.listed for one in group if one.listed), None)
        shared = listed or cases.of_rows([one.rows.values() for one in group], language)
        has_one_tool = len({one.identity["imported"] for one in group}) == 1
        for at, one in zip(places, group, strict=True):
            note = None if has_one_tool else f"scored by the scripts of {one.identity['imported']}."
            found[at] = _result(one, shared, _unverified_judges(one.metrics, shared), note)
    return [found[at] for at in range(len(systems))]


def aligned(scored: Sequence[Result]) -> list[Result]:
    """`scored`, with the imported results of several folders on the same cases where they share utterances."""
    again = iter(results([from_result(result) for result in scored if is_unverified(result)]))
    return [next(again) if is_unverified(result) else result for result in scored]


def judged_like(system: Imported, label: str, stored: Sequence[Result], out: Path) -> Result:
    """The result of `system` on the cases and judges of the result named `label`, so that the two rank together."""
    ours = [result for result in stored if "imported" not in result.identity]
    if not ours:
        raise InputError(f"--same-judges-as names a system that f5bench scored in {out}, and there is none")
    check_name("system", label, dict.fromkeys(result.system for result in ours))
    named = [result for result in ours if result.system == label]
    if not (alike := [result for result in named if result.judges.keys() == set(system.metrics)]):
        raise InputError(
            f"{label} has the metrics {', '.join(named[0].judges)}, and the files of {system.name} have "
            f"{', '.join(system.metrics)}; to share a leaderboard they need the same"
        )
    like = max(alike, key=lambda result: sum(row.id in system.rows for row in result.rows))
    return _result(replace(system, fixed_voices=like.fixed_voices), _cases_of(like), like.judges, _STATED)
