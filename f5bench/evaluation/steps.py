"""The steps of an evaluation, which `eval` takes in one go and DVC takes singly."""

import functools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path

from f5bench import download, hardware, language, metrics, report, store, systems, testsets, timing, workers
from f5bench.config.evaluation import Evaluation
from f5bench.core import InputError, Json, Metric, Result, System, TestSet, refuse
from f5bench.evaluation import migrations, preflight, synthesis
from f5bench.evaluation.scoring import Scorer
from f5bench.evaluation.synthesis import Run
from f5bench.metrics import asr_files
from f5bench.report import results
from f5bench.report.standings import Board
from f5bench.systems.engine import PythonEngine
from f5bench.systems.flow import FlowSystem

log = logging.getLogger(__name__)


def load_testsets(evaluation: Evaluation, *, recordings: bool = False) -> list[TestSet]:
    """Lists that have the same file name are told apart by their paths."""
    each = evaluation.testset.each
    sets = [testsets.load(wanted, recordings=recordings or evaluation.reads_recordings) for wanted in each]
    names = Counter(testset.name for testset in sets)
    return [
        replace(testset, name=wanted.name) if names[testset.name] > 1 else testset
        for testset, wanted in zip(sets, each, strict=True)
    ]


def needed_downloads(evaluation: Evaluation) -> list[str]:
    chosen = [evaluation.judges.for_set(wanted.name, testsets.language(wanted)) for wanted in evaluation.testset.each]
    needed = [file for wanted in evaluation.testset.each for file in testsets.needed_downloads(wanted)]
    needed += [file for name in evaluation.existing_systems for file in systems.needed_downloads(name, evaluation)]
    return needed + [file for judges in chosen for file in metrics.needed_downloads(judges)]


def fetch(evaluation: Evaluation, *, recordings: bool = False) -> list[TestSet]:
    """Get every published file that the evaluation needs, or name all those that cannot be had.

    A mistake in the options, or in a list that is at hand, is found before gigabytes are downloaded.
    """
    hardware.choose(evaluation.device)
    at_hand = not any(map(testsets.needed_downloads, evaluation.testset.each))
    sets = load_testsets(evaluation, recordings=recordings) if at_hand else []
    download.fetch(needed_downloads(evaluation))
    for wanted in evaluation.testset.each:
        judges = evaluation.judges.for_set(wanted.name, testsets.language(wanted))
        if "wer" in judges.metrics:
            asr_files.locate(str(judges.asr), judges.protocol)
    return sets or load_testsets(evaluation, recordings=recordings)


def _scorers(evaluation: Evaluation, sets: Sequence[TestSet], own: Sequence[Metric] = ()) -> list[Scorer]:
    build, scorers = functools.cache(metrics.build), []  # test sets of one language share their judges
    for testset, wanted in zip(sets, evaluation.testset.each, strict=True):
        judges = evaluation.judges.for_set(wanted.name, testset.language)
        chosen = [*build(judges, testset.language, evaluation.device), *own]
        scorers.append(Scorer(testset, chosen, evaluation.folder, fixed_voices=judges.fixed_voices))
    return scorers


def _runs(
    evaluation: Evaluation, sets: Sequence[TestSet], names: Iterable[str], own: Sequence[System] = ()
) -> list[Run]:
    allow_missing = evaluation.judges.allow_missing
    named = [(name, system) for name in names for system in systems.build(name, evaluation)]
    named += [(engine.name, PythonEngine(engine, allow_missing=allow_missing)) for engine in own]
    if any(spec.audio for spec in evaluation.systems.values()):
        _check_ids(sets)
    runs = []
    for name, system in named:
        # Files of one name share a folder, so that a label made longer to tell them apart finds the same clips.
        folder = evaluation.folder / "audio" / store.slug(Path(name).stem if name in evaluation.systems else name)
        settings = evaluation.settings(evaluation.systems.get(name)) if system.has_sampler else [None]
        for testset, wanted in zip(sets, evaluation.testset.each, strict=True):
            parent = folder if testset is sets[0] else folder / store.slug(wanted.name)
            runs += [Run(system, sampling, testset, parent, allow_missing=allow_missing) for sampling in settings]
    return runs


def _check_ids(sets: Sequence[TestSet]) -> None:
    """A folder of audio has one file for each id, so an id must mean the same case in every list."""
    meanings = defaultdict(set)
    for testset in sets:
        for case in testset.cases:
            meanings[case.id.casefold()].add(
                (case.text.strip(), case.prompt_audio and testset.prompts[case.prompt_audio])
            )
    refuse(
        "a folder of audio cannot serve these lists together, so score each list with a folder of its own. "
        "These ids stand for different cases",
        [name for name, cases in meanings.items() if len(cases) > 1],
    )


def _check_cases(runs: Sequence[Run]) -> None:
    """Every run is checked against its cases before any of them starts."""
    left = {(id(run.system), id(run.testset)): run for run in runs if run.pending}
    for run in left.values():
        run.system.warn_about(run.sayable)


