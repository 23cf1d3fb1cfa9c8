"""The centre of an evaluation: the rows of a system, at a setting, on any cases."""

import functools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from f5bench import metrics, systems, testsets
from f5bench.core import Metric, Sampling, System, TestSet, devices, download, refuse, store, workers
from f5bench.core.settings.evaluation import Evaluation, TestSetSpec
from f5bench.core.settings.judges import Judges
from f5bench.evaluation import migrations, preflight, synthesis
from f5bench.evaluation.scoring import Scorer
from f5bench.evaluation.synthesis import Run
from f5bench.metrics.base import BaseMetric, PythonMetric
from f5bench.results import breakdown
from f5bench.results.records import Result, Row
from f5bench.systems.base import BaseSystem
from f5bench.systems.engine import PythonEngine

log = logging.getLogger(__name__)


class Evaluator:
    """The test sets, systems and judges of an evaluation. Each call does only the work that its folder lacks.

    Example:
        evaluator = Evaluator(evaluation)
        [system], [testset] = evaluator.systems(["f5_nano"]), evaluator.testsets
        rows = evaluator.rows(system, Sampling(nfe=8), testset.subset({"john-0", "cori-3"}))
    """

    def __init__(
        self, evaluation: Evaluation, own_systems: Sequence[System] = (), own_metrics: Sequence[Metric] = ()
    ) -> None:
        self.evaluation, self.folder = evaluation, evaluation.folder
        allow_missing = evaluation.judges.allow_missing
        self._engines = [PythonEngine(engine, allow_missing=allow_missing) for engine in own_systems]
        self._own_metrics = list(map(PythonMetric, own_metrics))
        self._build_metrics = functools.cache(metrics.build)  # test sets of one language share their judges
        self._sources: dict[BaseSystem, str] = {}  # the name of the entry of `evaluation.systems` that each came from

    @functools.cached_property
    def testsets(self) -> list[TestSet]:
        """Lists that have the same file name are told apart by their paths."""
        kinds, each = map(systems.kind_of, self.evaluation.systems.values()), self.evaluation.testset.each
        recordings = bool(self._engines) or any(kind.reads_recording for kind in kinds)
        sets = [testsets.load(spec, recordings=recordings) for spec in each]
        breakdown.check_testsets(self.evaluation.report.by, sets)
        names = Counter(testset.name for testset in sets)
        return [
            replace(one, name=spec.name) if names[one.name] > 1 else one for one, spec in zip(sets, each, strict=True)
        ]

    def _spec(self, testset: TestSet) -> TestSetSpec:
        return self.evaluation.testset.each[[one.name for one in self.testsets].index(testset.name)]

    def _judges(self, spec: TestSetSpec) -> Judges:
        return testsets.default_judges(spec.name, self.evaluation.judges)

    def metrics(self, testset: TestSet) -> list[BaseMetric]:
        built = self._build_metrics(self._judges(self._spec(testset)), testset.language, self.evaluation.device)
        return [*built, *self._own_metrics]

    def systems(self, names: Iterable[str]) -> list[BaseSystem]:
        """Those that the named entries of the evaluation stand for, then the user's own engines."""
        built: dict[BaseSystem, str] = {}
        for name in names:
            spec = self.evaluation.systems[name]
            built |= dict.fromkeys(systems.kind_of(spec).build(name, spec, self.evaluation), name)
        self._sources |= built
        return [*built, *self._engines]

    def downloads(self) -> list[str]:
        """The names of the published files that the evaluation needs."""
        evaluation, needed = self.evaluation, []
        for spec in evaluation.testset.each:
            needed += testsets.needed_downloads(spec)
            needed += metrics.needed_downloads(self._judges(spec), testsets.language(spec))
        for system in map(evaluation.systems.__getitem__, evaluation.existing_systems):
            needed += systems.kind_of(system).downloads(system, evaluation)
        return list(dict.fromkeys(needed))

    def fetch(self) -> None:
        """Get every file, or name all those that cannot be had. A mistake in what is at hand is found first."""
        for name, spec in self.evaluation.systems.items():
            systems.kind_of(spec).check(name, spec)
        devices.choose(self.evaluation.device)
        if not any(map(testsets.needed_downloads, self.evaluation.testset.each)):
            _ = self.testsets
        download.fetch(self.downloads())
        for testset in self.testsets:
            self.metrics(testset)  # a recogniser that is not in the table of published files is fetched here

    def run(self, system: BaseSystem, sampling: Sampling | None, testset: TestSet) -> Run:
        """`testset` is one of `self.testsets`, or a subset of one."""
        # Files of one name share a folder, so that a label made longer to tell them apart finds the same clips.
        name = Path(self._sources[system]).stem if system in self._sources else system.name
        folder = self.folder / "audio" / store.slug(name)
        if testset.name != self.testsets[0].name:
            folder /= store.slug(self._spec(testset).name)
        system = system.in_language(testset.language)
        return Run(system, sampling, testset, folder, allow_missing=self.evaluation.judges.allow_missing)

    def runs(self, names: Iterable[str]) -> list[Run]:
        """Every setting of the named systems, on every test set."""
        runs = []
        for system in self.systems(names):
            if system.files_by_id:
                _check_ids(self.testsets)
            spec = self.evaluation.systems.get(self._sources.get(system, ""))
            settings = self.evaluation.settings(spec) if system.has_sampler else [None]
            runs += [self.run(system, sampling, testset) for testset in self.testsets for sampling in settings]
        return runs

    def scorers(self, sets: Iterable[TestSet]) -> list[Scorer]:
        fixed_voices = self.evaluation.judges.fixed_voices
        return [Scorer(one, self.metrics(one), self.folder, fixed_voices=fixed_voices) for one in sets]

    def check_cases(self, runs: Sequence[Run]) -> None:
        """Check every run against its cases, before any of them starts."""
        for _, alike in groupby([run for run in runs if run.pending], lambda run: (run.system, run.testset.name)):
            first = next(alike)
            first.system.warn_about(first.sayable)

    def synthesise(self, runs: Sequence[Run], scorers: Sequence[Scorer] = ()) -> None:
        """Make the clips that `runs` lack. First, the preflight tries their systems and the judges of `scorers`."""
        for run in (run for run in runs if run.system.reads_speaker):
            migrations.adopt_engine_clips(run, self.folder)
        self.check_cases(runs)
        workers.wait(store.fingerprint([(run.folder.name, run.testset.digest, len(run.pending)) for run in runs]))
        if any(run.pending for run in runs):
            findings = preflight.check(runs, scorers, self.folder)
            if any(finding.seconds for finding in findings):
                log.info("%s", "\n  ".join(["What this will take:", *(f"{f.subject}: {f.text}" for f in findings)]))
        synthesis.synthesise(runs)

    def results(self, runs: Sequence[Run], *, synthesise: bool = True) -> list[Result]:
        """Make the clips of all of `runs`, and then judge them, so that each network is loaded only once.

        Without `synthesise`, only audio that already exists is added.
        """
        scorers = self.scorers({id(run.testset): run.testset for run in runs}.values())
        self.synthesise([run for run in runs if synthesise or not run.system.makes_audio], scorers * synthesise)
        return [result for one in scorers for result in one.score([run for run in runs if run.testset is one.testset])]

    def rows(self, system: BaseSystem, sampling: Sampling | None, testset: TestSet) -> list[Row]:
        """One row of scores for each case of `testset`, which may be any subset of one of `self.testsets`."""
        return self.results([self.run(system, sampling, testset)])[0].rows


def _check_ids(sets: Sequence[TestSet]) -> None:
    meanings = defaultdict(set)
    for testset in sets:
        for case in testset.cases:
            prompt = case.prompt_audio and testset.prompts[case.prompt_audio]
            meanings[case.id.casefold()].add((case.text.strip(), prompt))
    refuse(
        "a folder of audio has one file for each id, so score each of these lists with a folder of its own. "
        "These ids stand for different cases",
        [name for name, cases in meanings.items() if len(cases) > 1],
    )
