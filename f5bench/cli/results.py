"""`report`, `remove` and `compare`: the commands that read stored results."""

import logging
import math
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from f5bench import report
from f5bench.cli.commands import Compare, FolderOption, Join, Remove
from f5bench.cli.output import print_json, print_table
from f5bench.cli.parsing import Call
from f5bench.core import InputError, check_name, store, workers
from f5bench.core.settings.report import ReportOptions
from f5bench.report import notes, tables
from f5bench.results import breakdown, comparison, leaderboard, stored
from f5bench.results.records import Interval, Latency, Result

log = logging.getLogger(__name__)

_VERDICTS = {"a": "A is better", "b": "B is better", None: "cannot tell"}


def show(
    call: Call, scored: Sequence[Result], boards: Sequence[leaderboard.Board], times: Sequence[Latency] = ()
) -> None:
    """Print the leaderboards, or with `--json` the results that were asked for."""
    if workers.is_first() and call.wants_json:
        print_json(stored.table(scored, times))
    elif workers.is_first():
        for board in boards:
            print_table(tables.main(board), notes.caveats(board))
            if beside := tables.beside_published(board):
                print_table(beside)
            for parts in board.breakdowns:
                print_table(*tables.breakdown(board, parts))


def _join(call: Call, folders: Sequence[Path], out: Path) -> None:
    from f5bench.results import gathering  # it imports the metrics, which `compare` does not need

    options, command = call.read(ReportOptions), shlex.join(["f5bench", *call.words])
    scored = gathering.gather(folders, out)
    breakdown.check_results(options.by, scored)
    with store.locked(out):
        report.check_writable(out)
        gathering.save(scored, folders, out, command)
        show(call, scored, report.write_folder(scored, out, command, options))


def report_command(call: Call) -> None:
    from f5bench.cli import profile  # it imports the systems, which `compare` does not need

    pipeline = profile.of_call(call)
    out = pipeline.folder if pipeline else call.read(FolderOption).out
    if folders := call.read(Join).folders:
        return _join(call, folders, out)
    scored, command = stored.load(out), stored.command(out)
    with store.locked(out):
        if pipeline is None:
            return show(call, scored, report.write_folder(scored, out, command, call.read(ReportOptions)))
        files = [file for file in map(pipeline.latency_file, pipeline.systems) if file.exists()]
        times = [Latency.from_columns(row) for file in files for row in store.read_json(file)["rows"]]
        return show(call, scored, report.write(scored, out, pipeline.reports, command, times, pipeline.report), times)


def remove_command(call: Call) -> None:
    from f5bench.results.imported import folder, systems  # they import the metrics, which `compare` does not need

    asked = call.read(Remove)
    out, latest = asked.out, stored.load(asked.out)
    with store.locked(out):
        report.check_writable(out)
        for results in (stored.on_the_board(latest, out), stored.load_all(out)):  # the present leaderboard comes first
            entries = [entry for board in leaderboard.boards(results) for entry in board.entries]
            if any(asked.label in (entry.first.system, entry.label) for entry in entries):
                break
        check_name("result", asked.label, dict.fromkeys(name for e in entries for name in (e.first.system, e.label)))
        unwanted = [entry for entry in entries if asked.label in (entry.first.system, entry.label)]
        stored.remove([result for entry in unwanted for result in entry.results], out)
        if any(systems.is_unverified(entry.first) for entry in unwanted):
            folder.add([], out, None)
        show(call, [], report.write_folder(stored.load(out), out, None))
    log.info("Removed %s. The clips stay in %s", ", ".join(dict.fromkeys(e.label for e in unwanted)), out / "audio")


def _margins(text: str) -> dict[str, float]:
    try:
        margins = {name.strip().lower(): float(size) for name, size in (part.split("=") for part in text.split(","))}
    except ValueError as error:
        raise InputError(f"--margin is written as wer=1,sim=0.01, not {text!r}") from error
    if not all(0 <= size < math.inf for size in margins.values()):
        raise InputError(f"a margin is a number from 0 up, unlike {text!r}")
    return margins


def _show_comparison(found: comparison.Comparison, a: Result, *, gate: bool) -> None:
    scores = [["Metric", f"A: {found.a}", f"B: {found.b}", "B minus A", "", "Most loss", "Margin", "Gate"]]
    moved = [["Moved most", "Metric", "A", "B", "Text"]]
    for name, one in found.metrics.items():
        digits = a.judges[name].spec.digits
        shown = f"{{:.{digits}f}}".format
        difference = tables.interval(Interval(one.difference, one.difference_low, one.difference_high), digits)
        outcome = [tables.plain(one.most_loss), f"{one.margin:g}", "passed" if one.passed else "failed"]
        scores.append([name.upper(), shown(one.a), shown(one.b), difference, _VERDICTS[one.better], *outcome])
        moved += [[row.id, name.upper(), shown(row.a), shown(row.b), row.text[:60]] for row in one.moved]
    remarks = [f"The scores are paired on {found.utterances} utterances of {found.testset}, with 95% intervals."]
    remarks.append(notes.claim(found.resampled, found.speakers))
    if found.prompts_differ:
        remarks.append("The prompts of A and B differ. Their ids, texts and SIM references are the same.")
    if not found.complete:
        remarks.append("This is not the whole of a published list.")
    for side, count in (("A", found.missing.a), ("B", found.missing.b)):
        if count:
            remarks.append(f"{side} lacks {count} of its clips, and each counts as a failure.")
    if gate:
        remarks.append("The most loss allows for rare failures that a sample can miss. It falls with more data.")
        reason = ", which allows no failed clip" if found.missing.b else ""
        remarks.append("B passed the gate." if found.passed else f"B failed the gate{reason}.")
    print_table(scores if gate else [line[:-3] for line in scores], remarks)
    changes = [[place, str(sides.a)[:40], str(sides.b)[:40]] for place, sides in found.provenance.items()]
    for table in (moved, [["Differs in", "A", "B"], *changes]):
        if len(table) > 1:
            print_table(table, justify="left")


def compare_command(call: Call) -> int:
    asked = call.read(Compare)
    margins = {} if asked.margin is None else _margins(asked.margin)
    pairs = comparison.pairs(asked.a, asked.b, asked.pick_a, asked.pick_b)
    if asked.gate and (lacking := [a.label for a, _ in pairs if a.missing]):
        raise InputError(f"A, {lacking[0]}, lacks clips, so it would let a worse system through the gate")
    compared = [comparison.compare(a, b, margins, fixed_voices=asked.fixed_voices) for a, b in pairs]
    if call.wants_json:
        print_json(list(map(asdict, compared)))
    else:
        for found, (a, _) in zip(compared, pairs, strict=True):
            _show_comparison(found, a.first, gate=asked.gate)
    return int(asked.gate and not all(found.passed for found in compared))
