"""The results in a folder: their files, how they join on a leaderboard, and their flat tables."""

from f5bench.results.stored.files import command, earlier, every, load, others_like, save, write
from f5bench.results.stored.joining import load_all, on_the_board, remove
from f5bench.results.stored.tables import check_metric_name, table, utterance_table

__all__ = ["command", "earlier", "every", "load", "others_like", "save", "write"]
__all__ += ["check_metric_name", "load_all", "on_the_board", "remove", "table", "utterance_table"]
