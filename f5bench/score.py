"""From a run's clips to its result, judging no clip twice."""

import functools
import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Protocol, runtime_checkable

from tqdm import tqdm

from f5bench import download, store, workers
from f5bench.core import Case, InputError, Json, Metric, Result, TestSet, refuse
from f5bench.report import figures, results, sources
from f5bench.synth import Run
from f5bench.systems.flow import FlowSystem

_BATCH = 8
_PROMPTS_KEPT = 256
_PACKAGES = ("f5bench", "torch", "faster-whisper", "ctranslate2", "transformers", "funasr", "jiwer")

_DERIVING = ("cn2an", "numpy", "scipy", "whisper-normalizer", "zhconv", "zhon")  # and jiwer
_NO_CLIP = {"audio": None, "digest": None, "seconds": 0.0, "rate": None, "silent": False}
Observed = Sequence[tuple[Metric, store.Records]]


@runtime_checkable
class Forgiving(Protocol):
    """A metric that can score a case which has no clip."""

    def score_missing(self, case: Case) -> Json: ...


def score(runs: Sequence[Run], metrics: Sequence[Metric], out: Path, *, allow_missing: bool = False) -> list[Result]:
    """`runs` are of one test set."""
    clips = [_clips(run, metrics, allow_missing=allow_missing) for run in runs]
    files = {clip["digest"]: clip["file"] for of_run in clips for clip in of_run.values()}
    prompts = {digest: path for run in runs for path, digest in run.testset.prompts.items()}
    observed = [(m, _observe(m, files | prompts if m.needs_prompt else files, out)) for m in metrics]
    if runs:
        sources.keep(runs[0].testset, files, out)
    return [_result(run, of_run, observed, out) for run, of_run in zip(runs, clips, strict=True)]


def _clips(run: Run, metrics: Sequence[Metric], *, allow_missing: bool) -> dict[str, Json]:
    found = run.clips()
    if missing := [case.id for case in run.testset.cases if case.id not in found]:
        if not (allow_missing and found):
            refuse(f"{run} has no intact clip for these; run `f5bench synth` with the same options", missing)
        strict = [metric.name for metric in metrics if not isinstance(metric, Forgiving)]
        refuse(f"{run} lacks {len(missing)} clips, and these metrics have no score_missing(case)", strict)
    return found


def _observe(metric: Metric, files: dict[str, Path], out: Path) -> store.Records:
    path = out / "scores" / f"{store.slug(metric.name)}-{store.fingerprint(metric.identity)}.jsonl"
    records = store.Records(path)
    # The batches do not depend on what is already known, so a resumed run hears what an unbroken one does.
    digests = list(files)
    batches = [digests[start : start + _BATCH] for start in range(0, len(digests), _BATCH)]
    batches = [new for batch in batches if (new := [digest for digest in batch if digest not in records])]
    if not batches:
        return records
    mine = workers.share(batches)
    quiet = None if workers.is_first() else True
    with tqdm(desc=metric.judge, total=sum(map(len, mine)), unit="clip", disable=quiet) as bar:
        for batch in mine:
            observations = metric.observe([files[digest] for digest in batch])
            if len(observations) != len(batch):
                raise InputError(f"{metric.judge} gave {len(observations)} observations for {len(batch)} clips")
            records.add(zip(batch, observations, strict=True))
            bar.update(len(batch))
    workers.wait()
    return store.Records(path)


@functools.cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {name: version(name) for name in packages}


def _result(run: Run, clips: dict[str, Json], observed: Observed, out: Path) -> Result:
    """A stored result is taken as it is if the same code would derive it from the same observations."""
    testset = run.testset
    result = Result(
        system=run.system.name,
        identity=run.system.identity,
        sampling=run.sampling,
        testset={key: getattr(testset, key) for key in ("name", "language", "digest", "complete", "synthetic")},
        judges={m.name: {"judge": m.judge, "higher_is_better": m.higher_is_better, **m.identity} for m, _ in observed},
        rows=[],
        summary={},
        environment={
            "hardware": sorted({clip["hardware"] for clip in clips.values() if clip.get("hardware")}),
            "python": platform.python_version(),
            "packages": _versions(_PACKAGES),
            "folder": str(out),
            "published": run.system.card.published if isinstance(run.system, FlowSystem) else None,
            "replaced_table": download.replaced_table() is not None,
            "basis": _basis(testset, clips, observed),
        },
    )
    ours = all(type(metric).__module__.startswith("f5bench.") for metric, _ in observed)  # the basis has no other code
    if ours and (earlier := results.earlier(result, out)) and earlier.environment == result.environment:
        return earlier
    rows = _rows(testset, clips, observed)
    seconds = sum(clip["seconds"] for clip in clips.values())
    timed = seconds > 0 and all("elapsed" in clip for clip in clips.values())
    summary = {
        "expected": len(testset.cases),
        "scored": len(clips),
        "silent": sum(row["silent"] for row in rows),
        **figures.summarise(rows, result.judges),
        "rtf": sum(clip["elapsed"] for clip in clips.values()) / seconds if timed else None,
    }
    return replace(result, rows=rows, summary=summary)


def _basis(testset: TestSet, clips: dict[str, Json], observed: Observed) -> str:
    """All that the rows and the summary follow from, beyond the identities."""
    heard = [clip["digest"] for clip in clips.values()]
    return store.fingerprint(
        store.code_digest("score.py", "metrics/*.py", "report/*.py"),
        _versions(_DERIVING),
        [case.speaker for case in testset.cases],
        [clip | {"file": str(clip["file"])} for clip in clips.values()],
        [
            [records.checksum(digest) for digest in heard + [*testset.prompts.values()] * metric.needs_prompt]
            for metric, records in observed
        ],
    )


def _rows(testset: TestSet, clips: dict[str, Json], observed: Observed) -> list[Json]:
    rows, of_prompt = [], functools.lru_cache(_PROMPTS_KEPT)(store.Records.__getitem__)
    for case in testset.cases:
        row: Json = {"id": case.id, "speaker": case.speaker, "text": case.text.strip()}
        clip = clips.get(case.id)
        row |= {key: str(clip["file"]) if key == "audio" else clip[key] for key in _NO_CLIP} if clip else _NO_CLIP
        for metric, records in observed:
            if clip:
                prompt = of_prompt(records, testset.prompts[case.prompt]) if metric.needs_prompt else None
                row |= metric.score(case, records[clip["digest"]], prompt)
            elif isinstance(metric, Forgiving):
                row |= metric.score_missing(case)
        rows.append(row)
    return rows
