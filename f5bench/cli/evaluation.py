"""`eval`, its steps singly, and `rtf`."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from f5bench import systems
from f5bench.cli import profile
from f5bench.cli.output import print_json, print_table
from f5bench.cli.parsing import Call
from f5bench.cli.profile import Profile
from f5bench.cli.results import show
from f5bench.core import InputError, devices, download, store, workers
from f5bench.core.settings.evaluation import EvalOptions, Evaluation, Timing
from f5bench.evaluation import steps, timing
from f5bench.evaluation.evaluator import Evaluator
from f5bench.report import tables
from f5bench.results import leaderboard
from f5bench.systems.external import without_credentials

log = logging.getLogger(__name__)


def _evaluation(call: Call, **defaults: object) -> Evaluation:
    order = [word[2:].partition("=")[0] for word in call.words if word.startswith("--")]
    return profile.of_call(call) or steps.plan(call.read(EvalOptions, **defaults), order=order)


@contextmanager
def _as_a_worker(call: Call) -> Iterator[Evaluation]:
    with workers.failing_together():
        if isinstance(evaluation := _evaluation(call), Profile):
            evaluation.relaunch(call)
        devices.share_cores()
        yield evaluation


def _as_eval(evaluation: Evaluation, call: Call) -> str:
    """The one command that gives the same figures. `eval` would make a model's missing clips."""
    name = call.command if evaluation.judges.allow_missing else "eval"
    words = map(without_credentials, call.words[1:])
    return "dvc repro" if isinstance(evaluation, Profile) else shlex.join(["f5bench", name, *words])


def eval_command(call: Call) -> None:
    with _as_a_worker(call) as evaluation:
        show(call, *steps.evaluate(evaluation, _as_eval(evaluation, call)))
    log.info("The leaderboard is %s, and listen.html is beside it", evaluation.folder / "leaderboard.md")


def doctor_command(call: Call) -> None:
    findings = [[finding.subject, finding.text] for finding in steps.doctor(_evaluation(call, testset="mini"))]
    print_table([["Checked", "Found"], *findings], ["Nothing stands in the way."], justify="left")


def download_command(call: Call) -> None:
    evaluator = Evaluator(evaluation := _evaluation(call))
    evaluator.fetch()
    if isinstance(evaluation, Profile):
        evaluation.ignore_in_git()
        sources = {name: vars(download.table()[name]) for name in sorted(evaluator.downloads())}
        store.write_json(evaluation.models / "downloads.json", {"sources": sources})
    log.info("Everything is at hand; downloads are in %s", store.cache_folder())


def synth_command(call: Call) -> None:
    with _as_a_worker(call) as evaluation:
        for run in steps.synthesise(evaluation, profile.chosen(call, evaluation.systems)):
            log.info("%s: %d clips, %d new, in %s", run, len(run.clips), run.made, run.folder)


def score_command(call: Call) -> None:
    with _as_a_worker(call) as evaluation:
        scored = steps.score(evaluation, _as_eval(evaluation, call))
    is_shown = not (call.wants_json or isinstance(evaluation, Profile))  # in the pipeline, the report shows them
    show(call, scored, leaderboard.boards(scored, by=evaluation.report.by) if is_shown else [])


def rtf_command(call: Call) -> None:
    evaluation, rows = _evaluation(call, testset="mini"), []
    for name in profile.chosen(call, evaluation.systems):
        spec = evaluation.systems[name]
        if isinstance(evaluation, Profile):
            file = evaluation.latency_file(name)
            kept = store.Records(file.with_name("times.jsonl"))
            timed = timing.latencies(name, evaluation, evaluation.timing, kept) if systems.has_model(spec) else []
            store.write_json(file, {"rows": [one.columns() for one in timed]})
            rows += timed
        elif systems.has_model(spec):
            rows += timing.latencies(name, evaluation, call.read(Timing))
        else:
            raise InputError(f"{name} has no model to time")
    if call.wants_json:
        print_json([row.columns() for row in rows])
    elif rows:
        print_table(*tables.latencies(rows))
