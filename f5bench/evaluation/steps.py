"""The steps of an evaluation, which `eval` takes in one go and DVC takes singly."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from f5bench import report, testsets
from f5bench.core import Metric, System, languages, store, workers
from f5bench.core.settings.evaluation import EvalOptions, Evaluation, TestSetSpec
from f5bench.core.settings.judges import Judges
from f5bench.core.settings.model import EachModelOptions
from f5bench.core.settings.report import ReportOptions
from f5bench.core.settings.sampling import Sweep
from f5bench.evaluation import preflight
from f5bench.evaluation.evaluator import Evaluator
from f5bench.evaluation.preflight import Finding
from f5bench.evaluation.synthesis import Run
from f5bench.results import stored
from f5bench.results.leaderboard import Board
from f5bench.results.records import Result
from f5bench.systems import naming
from f5bench.systems.specs import specs


def plan(options: EvalOptions, *, has_own_systems: bool = False, order: Iterable[str] = ()) -> Evaluation:
    """The evaluation that the flat options of a command or a Python call ask for. `order` is that of the options."""
    name = str(options.testset)
    has_systems = options.model or options.audio or options.command or options.endpoint or has_own_systems
    models = options.model if has_systems else [testsets.default_model(name)]
    ours = specs([one for one in models if not naming.is_class(one)], [*options.audio], options.part(EachModelOptions))
    testset = options.part(TestSetSpec, name=name)
    return Evaluation(
        testset=testset,
        systems=ours | naming.engine_specs(options, order, ours),
        sweep=options.part(Sweep),
        judges=options.part(Judges),
        report=options.part(ReportOptions),
        device=options.device,
        out=options.out or Path("data", "eval", testsets.folder_name(testset)),
    )


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    with store.locked(folder) if workers.is_first() else nullcontext():
        workers.wait()
        yield
        workers.wait()


def doctor(evaluation: Evaluation) -> list[Finding]:
    """Try everything that the evaluation needs, whether or not it has work left. It writes nothing but downloads."""
    evaluator = Evaluator(evaluation)
    evaluator.fetch()
    evaluator.check_cases(runs := evaluator.runs(evaluation.existing_systems))
    findings = [
        Finding(
            one.name,
            f"{len(one.cases)} cases in {languages.name(one.language)}"
            + "; not a whole published list" * (not one.complete),
        )
        for one in evaluator.testsets
    ]
    findings.append(Finding("downloads", f"all are at hand, in {store.cache_folder()}"))
    scorers = evaluator.scorers(evaluator.testsets)
    return findings + preflight.check(runs, scorers, evaluation.folder, everything=True)


def synthesise(evaluation: Evaluation, names: Iterable[str]) -> list[Run]:
    """Make the clips of the named systems."""
    evaluator, audio = Evaluator(evaluation), evaluation.folder / "audio"
    _ = evaluator.testsets  # a bad list is refused before the folder is made
    with _working_in(evaluation.folder):
        evaluator.synthesise(runs := evaluator.runs(names))
        current: dict[str, dict[str, str]] = defaultdict(dict)
        for run in runs if workers.is_first() else []:
            system, *rest = run.folder.relative_to(audio).parts
            digests = {name: clip.digest for name, clip in run.clips.items()}
            current[system]["/".join(rest)] = store.fingerprint(run.system.name, digests)
        for system, fingerprints in current.items():  # DVC watches this file, because the folder also keeps older runs
            store.write_json(audio / system / "current.json", {"runs": fingerprints})
    return runs


def _score(evaluator: Evaluator, command: str | None, *, synthesise: bool) -> list[Result]:
    scored = evaluator.results(evaluator.runs(evaluator.evaluation.systems), synthesise=synthesise)
    if workers.is_first():
        for scorer in evaluator.scorers(evaluator.testsets):
            scorer.refresh_others(scored)
        stored.save(scored, evaluator.folder, command)
    return scored


def score(evaluation: Evaluation, command: str | None) -> list[Result]:
    """Score the clips that `synthesise` made, and audio that needs no making."""
    evaluator = Evaluator(evaluation)
    evaluator.scorers(evaluator.testsets)  # a bad list or judge is refused before the folder is made
    with _working_in(evaluation.folder):
        return _score(evaluator, command, synthesise=False)


def evaluate(
    evaluation: Evaluation, command: str | None, own_systems: Sequence[System] = (), own_metrics: Sequence[Metric] = ()
) -> tuple[list[Result], list[Board]]:
    """The results that were asked for, and the folder's leaderboards. Only the first worker has the leaderboards."""
    report.check_writable(evaluation.folder)
    evaluator = Evaluator(evaluation, own_systems, own_metrics)
    evaluator.fetch()
    with _working_in(evaluation.folder):
        scored = _score(evaluator, command, synthesise=True)
        if not workers.is_first():
            return scored, []
        return scored, report.write_folder(scored, evaluation.folder, command, evaluation.report)
