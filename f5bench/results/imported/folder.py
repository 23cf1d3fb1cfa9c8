"""Imported results in a folder. When one comes or goes, the others get the rows that they then lack."""

import logging
from collections.abc import Sequence
from pathlib import Path

from f5bench.core import InputError
from f5bench.results import breakdown
from f5bench.results.imported import cases, systems
from f5bench.results.imported.systems import Imported
from f5bench.results.records import Result
from f5bench.results.stored import files

log = logging.getLogger(__name__)


def _is_namesake(result: Result, new: Imported) -> bool:
    rows = new.listed.rows if new.listed else new.rows
    return result.system == new.name and cases.overlap(rows, {row.id: row for row in result.rows})


def add(
    new: Sequence[Imported], out: Path, command: str | None, same_judges_as: str | None = None, by: Sequence[str] = ()
) -> list[Result]:
    """Store `new` in `out`, and return the folder's latest results. If anything is refused, nothing is written.

    Args:
        new: each replaces an earlier import of its name on the same test set. After a removal, give none.
        out: the folder, which the caller has locked.
        command: what the leaderboard says that it was made by.
        same_judges_as: the name of a system in `out` whose judges, as the user states, also scored `new`.
        by: what the reports will break the scores down by.
    """
    stored = files.every(out)
    namesakes = {name: one for name, one in stored.items() if any(_is_namesake(one, system) for system in new)}
    replaced = {name: one for name, one in namesakes.items() if "imported" in one.identity}
    if same_judges_as and (taken := namesakes.keys() - replaced.keys()):
        raise InputError(f"f5bench scored a system named {stored[min(taken)].system} in {out}; give another --name")
    others = {name: one for name, one in stored.items() if systems.is_unverified(one) and name not in replaced}
    stated = [systems.judged_like(one, same_judges_as, [*stored.values()], out) for one in new if same_judges_as]
    unverified = systems.results([*(() if stated else new), *map(systems.from_result, others.values())])
    changing = replaced | others
    listed = files.read_index(out)["results"] if (out / "scores" / "index.json").exists() else []
    kept = {name: stored[name] for name in listed if name in stored.keys() - changing.keys()}
    latest = [*kept.values(), *stated, *sorted(unverified, key=lambda result: result.system)]
    breakdown.check_results(by, latest)
    files.exchange(changing | kept, latest, out, command)
    files.keep_shown(unverified, out)
    for result in replaced.values():
        log.info("The earlier import of %s is replaced.", result.system)
    return latest
