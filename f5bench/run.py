"""The steps of an evaluation, which `eval` takes in one go and DVC takes singly."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path

from f5bench import download, metrics, preflight, report, score, store, systems, testsets, timing, workers
from f5bench.config.evaluation import Evaluation
from f5bench.core import InputError, Json, Metric, Result, System, TestSet
from f5bench.metrics import asr_files
from f5bench.report import results
from f5bench.report.standings import Board
from f5bench.synth import Run
from f5bench.systems.flow import FlowSystem

Panel = tuple[TestSet, Sequence[Metric]]  # a test set and its judges


def prepare(evaluation: Evaluation) -> list[TestSet]:
    return [testsets.load(wanted) for wanted in evaluation.testset.each]


def fetch(evaluation: Evaluation) -> list[str]:
    """Get every published file that the evaluation needs, or name all those that cannot be had."""
    chosen = [evaluation.judges.for_set(wanted.name, testsets.language(wanted)) for wanted in evaluation.testset.each]
    needed = [file for wanted in evaluation.testset.each for file in testsets.needed_downloads(wanted)]
    needed += [file for name in evaluation.existing_systems for file in systems.needed_downloads(name, evaluation)]
    needed += [file for judges in chosen for file in metrics.needed_downloads(judges)]
    download.fetch(needed)
    for judges in chosen:
        if "wer" in judges.metrics:
            asr_files.locate(str(judges.asr), judges.protocol)
    return sorted(set(needed))


def _fetch_and_prepare(evaluation: Evaluation) -> list[TestSet]:
    """A mistake in what is already at hand is found before gigabytes are downloaded."""
    at_hand = {one: testsets.load(one) for one in evaluation.testset.each if not testsets.needed_downloads(one)}
    fetch(evaluation)
    return [at_hand.get(wanted) or testsets.load(wanted) for wanted in evaluation.testset.each]


def _panels(evaluation: Evaluation, sets: Sequence[TestSet], own: Sequence[Metric] = ()) -> list[Panel]:
    build = functools.cache(metrics.build)  # test sets of one language share their judges
    panels: list[Panel] = []
    for testset, wanted in zip(sets, evaluation.testset.each, strict=True):
        judges = evaluation.judges.for_set(wanted.name, testset.language)
        panels.append((testset, [*build(judges, testset.language, evaluation.device), *own]))
    return panels


def _runs(
    evaluation: Evaluation, sets: Sequence[TestSet], names: Iterable[str], own: Sequence[System] = ()
) -> list[Run]:
    named = [(name, system) for name in names for system in systems.build(name, evaluation)]
    runs = []
    for name, system in [*named, *((system.name, system) for system in own)]:
        # Files of one name share a folder, so that a label made longer to tell them apart finds the same clips.
        folder = evaluation.folder / "audio" / store.slug(Path(name).stem if name in evaluation.systems else name)
        settings = evaluation.settings(evaluation.systems.get(name)) if system.has_sampler else [None]
        for testset, wanted in zip(sets, evaluation.testset.each, strict=True):
            parent = folder if testset is sets[0] else folder / store.slug(wanted.name)
            runs += [Run(system, sampling, testset, parent) for sampling in settings]
    return runs


def _unfinished(runs: Sequence[Run]) -> list[Run]:
    """Each is checked against its test set, before any of them starts."""
    left = [run for run in runs if run.lacking()]
    for run in {(id(run.system), id(run.testset)): run for run in left}.values():
        if isinstance(run.system, FlowSystem):
            run.system.check_text((c.id, text) for c in run.testset.cases for text in (str(c.prompt_text), c.text))
    return left


def _complete(runs: Sequence[Run]) -> None:
    """One model is in memory at a time, and is read once for its whole sweep."""
    for run, following in zip(runs, [*runs[1:], None], strict=False):
        run.complete()
        if isinstance(run.system, FlowSystem) and not (following and following.system is run.system):
            run.system.release()


def _score(evaluation: Evaluation, runs: Sequence[Run], panels: Sequence[Panel], command: str | None) -> list[Result]:
    scored = []
    for testset, judges in panels:
        own = [run for run in runs if run.testset is testset]
        scored += score.score(own, judges, evaluation.folder, allow_missing=evaluation.judges.allow_missing)
    if workers.is_first():
        results.save(scored, evaluation.folder, command)
    return scored


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    with store.locked(folder) if workers.is_first() else nullcontext():
        workers.wait()
        yield
        workers.wait()


def doctor(evaluation: Evaluation) -> list[preflight.Finding]:
    """Try everything that the evaluation needs, whether or not it has work left. Writes nothing but downloads."""
    sets = _fetch_and_prepare(evaluation)
    runs = _runs(evaluation, sets, evaluation.existing_systems)
    _unfinished(runs)
    findings = [
        (
            one.name,
            f"{len(one.cases)} cases in {one.language}" + ("" if one.complete else "; not a whole published list"),
        )
        for one in sets
    ]
    return findings + preflight.check(runs, _panels(evaluation, sets), evaluation.folder)


def synthesise(evaluation: Evaluation, names: Iterable[str]) -> list[Run]:
    sets = prepare(evaluation)
    with _working_in(evaluation.folder):
        runs = _runs(evaluation, sets, names)
        left = _unfinished(runs)
        preflight.check(left, [], evaluation.folder)
        _complete(left)
        if workers.is_first():
            _mark_current(runs, evaluation.folder / "audio")
    return runs


def _mark_current(runs: Sequence[Run], folder: Path) -> None:
    """A system's folder keeps its earlier runs. So only this shows DVC a return to one of them, or a clip's removal."""
    by_system: dict[str, Json] = defaultdict(dict)
    for run in runs:
        system, *rest = run.folder.relative_to(folder).parts
        digests = {name: clip["digest"] for name, clip in run.clips().items()}
        by_system[system]["/".join(rest)] = store.fingerprint(run.system.name, digests)
    for system, current in by_system.items():
        store.write_json(folder / system / "current.json", {"runs": current})


def judge(evaluation: Evaluation, command: str | None) -> list[Result]:
    """Score the clips that `synthesise` made, and audio that needs no making."""
    sets = prepare(evaluation)
    panels = _panels(evaluation, sets)
    with _working_in(evaluation.folder):
        runs = _runs(evaluation, sets, evaluation.systems)
        _complete(_unfinished([run for run in runs if not run.writes_audio]))
        return _score(evaluation, runs, panels, command)


def time(evaluation: Evaluation, name: str, kept: store.Records | None = None) -> list[Json]:
    """Latency at each setting. One that is in `kept` is not timed again."""
    spec = evaluation.systems[name]
    if not spec.is_flow:
        if kept is None:
            raise InputError(f"{name} has no model to time")
        return []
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
    """Only the first worker has the leaderboards."""
    sets = _fetch_and_prepare(evaluation)
    panels = _panels(evaluation, sets, own_metrics)
    with _working_in(evaluation.folder):
        runs = _runs(evaluation, sets, evaluation.systems, own_systems)
        left = _unfinished(runs)
        if any(run.writes_audio for run in left):
            preflight.check(left, panels, evaluation.folder)
        _complete(left)
        scored = _score(evaluation, runs, panels, command)
        return scored, report.write(scored, evaluation.folder, evaluation.folder, command) if workers.is_first() else []
