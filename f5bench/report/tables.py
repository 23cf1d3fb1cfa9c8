"""Tables as plain text, which the terminal, markdown and LaTeX all show. The first line of a table is its header."""

from collections.abc import Sequence

from f5bench.results import published
from f5bench.results.breakdown import Breakdown
from f5bench.results.leaderboard import AXES, Board, Entry
from f5bench.results.records import Interval, Latency

Table = list[list[str]]

_MOST_GROUPS = 20
_ALWAYS_SHOWN = ("nfe", "sway")
_WER_DETAILS = {
    "wer_pooled": "Pooled %",
    "wer_numbers": "Numbers normalised %",
    "substitutions": "Substituted %",
    "deletions": "Deleted %",
    "insertions": "Inserted %",
    "failed": "Failed utterances %",
}


def interval(value: Interval | None, digits: int) -> str:
    """Such as "2.42 (2.10 to 2.80)"."""
    if value is None:
        return ""
    ends = "" if value.low is None else f" ({value.low:.{digits}f} to {value.high:.{digits}f})"
    return f"{value.mean:.{digits}f}{ends}"


def plain(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "" if value is None else str(value)


def _axis(entry: Entry, name: str) -> str:
    sampling = entry.first.sampling
    if name == "nfe" and sampling and sampling.nfe != sampling.evaluations:
        return f"{sampling.nfe} ({sampling.evaluations} evaluations)"
    return entry.axis(name)


def _table(board: Board, columns: list[tuple[str, list[str]]]) -> Table:
    """The system and its setting, then those of `columns` that are not empty."""
    settings = [
        (name.upper() if len(name) <= 3 else name.capitalize(), [_axis(entry, name) for entry in board.entries])
        for name in AXES
        if name in _ALWAYS_SHOWN or any(entry.changes(name) for entry in board.entries)
    ]
    every = [("System", [entry.first.system for entry in board.entries]), *settings, *columns]
    return [list(line) for line in zip(*([title, *cells] for title, cells in every if any(cells)), strict=True)]


def _coverage(entry: Entry) -> str:
    counts = {"missing": entry.missing, "silent": entry.summary.silent}
    faults = [f"{count} {kind}" for kind, count in counts.items() if count]
    return ", ".join([f"{entry.summary.scored}/{entry.summary.expected}", *faults])


def main(board: Board) -> Table:
    """The leaderboard itself."""
    entries, columns = board.entries, []
    if any(len(entry.results) > 1 for entry in entries):
        columns.append(("Seeds", [str(len(entry.results)) if entry.first.sampling else "" for entry in entries]))
    for metric, judge in board.first.judges.items():
        scores = [interval(entry.summary.intervals[metric], judge.spec.digits) for entry in entries]
        columns.append((f"{judge.title} ({judge.name})", scores))
        columns.append(("Rank", [plain(entry.ranks.get(metric)) for entry in entries]))
        if metric == "sim":
            others = ["" if entry.sim_other is None else f"{entry.sim_other:.3f}" for entry in entries]
            columns.append(("Other speakers", others))
    columns.append(("Throughput RTF", [plain(entry.summary.rtf) for entry in entries]))
    columns.append(("Latency RTF", [plain(entry.latency_rtf) for entry in entries]))
    columns.append(("First audio s", [plain(entry.first.first_audio_seconds) for entry in entries]))
    return _table(board, [*columns, ("Scored", list(map(_coverage, entries)))])


def errors(board: Board) -> Table:
    """The details of the WER. Empty if there are none."""
    if "wer_pooled" not in board.entries[0].statistics:
        return []
    digits = board.first.judges["wer"].spec.digits
    columns = [
        (title, [interval(entry.summary.intervals.get(name), digits) for entry in board.entries])
        for name, title in _WER_DETAILS.items()
    ]
    return _table(board, [*columns, ("Missing", [plain(entry.missing or None) for entry in board.entries])])


def breakdown(board: Board, parts: Breakdown) -> tuple[Table, list[str]]:
    """A line for each group and entry, and the notes on them. Of many groups, only the worst are shown."""
    judges, groups, remarks = board.first.judges, parts.groups, []
    if len(groups) > _MOST_GROUPS:
        metric, judge = next(iter(judges.items()))
        counted = [at for at, entry in enumerate(board.entries) if not entry.is_reference] or range(len(board.entries))
        groups = sorted(groups, key=lambda one: -judge.sign * sum(one.intervals[at][metric].mean for at in counted))
        groups = groups[:_MOST_GROUPS]
        remarks.append(
            f"These are the {_MOST_GROUPS} of {len(parts.groups)} groups with the worst {judge.title}, and "
            "breakdown.csv has them all. A small group can be among the worst by chance."
        )
    lines = [[parts.by, "System", "Utterances", "Speakers", *(judge.title for judge in judges.values()), "Missing"]]
    for group in groups:
        for entry, found in zip(board.entries, group.intervals, strict=True):
            scores = [interval(found[metric], judge.spec.digits) for metric, judge in judges.items()]
            counts = len(group.places), group.speakers
            lines.append([group.label, entry.label, *map(str, counts), *scores, str(entry.missing_in(group.places))])
    claim = "new speakers like its own" if board.resampled == "speakers" else "its own voices only"
    remarks.append(
        f"Each group has its own 95% intervals, which are about {claim}. With one speaker they are only about that "
        "voice, and one utterance gives none."
    )
    return lines, remarks


def beside_published(board: Board) -> Table:
    """Our figures beside the papers'. Empty if no published figure matches."""
    lines = []
    for match in published.matches(board):
        title, digits, ours = "RTF", 3, plain(match.ours.mean)
        if judge := board.first.judges.get(match.metric):
            title, digits, ours = judge.title, judge.spec.digits, interval(match.ours, judge.spec.digits)
        difference = f"{match.ours.mean - float(match.published):+.{digits}f}"
        lines.append([match.entry.label, title, ours, match.published, difference, match.source])
    return [["System", "Metric", "Ours", "Published", "Difference", "Source"], *lines] if lines else []


def latencies(times: Sequence[Latency]) -> tuple[Table, list[str]]:
    """The table of `f5bench rtf`, and a note on what was timed."""
    lines = [
        {"system": one.system, **{name: getattr(one.sampling, name) for name in AXES}, "precision": one.precision}
        | {"rtf": one.rtf, "rtf least": one.rtf_least, "rtf most": one.rtf_most}
        | {f"{name} s": s for name, s in {**one.stage_seconds, **one.latency_seconds}.items() if s is not None}
        | {"first audio s": one.first_audio_seconds, "peak MB": round(one.peak_memory_mb)}
        for one in times
    ]
    timing = times[0].timing
    note = f"{timing.seconds:g} s after a prompt of {timing.prompt_seconds:g} s, on {times[0].hardware}"
    return [list(lines[0]), *([*map(plain, line.values())] for line in lines)], [note]
