"""`eval`, and its steps singly."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from f5bench import download, run, store
from f5bench.cli.options import chosen, evaluation_of, required, take_profile
from f5bench.cli.output import print_json, print_table
from f5bench.config.profile import Profile
from f5bench.core import Json, Result
from f5bench.report import board, markdown, results

log = logging.getLogger(__name__)


def _show(rows: Sequence[Json], scored: Sequence[Result], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        print_table(board.cells(rows, scored), board.notes(rows, scored))


def eval_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    evaluation = evaluation_of(arguments)
    scored = run.evaluate(evaluation, shlex.join(["f5bench", *words]))
    _show(results.table(scored), scored, as_json)
    log.info("The leaderboard is %s", evaluation.folder / "leaderboard.md")


def download_command(arguments: Json, words: list[str]) -> None:
    evaluation = evaluation_of(arguments)
    names = run.fetch(evaluation)
    if isinstance(evaluation, Profile):
        store.write_json(evaluation.models / "downloads.json", {"files": {n: download.table()[n].files for n in names}})
    log.info("Everything is at hand; downloads are in %s", store.cache_folder())


def synth_command(arguments: Json, words: list[str]) -> None:
    evaluation = evaluation_of(arguments)
    for finished in run.synthesise(evaluation, chosen(arguments, evaluation.systems)):
        log.info("%s: %d clips, %d new, in %s", finished, len(finished.testset.cases), finished.made, finished.folder)


def score_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    evaluation = evaluation_of(arguments)
    scored = run.judge(evaluation)
    if as_json or not isinstance(evaluation, Profile):  # in the pipeline, the report shows them
        _show(results.table(scored), scored, as_json)


def _latency_file(profile: Profile, name: str) -> Path:
    return profile.folder / "timing" / name / "latency.json"


def report_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    profile = take_profile(arguments)
    out = profile.folder if profile else Path(required(arguments, "out"))
    scored = results.load(out)
    files = [_latency_file(profile, name) for name in profile.systems] if profile else []
    rows = results.table(scored, [row for file in files if file.exists() for row in store.read_json(file)["rows"]])
    markdown.write(rows, scored, profile.reports if profile else out, "dvc repro" if profile else None)
    _show(rows, scored, as_json)


def rtf_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    evaluation = evaluation_of(arguments if "params" in arguments else arguments | {"testset": "mini"})
    rows = []
    for name in chosen(arguments, evaluation.systems):
        if isinstance(evaluation, Profile):
            file = _latency_file(evaluation, name)
            timed = run.time(evaluation, name, store.Records(file.with_name("times.jsonl")))
            store.write_json(file, {"rows": timed})
            rows += timed
        else:
            rows += run.time(evaluation, name)
    if as_json:
        print_json(rows)
    elif rows:
        keys = ["system", "nfe", "sway", "cfg", "solver", "schedule", "precision", "rtf", "rtf_least", "rtf_most"]
        header = [*(key.replace("_", " ") for key in keys), *(f"{stage} s" for stage in rows[0]["stage_seconds"])]
        body = [[*map(board.plain, [*map(row.get, keys), *row["stage_seconds"].values()])] for row in rows]
        print_table(
            [header, *body], ["{seconds:g} s after a prompt of {prompt_seconds:g} s, on {hardware}".format(**rows[0])]
        )
