"""Before long work: try everything that it needs on one clip, and say what it will cost."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from f5bench.core import Case, InputError, Sampling, refuse, store, workers
from f5bench.evaluation.scoring import Scorer
from f5bench.evaluation.synthesis import Run
from f5bench.metrics.base import BaseMetric
from f5bench.model.prompting import CHARACTERS_PER_SECOND

LONG_WORK = 100  # clips; for fewer, the trials that predict the time would be a large part of it
_BYTES_A_SECOND = 48_000  # 16 bits at 24 kHz
_BYTES_A_CLIP = 16_000  # its scores and its spectrogram


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    seconds: float = 0.0  # the predicted time of this part of the work


def duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 5400 else ("min", 60) if seconds >= 90 else ("s", 1)
    return f"{seconds / size:.{int(unit == 'h')}f} {unit}"


def check(runs: Sequence[Run], scorers: Sequence[Scorer], folder: Path, *, everything: bool = False) -> list[Finding]:
    """Try the disk, and each system and judge that has work left, or with `everything` all of them.

    One error names all that failed. Only one network is in memory at a time.
    """
    timed = everything or sum(len(batch) for run in runs for batch in run.pending) >= LONG_WORK
    findings, problems = [], []
    for subject, attempt in _checks(runs, scorers, folder, everything=everything, timed=timed):
        try:
            text, seconds = attempt()
        except (InputError, ImportError, OSError, RuntimeError) as error:  # the last three, of a broken installation
            problems.append(f"{subject}: {error}")
        else:
            seconds /= workers.count()
            findings.append(Finding(subject, text + f"; about {duration(seconds)}" * bool(seconds), seconds))
    refuse("the evaluation would fail", problems)
    if total := sum(finding.seconds for finding in findings):
        findings.append(Finding("time", f"about {duration(total)} in all, as the trial clips suggest"))
    return findings


def _checks(
    runs: Sequence[Run], scorers: Sequence[Scorer], folder: Path, *, everything: bool, timed: bool
) -> Iterator[tuple[str, Callable[[], tuple[str, float]]]]:
    yield "disk", partial(_disk, runs, folder)
    synthesises = any(run.pending and run.system.makes_audio for run in runs)
    for metric in {id(metric): metric for scorer in scorers for metric in scorer.metrics}.values():
        own = [scorer for scorer in scorers if metric in scorer.metrics]
        clips = sum(one.unjudged(metric, [run for run in runs if run.testset is one.testset]) for one in own)
        if synthesises or timed:
            trial = next(iter(own[0].testset.prompts), store.ASSETS / "mini" / "john-0.flac")
            yield f"{metric.name} ({metric.judge})", partial(_judge, metric, trial, clips, timed=timed)
    sweeps = [list(sweep) for _, sweep in groupby(runs, lambda run: id(run.system))]
    sweeps = [own for own in sweeps if own[0].system.makes_audio and (everything or any(run.pending for run in own))]
    for sweep in reversed(sweeps):  # from last to first, so that the system that speaks first stays in memory
        yield sweep[0].system.name, partial(_system, sweep, keep=sweep is sweeps[0] and not everything, timed=timed)


def _disk(runs: Sequence[Run], folder: Path) -> tuple[str, float]:
    texts = [case.text for run in runs if run.system.makes_audio for batch in run.pending for case in batch]
    needed = sum(len(text.encode()) / CHARACTERS_PER_SECOND * _BYTES_A_SECOND + _BYTES_A_CLIP for text in texts)
    free = shutil.disk_usage(next(path for path in (folder, *folder.resolve().parents) if path.exists())).free
    finding = f"{len(texts)} new clips need about {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free"
    if needed > free:
        raise InputError(f"{finding} for {folder}")
    return finding, 0


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _judge(metric: BaseMetric, trial: Path, clips: int, *, timed: bool) -> tuple[str, float]:
    try:
        metric.observe([trial])
        each = _seconds(lambda: metric.observe([trial])) if timed and clips else 0
    finally:
        metric.release()
    return f"judged a clip, and has {clips} to judge", each * clips


def _system(sweep: Sequence[Run], *, keep: bool, timed: bool) -> tuple[str, float]:
    first = next((run for run in sweep if run.pending), sweep[0])
    try:
        typical = first.pending[len(first.pending) // 2 :][: int(timed)]
        first.get_ready(typical)
        seconds = _predicted(sweep, first, *typical) if typical else 0
        machine = first.system.machine
    finally:
        if not keep:
            first.system.release()
    clips = sum(len(batch) for run in sweep for batch in run.pending)
    return f"made a clip{f' on {machine}' if machine else ''}, and has {clips} to make", seconds


def _predicted(sweep: Sequence[Run], first: Run, typical: Sequence[Case]) -> float:
    """A typical batch is timed at one step and at three, which tells the cost of a step from all other costs."""
    batch = typical[: None if first.system.has_sampler else 1]

    def trial(steps: int) -> float:
        setting = Sampling(nfe=steps, speed=first.setting.speed)
        return _seconds(lambda: list(first.system.speak_batches([batch], setting))) / len(batch)

    one = trial(1)
    step = max(trial(3) - one, 0) / 2 if first.sampling else 0
    passes = {run: run.setting.evaluations * (1 if run.setting.cfg else 0.5) for run in sweep}
    return sum((max(one - step, 0) + step * passes[run]) * sum(map(len, run.pending)) for run in sweep)
