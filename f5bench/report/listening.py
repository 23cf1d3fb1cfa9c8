"""The listening page: one static file, which links to the clips in their folders."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from jinja2 import Template

from f5bench.core import Json, store
from f5bench.report import notes
from f5bench.results import listening_files
from f5bench.results.leaderboard import Board, Entry
from f5bench.results.records import Result, Row

MOST_COLUMNS = 12


def _columns(board: Board) -> list[Entry]:
    """If there are too many: each system's best setting, then the best of the rest."""
    best = {entry.first.system: entry for entry in reversed(board.entries)}.values()
    kept = sorted(board.entries, key=lambda entry: entry not in best)[:MOST_COLUMNS]
    return [entry for entry in board.entries if entry in kept]


def _link(file: str | None, digest: str | None, out: str) -> Json:
    """A link within `out` is relative, so that the folder can be moved."""
    if file is None or not (digest or os.path.isfile(file)):  # noqa: PTH113 (an imported path may be too long for Path)
        return {}
    inside = f"{out}/" if out != "." else ""
    within = file.startswith(inside) and not file.removeprefix(inside).startswith("/")
    link = quote(file.removeprefix(inside)) if within else Path(file).absolute().as_uri()
    return {"audio": link, "picture": digest and listening_files.picture_name(digest)}


def _word_errors(result: Result, row: Row) -> list[list[str]]:
    """The aligned transcript as [kind, reference words, transcript words]. Empty if it has no error."""
    protocol = result.judges["wer"].protocol if "wer" in result.judges else None
    if not (protocol and row.scores["wer"] and "transcript" in row.scores):
        return []
    from f5bench.metrics import wer  # slow to import, and `compare` does not need it

    found = wer.differences(
        row.text, row.scores["transcript"], result.testset.language, protocol, published=row.published
    )
    return [[part.kind, "" if part.kind == "equal" else part.reference, part.transcript] for part in found]


def _cell(entry: Entry, at: int, metrics: Iterable[str], out: str) -> Json:
    row = entry.first.rows[at]
    scores = [round(float(entry.statistics[metric].values[0, at]), 4) for metric in metrics]
    cell = {"scores": scores, "silent": row.silent, "failure": row.failure, "heard": _word_errors(entry.first, row)}
    return _link(row.audio, row.digest, out) | cell


def _content(board: Board, out: Path) -> Json:
    """The data that the page's script shows."""
    entries, cases = _columns(board), listening_files.load(out, board.first.testset.digest)
    judges, folder = board.first.judges, board.first.environment.folder
    own = ["prompt", "reference"] + ["recording"] * (not any(entry.first.facts.is_recording for entry in entries))
    own = [name for name in own if any(name in case for case in cases.values())]
    rows = []
    for at, row in enumerate(board.first.rows):
        files = map(cases.get(row.id, {}).get, own)
        cells = [_link(file["audio"], file["digest"], folder) if file else None for file in files]
        versions = Counter(file for file, _ in {(e.first.rows[at].audio, e.first.rows[at].digest) for e in entries})
        for entry in entries:
            cells.append(cell := _cell(entry, at, judges, entry.first.environment.folder))
            clip = entry.first.rows[at]
            may_be_edited = entry.first.facts.audio_can_change and versions[clip.audio] > 1
            if may_be_edited and not store.has_digest(Path(str(clip.audio)), clip.digest):
                cell["audio"] = None  # the file was edited after these scores were taken
        rows.append({"id": row.id, "speaker": row.speaker, "text": row.text, "cells": cells})
    return {
        "columns": [{"label": name.capitalize()} for name in own]
        + [{"label": entry.label, "scored": True, "reference": entry.is_reference} for entry in entries],
        "metrics": [{"title": one.title, "sign": one.sign, "digits": one.spec.digits} for one in judges.values()],
        "pictures": listening_files.PICTURES,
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
