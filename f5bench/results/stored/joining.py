"""Which of a folder's results appear on its leaderboards, and under which names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from f5bench.core import store
from f5bench.results.records import Result
from f5bench.results.stored import files

_SUFFIXES = re.compile(r"(\.safetensors|\.pt)?(@\d+| ema| live| fp32| fp16| bf16| int8| [0-9a-f]{6})*$")


def _plain_name(name: str) -> str:
    """A system's name without what a command or a leaderboard added to tell it from others."""
    return _SUFFIXES.sub("", Path(name).name)


def _supersedes(newer: Result, older: Result) -> bool:
    """Is `older` the same result as `newer`, or a part of it from when some clips were missing?"""
    if (newer.board_key, newer.identity, newer.sampling) != (older.board_key, older.identity, older.sampling):
        return False
    if _plain_name(newer.system) != _plain_name(older.system):
        return False
    clips = zip(files.editable_clips(newer), files.editable_clips(older), strict=False)
    return all(old in (None, new) for new, old in clips)


def short_names(paths: Sequence[PurePath]) -> list[str]:
    """The last parts of each path: as few as tell the paths apart."""
    for count in range(1, max((len(path.parts) for path in paths), default=1) + 1):
        if len(set(names := [Path(*path.parts[-count:]).as_posix() for path in paths])) == len(set(paths)):
            break
    return names


def system_digest(result: Result) -> str:
    """It is equal for the results of one system on one test set, whatever their names and settings."""
    return store.fingerprint(result.identity, files.editable_clips(result))


def _distinct_names(results: Sequence[Result]) -> list[str]:
    """For results that share a name: that name, with the first suffix that tells their systems apart."""
    name, facts = results[0].system, [result.facts for result in results]
    digests = [system_digest(result)[:6] for result in results]
    if len(set(digests)) == 1:
        return [name] * len(results)
    for separator, values in (
        ("@", [one.update for one in facts]),
        (" ", [one.precision for one in facts]),
        (" ", [one.weights for one in facts]),
    ):
        if None not in values and len(set(values)) == len(set(digests)):
            return [f"{name}{separator}{value}" for value in values]
    return [f"{name} {digest}" for digest in digests]


def join(latest: Sequence[Result], others: Collection[Result]) -> list[Result]:
    """`latest`, then those of `others` that no earlier one supersedes. Different systems get different names."""
    kept = list(latest)
    for result in others:
        if not any(_supersedes(newer, result) for newer in kept):
            first = next((one for one in kept if one.board_key == result.board_key), result)
            kept.append(replace(result, testset=first.testset, fixed_voices=first.fixed_voices))
    same_name = defaultdict(list)
    for at, result in enumerate(kept):
        same_name[result.board_key, result.system].append(at)
    for places in same_name.values():
        for at, name in zip(places, _distinct_names([kept[at] for at in places]), strict=True):
            kept[at] = replace(kept[at], system=name)
    return kept


def on_the_board(latest: Sequence[Result], out: Path) -> list[Result]:
    """Every result in `out` that has the cases and judges of any of `latest`, or that is always shown."""
    boards = {result.board_key for result in latest} | files.always_shown(out)
    return join(latest, files.every(out, boards, set(map(files.file_name, latest))).values())


def load_all(out: Path) -> list[Result]:
    """Every result in `out`, with the name that its leaderboard gives it."""
    return join(files.load(out), files.every(out, skipped=files.read_index(out)["results"]).values())


def remove(unwanted: Sequence[Result], out: Path) -> None:
    """Delete the files of `unwanted`, and of the results that they supersede. Clips and observations stay."""
    found = files.every(out)
    gone = [name for name, result in found.items() if any(_supersedes(one, result) for one in unwanted)]
    before = files.read_index(out)["results"]
    latest = [name for name in before if name not in gone]
    emptied = {found[name].board_key for name in before} - {found[name].board_key for name in latest}
    for board in emptied:  # its newest remaining result becomes the latest
        latest += [name for name, result in found.items() if name not in gone and result.board_key == board][:1]
    files.write_index(latest or [name for name in found if name not in gone][:1], out, None)
    for name in gone:
        (out / "scores" / name).unlink()
