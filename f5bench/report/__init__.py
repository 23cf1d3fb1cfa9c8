"""Statistics and presentation. Runs no model."""

from collections.abc import Sequence
from pathlib import Path

from f5bench import store
from f5bench.core import Json, Result
from f5bench.report import exports, listening, markdown, plots, results, standings


def write(
    scored: Sequence[Result], out: Path, folder: Path, command: str | None, times: Sequence[Json] = ()
) -> list[standings.Board]:
    """What is fit to publish goes to `folder`. What goes down to single clips stays in `out`, beside them."""
    boards = standings.boards(scored, times)
    pictures = plots.draw(boards, folder)
    store.write(folder / "leaderboard.md", markdown.render(boards, pictures, command))
    store.write_json(folder / "leaderboard.json", {"rows": results.table(scored, times)})
    exports.write_tables(boards, folder)
    exports.write_utterances(scored, out)
    listening.write(boards, out)
    return boards
