"""What can go wrong after an hour of synthesis, tried before it."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from f5bench import hardware
from f5bench.core import InputError, Metric, Sampling, TestSet, refuse
from f5bench.metrics.intelligibility import WordErrorRate
from f5bench.model.script import CHARACTERS_A_SECOND
from f5bench.synth import Run
from f5bench.systems.flow import FlowSystem
from f5bench.systems.vocoding import Resynthesis

log = logging.getLogger(__name__)

_BYTES_A_SECOND = 48_000  # 16 bits at 24 kHz
_BYTES_A_CLIP = 16_000  # its scores and its spectrogram
Finding = tuple[str, str]  # what was checked, and what was found


def check(runs: Sequence[Run], panels: Sequence[tuple[TestSet, Sequence[Metric]]], folder: Path) -> list[Finding]:
    """Try the disk, each system of `runs` and each judge. One error names all that failed."""
    findings, problems = [], []
    for name, attempt in _checks(runs, panels, folder):
        try:
            findings.append((name, attempt()))
        except (InputError, ImportError, OSError, RuntimeError) as error:  # the last three, of a broken installation
            problems.append(f"{name}: {error}")
    refuse("the evaluation would fail", problems)
    return findings


def _checks(
    runs: Sequence[Run], panels: Sequence[tuple[TestSet, Sequence[Metric]]], folder: Path
) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "disk", partial(_disk, runs, folder)
    for judge, testset in {id(j): (j, testset) for testset, judges in panels for j in judges}.values():
        yield f"{judge.name} ({judge.judge})", partial(_judge, judge, testset)
    # From last to first, so that the system that speaks first is the one left in memory.
    tried = list({id(run.system): run for run in runs if isinstance(run.system, FlowSystem | Resynthesis)}.values())
    for run in reversed(tried):
        yield run.system.name, partial(_system, run, keep=run is tried[0])


def _disk(runs: Sequence[Run], folder: Path) -> str:
    texts = [case.text for run in runs if run.writes_audio for batch in run.lacking() for case in batch]
    needed = sum(len(text.encode()) / CHARACTERS_A_SECOND * _BYTES_A_SECOND + _BYTES_A_CLIP for text in texts)
    free = shutil.disk_usage(next(path for path in (folder, *folder.resolve().parents) if path.exists())).free
    finding = f"{len(texts)} new clips need about {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free"
    if needed > free:
        raise InputError(f"{finding} for {folder}")
    return finding


def _judge(judge: Metric, testset: TestSet) -> str:
    judge.observe([testset.cases[0].prompt])
    if isinstance(judge, WordErrorRate) and judge.device == "cpu" and hardware.gpus():
        log.warning("%s runs on the CPU; --device cuda puts it on the GPU", judge.judge)
    return "judged a clip"


def _system(run: Run, *, keep: bool) -> str:
    case = min(run.testset.cases, key=lambda case: len(case.text))
    if not isinstance(system := run.system, FlowSystem):
        system.speak([case], Sampling())
        return "made a clip"
    system.get_ready([case], Sampling(nfe=1))
    if not keep:
        system.release()
    return f"made a clip from its {system.card.weights} weights, in {system.precision} on {system.device}"
