"""Published figures, set beside ours where they measure the same thing."""

import csv
from dataclasses import replace

from f5bench.core import Json, Sampling, store
from f5bench.report import tables
from f5bench.results.leaderboard import Board, Entry

# The judges that `assets/published_figures.csv` names, by the names that results give them.
_JUDGES = {
    "Systran/faster-whisper-large-v3, f5 protocol": "whisper-large-v3",
    "funasr/paraformer-zh, f5 protocol": "paraformer-zh",
    "seaco_paraformer, f5 protocol": "paraformer-zh",
    "wavlm_ecapa": "wavlm-large-sv",
    "utmos22_strong": "utmos",
}
# The papers link to the plain Paraformer, and their scripts load SeACo under the same name.
_UNSURE_JUDGE, _UNSURE_MARK = "paraformer-zh", " (judge may differ: plain or SeACo Paraformer)"
_TIMED_ON, _TIMED_SECONDS = "RTX 3090", 10


def _is_of(entry: Entry, figure: Json) -> bool:
    result = entry.first
    kind = result.identity.get("kind")
    if kind not in ("ground-truth", "resynthesis", "flow") or entry.missing:
        return False
    if kind != "ground-truth" and result.identity["vocoder"]["name"] != "vocos":
        return False
    if kind != "flow" or result.sampling is None:
        return bool(figure["system"] == kind)
    return (
        figure["system"] == result.environment.get("published")
        and result.identity["weights"] == "ema"
        and replace(result.sampling, seed=0)
        == Sampling(nfe=int(figure["nfe"]), sway=float(figure["sway"]), solver=figure["solver"])
    )


def _ours(board: Board, entry: Entry, figure: Json) -> float | None:
    if figure["metric"] == "rtf":
        alike = any(
            row["system"] == entry.first.system
            and row["model_only"]
            and row["seconds"] == _TIMED_SECONDS
            and row["hardware"].endswith(_TIMED_ON)
            for row in board.times
        )
        return entry.row.get("latency_rtf") if alike else None
    testset, judge = board.first.testset, board.first.judges.get(figure["metric"], {}).get("judge", "")
    alike = testset["complete"] and testset["name"] == figure["testset"] and _JUDGES.get(judge) == figure["judge"]
    return entry.row[figure["metric"]] if alike else None


def table(board: Board) -> tables.Table:
    """Empty if nothing that is published matches."""
    with (store.ASSETS / "published_figures.csv").open(encoding="utf-8") as file:
        figures = list(csv.DictReader(file))
    rows = []
    for entry in board.entries:
        for figure in figures:
            if _is_of(entry, figure) and (ours := _ours(board, entry, figure)) is not None:
                name = figure["metric"]
                shown = tables.plain(ours) if name == "rtf" else tables.score(entry.row, name)
                difference = f"{ours - float(figure['value']):+.{tables.digits(name)}f}"
                source = figure["source"] + _UNSURE_MARK * (figure["judge"] == _UNSURE_JUDGE)
                rows.append([entry.label, board.title(name), shown, figure["value"], difference, source])
    return [["System", "Metric", "Ours", "Published", "Difference", "Source"], *rows] if rows else []
