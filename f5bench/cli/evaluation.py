"""`eval`, and its steps singly."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from f5bench import download, hardware, report, store, workers
from f5bench.cli.options import chosen, evaluation_of, relaunch, required, take_profile
from f5bench.cli.output import print_json, print_table
from f5bench.config.evaluation import Evaluation
from f5bench.config.profile import Profile
from f5bench.core import Json, Result, check_name
from f5bench.evaluation import steps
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


@contextmanager
def _as_a_worker(arguments: Json, words: list[str]) -> Iterator[Evaluation]:
    with workers.failing_together():
        evaluation = evaluation_of(arguments)
        relaunch(evaluation, words)
        hardware.share_cores()
        yield evaluation


def eval_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    with _as_a_worker(arguments, words) as evaluation:
        _show(*steps.evaluate(evaluation, _as_eval(evaluation, words)), as_json)
    log.info("The leaderboard is %s, and listen.html is beside it", evaluation.folder / "leaderboard.md")


def doctor_command(arguments: Json, words: list[str]) -> None:
    evaluation = evaluation_of(arguments if "params" in arguments else {"testset": "mini"} | arguments)
    findings = [[finding.subject, finding.text] for finding in steps.doctor(evaluation)]
    print_table([["Checked", "Found"], *findings], ["Nothing stands in the way."], justify="left")


def download_command(arguments: Json, words: list[str]) -> None:
    evaluation = evaluation_of(arguments)
    steps.fetch(evaluation)
    if isinstance(evaluation, Profile):
        for folder in (evaluation.folder, evaluation.models):
            if not (folder / ".gitignore").exists():
                store.write(folder / ".gitignore", "*\n")
        names = sorted(set(steps.needed_downloads(evaluation)))
        store.write_json(
            evaluation.models / "downloads.json", {"sources": {n: vars(download.table()[n]) for n in names}}
        )
    log.info("Everything is at hand; downloads are in %s", store.cache_folder())


def synth_command(arguments: Json, words: list[str]) -> None:
    with _as_a_worker(arguments, words) as evaluation:
        for run in steps.synthesise(evaluation, chosen(arguments, evaluation.systems)):
            log.info("%s: %d clips, %d new, in %s", run, len(run.clips), run.made, run.folder)


def score_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    with _as_a_worker(arguments, words) as evaluation:
        scored = steps.score(evaluation, _as_eval(evaluation, words))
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
        if profile:
            boards = report.write(scored, out, profile.reports, results.command(out), times)
        else:
            boards = report.write_folder(scored, out, results.command(out))
    _show(scored, boards, as_json, times)


def remove_command(arguments: Json, words: list[str]) -> None:
    out, label = Path(required(arguments, "out")), arguments["label"]
    latest = results.load(out)
    with store.locked(out):
        report.check_writable(out)
        entries = [entry for board in standings.boards(results.on_the_board(latest, out)) for entry in board.entries]
        check_name("result", label, dict.fromkeys(name for e in entries for name in (e.first.system, e.label)))
        unwanted = [entry for entry in entries if label in (entry.first.system, entry.label)]
        results.remove([result for entry in unwanted for result in entry.results], out)
        _show([], report.write_folder(results.load(out), out, None), as_json=False)
    log.info("Removed %s. The clips stay in %s", ", ".join(dict.fromkeys(e.label for e in unwanted)), out / "audio")


def rtf_command(arguments: Json, words: list[str]) -> None:
    as_json = arguments.pop("json", False)
    evaluation = evaluation_of(arguments if "params" in arguments else arguments | {"testset": "mini"})
    rows = []
    for name in chosen(arguments, evaluation.systems):
        if isinstance(evaluation, Profile):
            file = _latency_file(evaluation, name)
            timed = steps.time(evaluation, name, store.Records(file.with_name("times.jsonl")))
            store.write_json(file, {"rows": timed})
            rows += timed
        else:
            rows += steps.time(evaluation, name)
    if as_json:
        print_json(rows)
    elif rows:
        _show_times(rows)


def _show_times(rows: list[Json]) -> None:
    keys = ["system", "nfe", "sway", "cfg", "solver", "schedule", "precision", "rtf", "rtf_least", "rtf_most"]
    shown = [
        {key.replace("_", " "): row[key] for key in keys}
        | {
            f"{name} s": value
            for name, value in (row["stage_seconds"] | row["latency_seconds"]).items()
            if value is not None
        }
        | {"first audio s": row["first_audio_seconds"], "peak MB": round(row["peak_memory_mb"])}
        for row in rows
    ]
    note = "{seconds:g} s after a prompt of {prompt_seconds:g} s, on {hardware}".format(**rows[0])
    print_table([list(shown[0]), *([*map(tables.plain, row.values())] for row in shown)], [note])
