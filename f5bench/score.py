"""From a run's clips to its result, judging no clip twice."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Protocol, runtime_checkable

from tqdm import tqdm

from f5bench import download, store, workers
from f5bench.core import Case, InputError, Json, Metric, Result, refuse
from f5bench.report import figures, sources
from f5bench.synth import Run
from f5bench.systems.flow import FlowSystem

_BATCH = 8
_PACKAGES = ("f5bench", "torch", "faster-whisper", "ctranslate2", "transformers", "funasr", "jiwer")

_NO_CLIP = {"audio": None, "digest": None, "seconds": 0.0, "rate": None, "silent": False}


@runtime_checkable
class Forgiving(Protocol):
    """A metric that can score a case which has no clip."""

    def score_missing(self, case: Case) -> Json: ...


def score(runs: Sequence[Run], metrics: Sequence[Metric], out: Path, *, allow_missing: bool = False) -> list[Result]:
    """`runs` are of one test set."""
    clips = [_clips(run, metrics, allow_missing=allow_missing) for run in runs]
    files = {clip["digest"]: clip["file"] for of_run in clips for clip in of_run.values()}
    prompts = {digest: path for run in runs for path, digest in run.testset.prompts.items()}
    observed = [_observe(metric, files | prompts if metric.needs_prompt else files, out) for metric in metrics]
    if runs:
        sources.keep(runs[0].testset, files, out)
    return [_result(run, of_run, metrics, observed, out) for run, of_run in zip(runs, clips, strict=True)]


def _clips(run: Run, metrics: Sequence[Metric], *, allow_missing: bool) -> dict[str, Json]:
    """By case id."""
    found = {case.id: clip for case in run.testset.cases if (clip := run.clip(case))}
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


def _result(
    run: Run, clips: dict[str, Json], metrics: Sequence[Metric], observed: list[store.Records], out: Path
) -> Result:
    testset, rows = run.testset, []
    for case in testset.cases:
        row: Json = {"id": case.id, "speaker": case.speaker, "text": case.text.strip()}
        clip = clips.get(case.id)
        row |= {key: str(clip["file"]) if key == "audio" else clip[key] for key in _NO_CLIP} if clip else _NO_CLIP
        for metric, records in zip(metrics, observed, strict=True):
            if clip:
                prompt = records[testset.prompts[case.prompt_audio]] if metric.needs_prompt else None
                row |= metric.score(case, records[clip["digest"]], prompt)
            elif isinstance(metric, Forgiving):
                row |= metric.score_missing(case)
        rows.append(row)
    seconds = sum(clip["seconds"] for clip in clips.values())
    timed = seconds > 0 and all("elapsed" in clip for clip in clips.values())
    return Result(
        system=run.system.name,
        identity=run.system.identity,
        sampling=run.sampling,
        testset={key: getattr(testset, key) for key in ("name", "language", "digest", "complete", "synthetic")},
        judges={m.name: {"judge": m.judge, "higher_is_better": m.higher_is_better, **m.identity} for m in metrics},
        rows=rows,
        summary={
            "expected": len(testset.cases),
            "scored": len(clips),
            "silent": sum(row["silent"] for row in rows),
            **figures.summarise(rows, [metric.name for metric in metrics]),
            "rtf": sum(clip["elapsed"] for clip in clips.values()) / seconds if timed else None,
        },
        environment={
            "hardware": sorted({clip["hardware"] for clip in clips.values() if clip.get("hardware")}),
            "python": platform.python_version(),
            "packages": {name: version(name) for name in _PACKAGES},
            "folder": str(out),
            "published": run.system.card.published if isinstance(run.system, FlowSystem) else None,
            "replaced_table": download.replaced_table() is not None,
        },
    )
