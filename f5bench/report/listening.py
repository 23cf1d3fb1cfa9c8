"""The listening page: one static file, which links to the clips where they lie."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from jinja2 import Template

from f5bench.core import Json, store
from f5bench.metrics import wer
from f5bench.report import notes, tables
from f5bench.results import sources
from f5bench.results.leaderboard import Board, Entry
from f5bench.results.records import Result

MOST_COLUMNS = 12


def _columns(board: Board) -> list[Entry]:
    """If there are too many: each system's best setting, then the best of the rest."""
    best = {entry.first.system: entry for entry in reversed(board.entries)}.values()
    kept = sorted(board.entries, key=lambda entry: entry not in best)[:MOST_COLUMNS]
    return [entry for entry in board.entries if entry in kept]


def _clip(record: Json, out: str) -> Json:
    """A link within `out` is relative, so that the folder can be moved."""
    if record["audio"] is None:
        return {}
    file, inside = record["audio"], f"{out}/" if out != "." else ""
    within = file.startswith(inside) and not file.removeprefix(inside).startswith("/")
    link = quote(file.removeprefix(inside)) if within else Path(file).absolute().as_uri()
    return {"audio": link} | ({"picture": sources.picture_name(record["digest"])} if "digest" in record else {})


def _heard(result: Result, row: Json) -> list[list[str]]:
    """Stretches of the transcript, as [kind, words that were to be said, words that were heard]."""
    if not row["wer"]:
        return []
    language = result.testset["language"]
    protocol = "seedtts" if result.judges["wer"]["judge"].endswith("seedtts protocol") else "f5"
    # A row without this key was scored exactly as the papers' scripts do.
    found = wer.differences(row["text"], row["transcript"], language, protocol, published=row.get("published", True))
    return [[part.kind, "" if part.kind == "equal" else part.reference, part.transcript] for part in found]


def _content(board: Board, out: Path) -> Json:
    columns, cases = _columns(board), sources.load(out, board.first.testset["digest"])
    own = ["prompt"]
    if not any(entry.first.identity.get("kind") == "ground-truth" for entry in columns):
        own.append("recording")
    own = [name for name in own if any(name in case for case in cases.values())]
    folder = board.first.environment.get("folder", str(out))
    rows = []
    for at, case in enumerate(board.first.rows):
        found = cases.get(case["id"], {})
        cells: list[Json | None] = [_clip(found[name], folder) if name in found else None for name in own]
        for entry in columns:
            row = entry.first.rows[at]
            scores = [round(float(entry.figures[metric].values[0, at]), 4) for metric in board.metrics]
            heard = {"heard": _heard(entry.first, row)} if "transcript" in row and "words" in row else {}
            cells.append(
                _clip(row, folder) | {"scores": scores, "silent": row["silent"], "failure": row.get("failure")} | heard
            )
        rows.append({key: case[key] for key in ("id", "speaker", "text")} | {"cells": cells})
    return {
        "columns": [{"label": name.capitalize()} for name in own]
        + [{"label": entry.label, "scored": True, "reference": entry.is_reference} for entry in columns],
        "metrics": [
            {"title": board.title(m), "sign": board.sign(m), "digits": tables.digits(m)} for m in board.metrics
        ],
        "pictures": sources.PICTURES,
        "rows": rows,
    }


def write(boards: Sequence[Board], out: Path) -> None:
    template = Template(store.read_text(store.ASSETS / "listen.html"), autoescape=True)
    pages = {
        board.name: f"listen-{store.slug(board.name)}.html" if at else "listen.html" for at, board in enumerate(boards)
    }
    for board in boards:
        remarks = notes.caveats(board)
        if len(board.entries) > MOST_COLUMNS:
            remarks.append(
                f"Shown are {MOST_COLUMNS} of {len(board.entries)} rows: each system's best, then the next best."
            )
        if any(len(entry.results) > 1 for entry in board.entries):
            remarks.append("The clips and scores here are those of each row's first seed.")
        page = template.render(name=board.name, pages=pages, remarks=remarks, content=_content(board, out))
        store.write(out / pages[board.name], page)
