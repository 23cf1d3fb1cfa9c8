"""Renders leaderboards as markdown, CSV, LaTeX, plots and the listening page."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from f5bench.core import InputError, Json, refuse, store
from f5bench.core.settings.report import ReportOptions
from f5bench.report import exports, listening, markdown, paper, plots
from f5bench.results import breakdown, leaderboard, stored
from f5bench.results.records import Latency, Result

_FILES = ("leaderboard.md", "leaderboard.json", "leaderboard.csv", "leaderboard.tex", "metrics.json", "utterances.csv")
_LATER_FILES = ("table.md", "table.tex", "breakdown.csv")  # release 0.3 did not write these


def write(
    scored: Sequence[Result],
    out: Path,
    folder: Path,
    command: str | None,
    times: Sequence[Latency] = (),
    options: ReportOptions | None = None,
) -> list[leaderboard.Board]:
    """Write the leaderboards and plots to `folder`, and the reports of single clips to `out`, where the clips are."""
    options = options or ReportOptions()
    breakdown.check_results(options.by, scored)
    boards = leaderboard.boards(scored, times, options.by)
    pictures = plots.draw(boards, folder)
    store.write(folder / "leaderboard.md", markdown.render(boards, pictures, command))
    store.write_json(folder / "leaderboard.json", {"rows": stored.table(scored, times)})
    exports.write_tables(boards, folder)
    paper.write(boards, folder, with_published=options.published)
    exports.write_csv(out / "utterances.csv", stored.utterance_table(scored))
    listening.write(boards, out)
    return boards


def _digests(out: Path) -> dict[str, str]:
    files = [*(out / name for name in _FILES + _LATER_FILES), *out.glob("listen.html"), *out.glob("listen-*.html")]
    return {file.name: store.digest(file) for file in files if file.is_file()}


def check_writable(out: Path) -> None:
    """Refuse to go on if a report would replace a file that f5bench did not write, or that was edited since."""
    record: Json = {"digests": {}}
    if (note := out / "scores" / "reports.json").exists():
        record = store.read_json(note)
    else:
        with suppress(InputError, OSError):  # release 0.3 kept no digests, and always wrote this file with the others
            if "rows" in store.read_json(out / "leaderboard.json"):
                record = {"digests": {name: one for name, one in _digests(out).items() if name not in _LATER_FILES}}
    if record["digests"] is not None:
        foreign = [str(out / name) for name, digest in _digests(out).items() if record["digests"].get(name) != digest]
        refuse("f5bench did not write these files, or they were edited. Move them, or use another --out", foreign)


def write_folder(
    latest: Sequence[Result], out: Path, command: str | None, options: ReportOptions | None = None
) -> list[leaderboard.Board]:
    """Write the reports of every result in `out` that has the cases and judges of any of `latest`."""
    check_writable(out)
    scored, note = stored.on_the_board(latest, out), out / "scores" / "reports.json"
    breakdown.check_results(options.by if options else (), scored)
    if not note.exists():  # release 0.3 kept no digests, so its reports may have been edited
        for name in _digests(out):
            store.write(out / "earlier-reports" / name, (out / name).read_bytes())
    store.write_json(note, {"digests": None})  # if the command is killed now, all of the files count as ours
    boards = []
    if scored:
        boards = write(scored, out, out, command if len(scored) == len(latest) else None, options=options)
    else:
        for name in _digests(out):
            (out / name).unlink()
    store.write_json(note, {"digests": _digests(out)})
    return boards
