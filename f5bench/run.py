"""The steps of an evaluation, which `eval` takes in one go and DVC takes singly."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from f5bench import download, metrics, score, store, systems, testsets, timing
from f5bench.config.evaluation import Evaluation
from f5bench.core import InputError, Json, Metric, Result, System, TestSet
from f5bench.metrics import whisper_files
from f5bench.report import markdown, results
from f5bench.synth import Run
from f5bench.systems.flow import FlowSystem
from f5bench.systems.recordings import Recordings


def prepare(evaluation: Evaluation) -> TestSet:
    return testsets.load(evaluation.testset)


def fetch(evaluation: Evaluation) -> list[str]:
    """Get every published file that the evaluation needs, or name all those that cannot be had."""
    testsets.check_exists(evaluation.testset.name)
    judges = evaluation.chosen_judges
    needed = testsets.needed_downloads(evaluation.testset)
    needed += [file for name in evaluation.existing_systems for file in systems.needed_downloads(name, evaluation)]
    needed += metrics.needed_downloads(judges)
    download.fetch(needed)
    if "wer" in judges.metrics:
        whisper_files.locate(str(judges.asr))
    return sorted(set(needed))


def _runs(evaluation: Evaluation, testset: TestSet, names: Iterable[str], own: Sequence[System] = ()) -> list[Run]:
    """Every run, checked against the test set, before any of them starts."""
    named = [(name, system) for name in names for system in systems.build(name, evaluation)]
    runs = []
    for name, system in [*named, *((system.name, system) for system in own)]:
        if isinstance(system, FlowSystem):
            system.check_text(testset.cases)
        # Files of one name share a folder, so that a label made longer to tell them apart finds the same clips.
        folder = evaluation.folder / "audio" / store.slug(Path(name).stem if name in evaluation.systems else name)
        for sampling in evaluation.settings(evaluation.systems.get(name)) if system.has_sampler else [None]:
            runs.append(Run(system, sampling, testset, folder))
    return runs


def _complete(runs: list[Run]) -> None:
    """One model is in memory at a time, and is read once for its whole sweep."""
    for run, following in zip(runs, [*runs[1:], None], strict=False):
        run.complete()
        if isinstance(run.system, FlowSystem) and not (following and following.system is run.system):
            run.system.release()


def _score(evaluation: Evaluation, runs: list[Run], judges: Sequence[Metric]) -> list[Result]:
    scored = score.score(runs, judges, evaluation.folder / "scores")
    results.save(scored, evaluation.folder)
    return scored


def synthesise(evaluation: Evaluation, names: Iterable[str]) -> list[Run]:
    testset = prepare(evaluation)
    with store.locked(evaluation.folder):
        runs = _runs(evaluation, testset, names)
        _complete(runs)
    return runs


def judge(evaluation: Evaluation) -> list[Result]:
    """Score the clips that `synthesise` made, and audio that needs no making."""
    testset = prepare(evaluation)
    judges = metrics.build(evaluation.chosen_judges, testset.language, evaluation.device)
    with store.locked(evaluation.folder):
        runs = _runs(evaluation, testset, evaluation.systems)
        _complete([run for run in runs if isinstance(run.system, Recordings)])
        return _score(evaluation, runs, judges)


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
) -> list[Result]:
    # A mistake in what is already at hand is found before gigabytes are downloaded.
    at_hand = None if testsets.needed_downloads(evaluation.testset) else prepare(evaluation)
    fetch(evaluation)
    testset = at_hand or prepare(evaluation)
    judges = [*metrics.build(evaluation.chosen_judges, testset.language, evaluation.device), *own_metrics]
    with store.locked(evaluation.folder):
        runs = _runs(evaluation, testset, evaluation.systems, own_systems)
        _complete(runs)
        scored = _score(evaluation, runs, judges)
        markdown.write(results.table(scored), scored, evaluation.folder, command)
    return scored
