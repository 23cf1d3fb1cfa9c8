"""Scoring: judges observe the clips of runs, and results are derived from that. No clip is judged twice."""

import functools
import logging
import platform
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

from tqdm import tqdm

from f5bench.core import Case, InputError, TestSet, audio, download, refuse, store, workers
from f5bench.evaluation import keys, migrations
from f5bench.evaluation.clips import Clip, was_copy_of_prompt
from f5bench.evaluation.synthesis import COPY_OF_PROMPT, Run
from f5bench.metrics.base import BaseMetric
from f5bench.results import listening_files, stored, summaries
from f5bench.results.records import Environment, Judge, Result, Row, TestSetFacts
from f5bench.results.stored.tables import UTTERANCE_COLUMNS

log = logging.getLogger(__name__)

_PROMPTS_KEPT = 256
_PACKAGES = ("f5bench", "torch", "faster-whisper", "ctranslate2", "transformers", "funasr", "jiwer")
_DERIVING = ("cn2an", "jiwer", "numpy", "scipy", "whisper-normalizer", "zhconv", "zhon")
_NOT_JUDGED = "a judge cannot score its clip"


@functools.cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {name: version(name) for name in packages}


class Scorer:
    """The judges of one test set, and the observations that they have stored in `folder`.

    Example:
        results = Scorer(testset, metrics, folder).score(runs)
    """

    def __init__(
        self, testset: TestSet, metrics: Sequence[BaseMetric], folder: Path, *, fixed_voices: bool = False
    ) -> None:
        self.testset, self.metrics, self.folder, self.fixed_voices = testset, metrics, folder, fixed_voices
        if unprompted := [case.id for case in testset.cases if case.reference is None]:
            for metric in (metric for metric in metrics if metric.needs_prompt):
                refuse(f"{metric.name} needs a prompt, unlike --metrics wer, and these cases have none", unprompted)

    @functools.cached_property
    def _judges(self) -> dict[str, Judge]:
        return {m.name: Judge(m.spec, m.judge, m.identity, m.title, m.protocol, self._note(m)) for m in self.metrics}

    def _note(self, metric: BaseMetric) -> str | None:
        return " ".join(filter(None, [metric.note, self.testset.judge_notes.get(metric.name)])) or None

    @functools.cached_property
    def _references(self) -> dict[str, Path]:
        """By digest, the recordings that judges compare clips with."""
        return {self.testset.prompts[case.reference]: case.reference for case in self.testset.cases if case.reference}

    @functools.cached_property
    def _empty_rows(self) -> dict[str, Row]:
        """By id, what a row says about its case."""
        duration = functools.cache(audio.duration)
        return {
            case.id: Row(
                case.id,
                case.speaker,
                case.text.strip(),
                case.published,
                prompt_seconds=duration(case.prompt_audio) if case.prompt_audio else None,
                reference_digest=self.testset.prompts[case.reference] if case.reference else None,
                fields=dict(case.fields),
            )
            for case in self.testset.cases
        }

    @functools.cached_property
    def _rules(self) -> str:
        """A fingerprint of the code, libraries and labels that turn observations into results."""
        return store.fingerprint(
            store.code_digest(
                "evaluation/scoring.py", "core/languages.py", "metrics/**/*.py", "results/summaries.py", "stats/*.py"
            ),
            _versions(_DERIVING),
            [(case.speaker, case.published, dict(case.fields)) for case in self.testset.cases],
        )

    @functools.cached_property
    def _misread(self) -> set[str]:
        return migrations.misread_files(self.folder)

    @functools.cached_property
    def _observed(self) -> dict[str, store.Records]:
        return {m.name: store.Records(self.folder / "scores" / keys.observations(m)) for m in self.metrics}

    def unjudged(self, metric: BaseMetric, runs: Sequence[Run]) -> int:
        """About how many clips `metric` will have to judge once `runs` are complete."""
        records = self._observed[metric.name]
        known = {clip.digest for run in runs for clip in run.clips.values()}
        known |= set(self._references if metric.needs_prompt else ())
        return sum(digest not in records for digest in known) + sum(len(b) for run in runs for b in run.pending)

    def score(self, runs: Sequence[Run]) -> list[Result]:
        """Judge the new clips of `runs`, and give a result for each run. One judge is in memory at a time."""
        for run in runs:
            run.check(run.failures())
        files = {clip.digest: clip.file for run in runs for clip in run.clips.values()}
        may_fail = files.keys() - self._references.keys() if all(run.allow_missing for run in runs) else set()
        for metric in self.metrics:
            needed = files | self._references if metric.needs_prompt else files
            self._observed[metric.name] = self._observe(metric, needed, may_fail)
            metric.release()
        listening_files.save(self.testset, files, self.folder)
        return [self._result(run) for run in runs]

    def _key(self, digest: str) -> str:
        return f"{digest} whole" if digest in self._misread else digest

    def _is_judged(self, digest: str) -> bool:
        return all(self._key(digest) in records for records in self._observed.values())

    def _observe(self, metric: BaseMetric, files: Mapping[str, Path], may_fail: set[str]) -> store.Records:
        """A file whose digest is in `may_fail` is left without an observation if the judge refuses it."""
        path = self.folder / "scores" / keys.observations(metric)
        records, digests = self._observed[metric.name], list(files)

        def judge(batch: list[str]) -> None:
            try:
                observations = metric.observe([files[digest] for digest in batch])
            except InputError as error:
                if len(batch) == 1 and batch[0] not in may_fail:
                    raise
                if len(batch) == 1:
                    return log.warning("%s", error)
                for digest in batch:
                    judge([digest])
                return None
            if len(observations) != len(batch):
                raise InputError(f"{metric.judge} gave {len(observations)} observations for {len(batch)} clips")
            return records.add(zip(map(self._key, batch), observations, strict=True))

        # The batches do not depend on what is already known, so a resumed run gets the same observations.
        size = metric.batch_size
        batches = [digests[start : start + size] for start in range(0, len(digests), size)]
        batches = list(filter(None, ([one for one in batch if self._key(one) not in records] for batch in batches)))
        mine = workers.share(batches, path.name)
        if not batches:
            return records
        quiet = None if workers.is_first() else True
        with tqdm(desc=metric.judge, total=sum(map(len, mine)), unit="clip", disable=quiet) as bar:
            for batch in mine:
                judge(batch)
                bar.update(len(batch))
        workers.wait()
        return store.Records(path)

    def _result(self, run: Run) -> Result:
        """A stored result is reused if the same code would derive it from the same observations."""
        clips = {name: clip for name, clip in run.clips.items() if self._is_judged(clip.digest)}
        failures = run.failures() | dict.fromkeys(run.clips.keys() - clips.keys(), _NOT_JUDGED)
        run.check(failures)
        seconds, times = sum(clip.seconds for clip in clips.values()), [clip.elapsed for clip in clips.values()]
        rtf = sum(filter(None, times)) / seconds if seconds and None not in times else None
        testset, waits = self.testset, [clip.first_audio for clip in clips.values() if clip.first_audio is not None]
        rows = [self._row(case, clips.get(case.id), failures.get(case.id)) for case in testset.cases]
        unscored = Result(
            system=run.system.name,
            identity=run.system.identity,
            sampling=run.sampling,
            testset=TestSetFacts(testset.name, testset.language, testset.digest, testset.complete, testset.synthetic),
            judges=self._judges,
            rows=rows,
            summary=summaries.summarise(rows, {}, rtf),
            environment=Environment(
                hardware=sorted({clip.hardware for clip in clips.values() if clip.hardware}),
                python=platform.python_version(),
                packages=_versions(_PACKAGES),
                folder=str(self.folder),
                published=run.system.published,
                replaced_table=download.replaced_table() is not None,
                basis=self._basis(clips, failures),
            ),
            fixed_voices=self.fixed_voices,
            facts=run.system.facts,
            first_audio_seconds=median(waits) if waits else None,
        )
        earlier = stored.earlier(unscored, self.folder) if all(m.is_built_in for m in self.metrics) else None
        return earlier if earlier and earlier.environment == unscored.environment else self._scored(unscored)

    def _basis(self, clips: Mapping[str, Clip], failures: Mapping[str, str]) -> str:
        """`_rules`, followed by a fingerprint of the clips and their observations."""
        judged = [self._key(clip.digest) for clip in clips.values()]
        with_prompts = [*judged, *self._references]
        checksums = [
            list(map(self._observed[metric.name].checksum, with_prompts if metric.needs_prompt else judged))
            for metric in self.metrics
        ]
        facts = [[str(value) for value in astuple(clip)] for clip in clips.values()]
        return self._rules + store.fingerprint(facts, failures, checksums, self.fixed_voices)

    def refresh_others(self, latest: Sequence[Result]) -> None:
        """Derive the folder's other results on these cases and judges again, if the code or the speakers changed."""
        own = [result for result in latest if result.testset.digest == self.testset.digest]
        for name, result in reversed(stored.others_like(own, self.folder).items()):  # oldest first keeps their order
            is_current = result.environment.basis.startswith(self._rules) and all(m.is_built_in for m in self.metrics)
            if not is_current and all(row.digest for row in result.rows if row.audio):
                rows = [
                    self._refreshed_row(*pair, result) for pair in zip(self.testset.cases, result.rows, strict=True)
                ]
                environment = replace(result.environment, basis=self._rules)
                unscored = replace(result, judges=self._judges, rows=rows, environment=environment)
                stored.write(self._scored(unscored), self.folder, name)

    def _row(self, case: Case, clip: Clip | None, failure: str | None) -> Row:
        """A case's row, without scores."""
        if clip is None:
            return self._empty_rows[case.id]._replace(failure=failure)
        return self._empty_rows[case.id]._replace(
            audio=str(clip.file), digest=clip.digest, seconds=clip.seconds, rate=clip.rate, silent=clip.silent
        )

    def _refreshed_row(self, case: Case, row: Row, result: Result) -> Row:
        if row.digest is None:
            return self._row(case, None, row.failure)
        if result.facts.reference is None and was_copy_of_prompt(Path(str(row.audio)), row.digest, case):
            return self._row(case, None, COPY_OF_PROMPT)
        if not self._is_judged(row.digest):
            return self._row(case, None, _NOT_JUDGED)
        return self._empty_rows[case.id]._replace(
            audio=row.audio, digest=row.digest, seconds=row.seconds, rate=row.rate, silent=row.silent
        )

    def _scored(self, result: Result) -> Result:
        rows = self._rows(result.rows)
        summary = summaries.summarise(rows, result.judges, result.summary.rtf, fixed_voices=result.fixed_voices)
        return replace(result, rows=rows, summary=summary)

    def _rows(self, unscored: Sequence[Row]) -> list[Row]:
        """The same rows with the scores of every metric."""
        rows, of_prompt = [], functools.lru_cache(_PROMPTS_KEPT)(store.Records.__getitem__)
        voices = dict.fromkeys((row.speaker, str(row.reference_digest)) for row in unscored)
        baselines = {
            metric.name: metric.baseline((name, of_prompt(self._observed[metric.name], key)) for name, key in voices)
            for metric in self.metrics
        }
        for case, row in zip(self.testset.cases, unscored, strict=True):
            scores: dict[str, object] = {}
            for metric in self.metrics:
                records = self._observed[metric.name]
                if row.digest:
                    clip = records[self._key(row.digest)]
                    prompt = of_prompt(records, row.reference_digest) if metric.needs_prompt else None
                    new = {**metric.score(case, clip, prompt), **baselines[metric.name](case, clip)}
                else:
                    new = dict(metric.score_missing(case))
                if taken := new.keys() & (scores.keys() | UTTERANCE_COLUMNS):
                    raise InputError(f"the metric {metric.name} gives a value named {min(taken)}, which is taken")
                scores |= new
            rows.append(row._replace(scores=scores))
        return rows
