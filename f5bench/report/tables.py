"""A leaderboard's tables as plain text, which the terminal, markdown and LaTeX all show. The header comes first."""

from f5bench.core import Json, Sampling
from f5bench.results.leaderboard import AXES, Board, Entry

Table = list[list[str]]

_ALWAYS_SHOWN = ("nfe", "sway")
_SPEEDS = {"rtf": "Throughput RTF", "latency_rtf": "Latency RTF"}
_DETAILS = {
    "wer_pooled": "Pooled %",
    "wer_numbers": "Numbers normalised %",
    "substitutions": "Substituted %",
    "deletions": "Deleted %",
    "insertions": "Inserted %",
    "failed": "Failed utterances %",
}


def digits(name: str) -> int:
    return 2 if name in ("wer", "utmos", "dnsmos", *_DETAILS) else 3


def score(row: Json, name: str) -> str:
    if row.get(name) is None:
        return ""
    mean, low, high = (row[name + end] for end in ("", "_low", "_high"))
    places = digits(name)
    return f"{mean:.{places}f}" + ("" if low is None else f" ({low:.{places}f} to {high:.{places}f})")


def plain(value: object) -> str:
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _setting(row: Json, name: str) -> str:
    if name == "nfe" and row["nfe"] != row["evaluations"]:
        return f"{row['nfe']} ({row['evaluations']} evaluations)"
    return f"{row[name]:g}" if isinstance(row[name], float) else plain(row[name])


def _table(board: Board, columns: list[tuple[str, list[str]]]) -> Table:
    """The system and its setting, then those of `columns` that hold anything."""
    rows, default = [entry.row for entry in board.entries], Sampling()
    settings = [
        (name.upper() if name in ("nfe", "cfg") else name.capitalize(), [_setting(row, name) for row in rows])
        for name in AXES
        if name in _ALWAYS_SHOWN or any(row[name] not in (None, getattr(default, name)) for row in rows)
    ]
    every = [("System", [row["system"] for row in rows]), *settings, *columns]
    return [list(line) for line in zip(*([title, *cells] for title, cells in every if any(cells)), strict=True)]


def _coverage(entry: Entry) -> str:
    faults = [
        f"{count} {kind}" for kind, count in (("missing", entry.missing), ("silent", entry.row["silent"])) if count
    ]
    return ", ".join(["{scored}/{expected}".format(**entry.row), *faults])


def main(board: Board) -> Table:
    rows = [entry.row for entry in board.entries]
    columns = [("Seeds", [plain(row["seeds"]) for row in rows])] if any((r["seeds"] or 0) > 1 for r in rows) else []
    for name, judge in board.first.judges.items():
        columns.append((f"{board.title(name)} ({judge['judge']})", [score(row, name) for row in rows]))
        columns.append(("Rank", [plain(row.get(f"{name}_rank")) for row in rows]))
    columns += [(title, [plain(row.get(name)) for row in rows]) for name, title in _SPEEDS.items()]
    return _table(board, [*columns, ("Scored", list(map(_coverage, board.entries)))])


def errors(board: Board) -> Table:
    """Empty if there is no WER."""
    columns = [(title, [score(entry.row, name) for entry in board.entries]) for name, title in _DETAILS.items()]
    columns.append(("Missing", [plain(entry.missing or None) for entry in board.entries]))
    return _table(board, columns) if "failed" in board.entries[0].figures else []


def latencies(rows: list[Json]) -> tuple[Table, list[str]]:
    """The rows of `f5bench rtf`, and a note on what was timed."""
    keys = ["system", "nfe", "sway", "cfg", "solver", "schedule", "precision", "rtf", "rtf_least", "rtf_most"]
    shown = [
        {key.replace("_", " "): row[key] for key in keys}
        | {f"{name} s": s for name, s in (row["stage_seconds"] | row["latency_seconds"]).items() if s is not None}
        | {"first audio s": row["first_audio_seconds"], "peak MB": round(row["peak_memory_mb"])}
        for row in rows
    ]
    note = "{seconds:g} s after a prompt of {prompt_seconds:g} s, on {hardware}".format(**rows[0])
    return [list(shown[0]), *([*map(plain, row.values())] for row in shown)], [note]
