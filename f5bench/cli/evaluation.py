"""`eval`, and its steps singly."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from f5bench import download, report, run, store, workers
from f5bench.cli.options import chosen, evaluation_of, relaunch, required, take_profile
from f5bench.cli.output import print_json, print_table
from f5bench.config.evaluation import Evaluation
from f5bench.config.profile import Profile
from f5bench.core import Json, Result
from f5bench.report import notes, published, results, standings, tables

log = logging.getLogger(__name__)


def _show(
    scored: Sequence[Result], boards: Sequence[standings.Board], as_json: bool, times: Sequence[Json] = ()
) -> None:
    if not workers.is_first():
        return
    if as_json:
        print_json(results.table(scored, times))
        return
    for board in boards:
        print_table(tables.main(board), notes.caveats(board))
        if beside := published.table(board):
            print_table(beside)


def _as_eval(evaluation: Evaluation, words: list[str]) -> str:
    """The one command that gives the same figures. `eval` would make a model's missing clips."""
    name = words[0] if evaluation.judges.allow_missing else "eval"
    return "dvc repro" if isinstance(evaluation, Profile) else shlex.join(["f5bench", name, *words[1:]])


def eval_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    evaluation = evaluation_of(arguments)
    _show(*run.evaluate(evaluation, _as_eval(evaluation, words)), as_json)
    log.info("The leaderboard is %s, and listen.html is beside it", evaluation.folder / "leaderboard.md")


def doctor_command(arguments: Json, words: list[str]) -> None:
    evaluation = evaluation_of(arguments if "params" in arguments else {"testset": "mini"} | arguments)
    print_table([["Checked", "Found"], *run.doctor(evaluation)], ["Nothing stands in the way."], justify="left")


def download_command(arguments: Json, words: list[str]) -> None:
    evaluation = evaluation_of(arguments)
    names = run.fetch(evaluation)
    if isinstance(evaluation, Profile):
        for folder in (evaluation.folder, evaluation.models):
            store.write(folder / ".gitignore", "*\n")
        store.write_json(
            evaluation.models / "downloads.json", {"sources": {n: vars(download.table()[n]) for n in names}}
        )
    log.info("Everything is at hand; downloads are in %s", store.cache_folder())


def synth_command(arguments: Json, words: list[str]) -> None:
    evaluation = evaluation_of(arguments)
    relaunch(evaluation, words)
    for finished in run.synthesise(evaluation, chosen(arguments, evaluation.systems)):
        log.info("%s: %d clips, %d new, in %s", finished, len(finished.testset.cases), finished.made, finished.folder)


def score_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    evaluation = evaluation_of(arguments)
    relaunch(evaluation, words)
    scored = run.judge(evaluation, _as_eval(evaluation, words))
    if as_json or not isinstance(evaluation, Profile):  # in the pipeline, the report shows them
        _show(scored, [] if as_json else standings.boards(scored), as_json)


def _latency_file(profile: Profile, name: str) -> Path:
    return profile.folder / "timing" / name / "latency.json"


def report_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    profile = take_profile(arguments)
    out = profile.folder if profile else Path(required(arguments, "out"))
    scored = results.load(out)
    files = [_latency_file(profile, name) for name in profile.systems] if profile else []
    times = [row for file in files if file.exists() for row in store.read_json(file)["rows"]]
    with store.locked(out):
        boards = report.write(scored, out, profile.reports if profile else out, results.command(out), times)
    _show(scored, boards, as_json, times)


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
        _show_times(rows)


def _show_times(rows: list[Json]) -> None:
    keys = ["system", "nfe", "sway", "cfg", "solver", "schedule", "precision", "rtf", "rtf_least", "rtf_most"]
    shown = [
        {key.replace("_", " "): row[key] for key in keys}
        | {f"{name} s": seconds for name, seconds in (row["stage_seconds"] | row["latency_seconds"]).items()}
        | {"first audio s": row["first_audio_seconds"], "peak MB": round(row["peak_memory_mb"])}
        for row in rows
    ]
    note = "{seconds:g} s after a prompt of {prompt_seconds:g} s, on {hardware}".format(**rows[0])
    print_table([list(shown[0]), *([*map(tables.plain, row.values())] for row in shown)], [note])