def _synthesise(runs: Sequence[Run], scorers: Sequence[Scorer], folder: Path) -> None:
    for run in (run for run in runs if run.system.reads_speaker):
        migrations.adopt_engine_clips(run, folder)
    _check_cases(runs)
    workers.wait(store.fingerprint([(run.folder.name, run.testset.digest, len(run.pending)) for run in runs]))
    if any(run.pending for run in runs):
        findings = preflight.check(runs, scorers, folder)
        if any(finding.seconds for finding in findings):
            log.info("%s", "\n  ".join(["What this will take:", *(f"{f.subject}: {f.text}" for f in findings)]))
    synthesis.synthesise(runs)


def _score(evaluation: Evaluation, runs: Sequence[Run], scorers: Sequence[Scorer], command: str | None) -> list[Result]:
    scored, folder = [], evaluation.folder
    for scorer in scorers:
        scored += (own := scorer.score([run for run in runs if run.testset is scorer.testset]))
        if workers.is_first():
            for name, earlier in reversed(results.others_like(own, folder).items()):  # keeping their order
                if (refreshed := scorer.refresh(earlier)) is not earlier:
                    results.write(refreshed, folder, name)
    if workers.is_first():
        results.save(scored, folder, command)
    return scored


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    with store.locked(folder) if workers.is_first() else nullcontext():
        workers.wait()
        yield
        workers.wait()


def doctor(evaluation: Evaluation) -> list[preflight.Finding]:
    """Try everything that the evaluation needs, whether or not it has work left. Writes nothing but downloads."""
    sets = fetch(evaluation)
    scorers, runs = _scorers(evaluation, sets), _runs(evaluation, sets, evaluation.existing_systems)
    _check_cases(runs)
    findings = [
        preflight.Finding(
            one.name,
            f"{len(one.cases)} cases in {language.name(one.language)}"
            + "; not a whole published list" * (not one.complete),
        )
        for one in sets
    ]
    findings.append(preflight.Finding("downloads", f"all are at hand, in {store.cache_folder()}"))
    return findings + preflight.check(runs, scorers, evaluation.folder, everything=True)


def synthesise(evaluation: Evaluation, names: Iterable[str]) -> list[Run]:
    sets = load_testsets(evaluation)
    with _working_in(evaluation.folder):
        _synthesise(runs := _runs(evaluation, sets, names), [], evaluation.folder)
        if workers.is_first():
            _mark_current(runs, evaluation.folder / "audio")
    return runs


def _mark_current(runs: Sequence[Run], folder: Path) -> None:
    """DVC watches this file, because a system's folder also keeps its older runs."""
    by_system: dict[str, Json] = defaultdict(dict)
    for run in runs:
        system, *rest = run.folder.relative_to(folder).parts
        digests = {name: clip.digest for name, clip in run.clips.items()}
        by_system[system]["/".join(rest)] = store.fingerprint(run.system.name, digests)
    for system, current in by_system.items():
        store.write_json(folder / system / "current.json", {"runs": current})


def score(evaluation: Evaluation, command: str | None) -> list[Result]:
    """Score the clips that `synthesise` made, and audio that needs no making."""
    sets = load_testsets(evaluation)
    scorers = _scorers(evaluation, sets)
    with _working_in(evaluation.folder):
        runs = _runs(evaluation, sets, evaluation.systems)
        _synthesise([run for run in runs if not run.system.makes_audio], [], evaluation.folder)
        return _score(evaluation, runs, scorers, command)


def time(evaluation: Evaluation, name: str, kept: store.Records | None = None) -> list[Json]:
    """Latency at each setting. One that is in `kept` is not timed again."""
    spec = evaluation.systems[name]
    if not spec.is_flow:
        if kept is None:
            raise InputError(f"{name} has no model to time")
        return []
    hardware.choose(evaluation.device)
    download.fetch(systems.needed_downloads(name, evaluation, vocoder=not evaluation.timing.model_only))
    rows = []
    for system in systems.build(name, evaluation):
        assert isinstance(system, FlowSystem)
        for sampling in evaluation.settings(spec):
            if kept is None:
                rows.append(timing.measure(system, sampling, evaluation.timing))
                continue
            if (key := timing.key(system, sampling, evaluation.timing)) not in kept:
                kept.add([(key, timing.measure(system, sampling, evaluation.timing))])
            rows.append(kept[key] | asdict(sampling) | {"system": system.name})
        system.release()
    return rows


def evaluate(
    evaluation: Evaluation, command: str | None, own_systems: Sequence[System] = (), own_metrics: Sequence[Metric] = ()
) -> tuple[list[Result], list[Board]]:
    """The results that were asked for, and the folder's leaderboards. Only the first worker has the leaderboards."""
    folder = evaluation.folder
    report.check_writable(folder)
    sets = fetch(evaluation, recordings=bool(own_systems))
    scorers = _scorers(evaluation, sets, own_metrics)
    with _working_in(folder):
        _synthesise(runs := _runs(evaluation, sets, evaluation.systems, own_systems), scorers, folder)
        scored = _score(evaluation, runs, scorers, command)
        return scored, report.write_folder(scored, folder, command) if workers.is_first() else []
