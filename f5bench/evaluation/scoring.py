"""From the clips of runs to their results. No clip is judged twice."""

import functools
import logging
import platform
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from importlib.metadata import version
from pathlib import Path

from tqdm import tqdm

from f5bench.core import InputError, Json, TestSet, download, refuse, store, workers
from f5bench.evaluation import keys, migrations
from f5bench.evaluation.clips import Clip
from f5bench.evaluation.synthesis import COPY_OF_PROMPT, Run
from f5bench.metrics.base import BaseMetric
from f5bench.results import figures, sources, stored
from f5bench.results.records import Result

log = logging.getLogger(__name__)

_PROMPTS_KEPT = 256
_PACKAGES = ("f5bench", "torch", "faster-whisper", "ctranslate2", "transformers", "funasr", "jiwer")
_DERIVING = ("cn2an", "jiwer", "numpy", "scipy", "whisper-normalizer", "zhconv", "zhon")
_NO_CLIP = {"audio": None, "digest": None, "seconds": 0.0, "rate": None, "silent": False}
_NOT_JUDGED = "a judge cannot score its clip"


@functools.cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {name: version(name) for name in packages}


class Scorer:
    """The judges of one test set, and what they have observed in `folder`."""

    def __init__(
        self, testset: TestSet, metrics: Sequence[BaseMetric], folder: Path, *, fixed_voices: bool = False
    ) -> None:
        self.testset, self.metrics, self.folder, self.fixed_voices = testset, metrics, folder, fixed_voices
        if unprompted := [case.id for case in testset.cases if case.prompt_audio is None]:
            for metric in (metric for metric in metrics if metric.needs_prompt):
                refuse(f"{metric.name} needs a prompt, unlike --metrics wer, and these cases have none", unprompted)

    @functools.cached_property
    def _judges(self) -> dict[str, Json]:
        return {
            m.name: {**m.identity, "judge": m.judge, "higher_is_better": m.spec.higher_is_better} for m in self.metrics
        }

    @functools.cached_property
    def _rules(self) -> str:
        """Everything but the observations that rows follow from."""
        return store.fingerprint(
            store.code_digest("evaluation/scoring.py", "metrics/**/*.py", "results/figures.py", "stats/*.py"),
            _versions(_DERIVING),
            [(case.speaker, case.published) for case in self.testset.cases],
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
        known |= set(self.testset.prompts.values() if metric.needs_prompt else ())
        return sum(digest not in records for digest in known) + sum(len(b) for run in runs for b in run.pending)

    def score(self, runs: Sequence[Run]) -> list[Result]:
        """One judge is in memory at a time."""
        for run in runs:
            run.check(run.failures())
        files = {clip.digest: clip.file for run in runs for clip in run.clips.values()}
        prompts = {digest: path for path, digest in self.testset.prompts.items()}
        forgiven = files.keys() - prompts.keys() if all(run.allow_missing for run in runs) else set()
        for metric in self.metrics:
            self._observed[metric.name] = self._observe(
                metric, files | prompts if metric.needs_prompt else files, forgiven
            )
            metric.release()
        sources.keep(self.testset, files, self.folder)
        return [self._result(run) for run in runs]

    def _key(self, digest: str) -> str:
        return f"{digest} whole" if digest in self._misread else digest

    def _is_judged(self, clip: Clip) -> bool:
        return all(self._key(clip.digest) in records for records in self._observed.values())

    def _observe(self, metric: BaseMetric, files: Mapping[str, Path], forgiven: set[str]) -> store.Records:
        """A file whose digest is in `forgiven` is left without an observation if the judge refuses it."""
        path = self.folder / "scores" / keys.observations(metric)
        records, digests = self._observed[metric.name], list(files)

        def judge(batch: list[str]) -> None:
            try:
                observations = metric.observe([files[digest] for digest in batch])
            except InputError as error:
                if len(batch) == 1 and batch[0] not in forgiven:
                    raise
                if len(batch) == 1:
                    return log.warning("%s", error)
                for digest in batch:
                    judge([digest])
                return None
            if len(observations) != len(batch):
                raise InputError(f"{metric.judge} gave {len(observations)} observations for {len(batch)} clips")
            return records.add(zip(map(self._key, batch), observations, strict=True))

        # The batches do not depend on what is already known, so a resumed run hears what an unbroken one does.
        size = metric.batch_size
        batches = [digests[start : start + size] for start in range(0, len(digests), size)]
        batches = [new for batch in batches if (new := [one for one in batch if self._key(one) not in records])]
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
        """A stored result is taken as it is if the same code would derive it from the same observations."""
        clips = {name: clip for name, clip in run.clips.items() if self._is_judged(clip)}
        run.check(failures := run.failures() | dict.fromkeys(run.clips.keys() - clips.keys(), _NOT_JUDGED))
        seconds, times = sum(clip.seconds for clip in clips.values()), [clip.elapsed for clip in clips.values()]
        result = Result(
            system=run.system.name,
            identity=run.system.identity,
            sampling=run.sampling,
            testset={
                key: getattr(self.testset, key) for key in ("name", "language", "digest", "complete", "synthetic")
            },
            judges=self._judges,
            rows=[{"digest": clips[case.id].digest if case.id in clips else None} for case in self.testset.cases],
            summary={"rtf": sum(filter(None, times)) / seconds if seconds and None not in times else None},
            environment={
                "hardware": sorted({clip.hardware for clip in clips.values() if clip.hardware}),
                "python": platform.python_version(),
                "packages": _versions(_PACKAGES),
                "folder": str(self.folder),
                "published": run.system.published,
                "replaced_table": download.replaced_table() is not None,
                "basis": self._basis(clips, failures),
            },
            fixed_voices=self.fixed_voices,
            facts=run.system.facts,
        )
        ours = all(metric.is_built_in for metric in self.metrics)
        if ours and (earlier := stored.earlier(result, self.folder)) and earlier.environment == result.environment:
            return earlier
        return self._derived(result, clips, failures)

    def _basis(self, clips: Mapping[str, Clip], failures: Mapping[str, str]) -> str:
        """The rules, then all else that the rows and the summary follow from."""
        heard, prompts = [self._key(clip.digest) for clip in clips.values()], [*self.testset.prompts.values()]
        checksums = [
            [self._observed[metric.name].checksum(key) for key in heard + prompts * metric.needs_prompt]
            for metric in self.metrics
        ]
        facts = [[str(value) for value in astuple(clip)] for clip in clips.values()]
        return self._rules + store.fingerprint(facts, failures, checksums, self.fixed_voices)

    def refresh_others(self, latest: Sequence[Result]) -> None:
        """Derive the folder's other results on these cases and judges again, if the rules or the speakers changed."""
        own = [result for result in latest if result.testset["digest"] == self.testset.digest]
        for name, result in reversed(stored.others_like(own, self.folder).items()):  # which keeps the files' order
            is_current = result.environment.get("basis", "").startswith(self._rules)
            if not is_current and all("digest" in row for row in result.rows):
                stored.write(self._refreshed(result), self.folder, name)

    def _refreshed(self, result: Result) -> Result:
        clips, failures = {}, {}
        for case, row in zip(self.testset.cases, result.rows, strict=True):
            if row["audio"] is None:
                failures[case.id] = row.get("failure") or "its audio file is missing"
            elif row["digest"] == self.testset.prompts.get(case.prompt_audio or Path()):
                failures[case.id] = COPY_OF_PROMPT
            else:
                clips[case.id] = Clip(case.id, Path(row["audio"]), *(row[key] for key in list(_NO_CLIP)[1:]))
        failures |= {name: _NOT_JUDGED for name, clip in clips.items() if not self._is_judged(clip)}
        result = replace(result, environment=result.environment | {"basis": self._rules})
        return self._derived(result, {name: clip for name, clip in clips.items() if name not in failures}, failures)

    def _derived(self, result: Result, clips: Mapping[str, Clip], failures: Mapping[str, str]) -> Result:
        rows = self._rows(clips, failures)
        summary = {
            "expected": len(rows),
            "scored": len(clips),
            "silent": sum(row["silent"] for row in rows),
            **figures.summarise(rows, result.judges, fixed_voices=result.fixed_voices),
            "rtf": result.summary["rtf"],
        }
        return replace(result, rows=rows, summary=summary)

    def _rows(self, clips: Mapping[str, Clip], failures: Mapping[str, str]) -> list[Json]:
        rows, of_prompt = [], functools.lru_cache(_PROMPTS_KEPT)(store.Records.__getitem__)
        for case in self.testset.cases:
            row: Json = {"id": case.id, "speaker": case.speaker, "text": case.text.strip(), "published": case.published}
            if clip := clips.get(case.id):
                row |= {key: str(clip.file) if key == "audio" else getattr(clip, key) for key in _NO_CLIP}
            else:
                row |= _NO_CLIP | {"failure": failures[case.id]}
            for metric in self.metrics:
                records = self._observed[metric.name]
                if clip:
                    prompt = of_prompt(records, self.testset.prompts[case.prompt]) if metric.needs_prompt else None
                    scores = metric.score(case, records[self._key(clip.digest)], prompt)
                else:
                    scores = metric.score_missing(case)
                if taken := scores.keys() & (row.keys() | stored.SETTING_COLUMNS):
                    raise InputError(f"the metric {metric.name} gives a value named {min(taken)}, which is taken")
                row |= scores
            rows.append(row)
        return rows
