"""Stored results, and the flat table of them that `--json` and Python give."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path

from f5bench import systems
from f5bench.core import InputError, Json, Sampling, store
from f5bench.core.types import SystemFacts
from f5bench.results import figures
from f5bench.results.records import Result

SAMPLING_KEYS = tuple(field.name for field in fields(Sampling))
SETTING_COLUMNS = {"system", "testset", *SAMPLING_KEYS}
_OTHER_COLUMNS = {
    *("evaluations", "precision", "weights", "update", "complete", "expected", "scored", "silent", "resampled", "rtf"),
    *("latency_rtf", "seeds", "label", "id", "speaker", "text", "published", "audio", "digest", "seconds", "rate"),
    *("failure", "failed", "words", "transcript", "truncated", "wer_pooled", "wer_numbers", *figures.EDITS),
}


def check_metric_name(name: str) -> None:
    if name in SETTING_COLUMNS | _OTHER_COLUMNS or name.endswith(("_low", "_high", "_rank", "_judge")):
        raise InputError(f"a metric cannot be named {name!r}, because the results use that name for another column")


def _record(result: Result) -> Json:
    return vars(result) | {"sampling": result.sampling and result.sampling.stored(), "facts": asdict(result.facts)}


def _board_key(result: Result) -> str:
    return store.fingerprint(result.testset["digest"], result.judges)


def _name(result: Result) -> str:
    """Audio that is edited in its folder keeps its identity, so its digests are part of the name."""
    record = _record(result)
    parts = [record[part] for part in ("system", "identity", "sampling", "testset", "judges")]
    return f"results/{_board_key(result)}-{store.fingerprint(parts, _audio(result))}.json"


def _audio(result: Result) -> list[str | None]:
    return [row.get("digest") for row in result.rows] if result.facts.audio_can_change else []


def _read(file: Path) -> Result:
    """Release 0.3 stored an engine's own identity as it was, and intervals by another method."""
    record = store.read_json(file)
    record["sampling"] = record["sampling"] and Sampling(**record["sampling"])
    if "fixed_voices" not in record:
        record["identity"], facts = systems.describe_old(record["identity"], record["environment"].get("published"))
        record["facts"] = asdict(facts)
        record["summary"] |= figures.summarise(record["rows"], record["judges"])
    record["facts"] = SystemFacts(**record["facts"])
    return Result(**record)


def write(result: Result, out: Path, name: str) -> None:
    store.write_json(out / "scores" / name, _record(result), indent=None)


def save(results: Sequence[Result], out: Path, command: str | None) -> None:
    """Each result has a file of its own, which stays. `index.json` lists those that were last asked for."""
    for result in results:
        write(result, out, _name(result))
    store.write_json(out / "scores" / "index.json", {"results": list(map(_name, results)), "command": command})


def earlier(like: Result, out: Path) -> Result | None:
    """The stored result of the same system, setting, cases and judges."""
    with suppress(store.Damaged):
        return _read(file) if (file := out / "scores" / _name(like)).is_file() else None
    return None


def _index(out: Path) -> Json:
    if not (index := out / "scores" / "index.json").is_file():
        raise InputError(f"{out} holds no scores; `f5bench score` or `f5bench eval` writes them")
    return store.read_json(index)


def load(out: Path) -> list[Result]:
    """The results that were last asked for."""
    return [_read(out / "scores" / name) for name in _index(out)["results"]]


def command(out: Path) -> str | None:
    """The command that makes the latest scoring again."""
    return _index(out).get("command")


def every(out: Path, boards: Collection[str] | None = None, skipped: Collection[str] = ()) -> dict[str, Result]:
    """By file name, the stored results from the newest to the oldest. `boards` limits them to some leaderboards."""
    found = {}
    for file in sorted(out.glob("scores/results/*.json"), key=lambda file: (-file.stat().st_mtime_ns, file)):
        board, _, rest = file.stem.partition("-")  # the files of release 0.3 do not name their leaderboard
        if (name := f"results/{file.name}") not in skipped and (boards is None or not rest or board in boards):
            found[name] = _read(file)
    return {name: result for name, result in found.items() if boards is None or _board_key(result) in boards}


def others_like(latest: Sequence[Result], out: Path) -> dict[str, Result]:
    """The other stored results that have the cases and judges of any of `latest`."""
    return every(out, set(map(_board_key, latest)), set(map(_name, latest)))


def _repeats(newer: Result, older: Result) -> bool:
    """Is `older` the same result again, or a part of it from when clips were still missing?"""
    same = all(getattr(newer, part) == getattr(older, part) for part in ("identity", "sampling", "judges"))
    names = Path(newer.system).stem, Path(older.system).stem  # a name grows longer to tell two systems apart
    same &= names[0] == names[1] or newer.system.startswith((f"{older.system} ", f"{older.system}@"))
    clips = zip(_audio(newer), _audio(older), strict=False)
    return same and _board_key(newer) == _board_key(older) and all(old in (None, new) for new, old in clips)


def joined(latest: Sequence[Result], others: Collection[Result]) -> list[Result]:
    """`latest`, then those of `others` that add something. Systems that share a name are told apart."""
    kept, first = list(latest), {_board_key(result): result for result in reversed(latest)}
    for result in others:
        if not any(_repeats(newer, result) for newer in kept):
            like = first.setdefault(_board_key(result), result)
            kept.append(replace(result, testset=like.testset, fixed_voices=like.fixed_voices))
    namesakes = defaultdict(list)
    for result in kept:
        namesakes[_board_key(result), result.system].append(result)
    labels = {
        id(result): label for group in namesakes.values() for result, label in zip(group, _labels(group), strict=True)
    }
    return [replace(result, system=labels[id(result)]) for result in kept]


def _labels(group: Sequence[Result]) -> list[str]:
    """The shared name, followed by the first thing that tells the systems apart. A digest always does."""
    digests = [store.fingerprint(result.identity, _audio(result))[:6] for result in group]
    for form, key in [("{}", "kind"), ("{}@{}", "update"), ("{} {}", "precision"), ("{} {}", "weights")]:
        values = [result.identity.get(key) for result in group]
        labels = [form.format(result.system, value) for result, value in zip(group, values, strict=True)]
        if None not in values and len(set(labels)) == len(set(digests)):
            return labels
    return [f"{result.system} {digest}" for result, digest in zip(group, digests, strict=True)]


def on_the_board(latest: Sequence[Result], out: Path) -> list[Result]:
    """Every result in `out` that has the cases and judges of any of `latest`."""
    return joined(latest, others_like(latest, out).values())


def load_all(out: Path) -> list[Result]:
    """Every result in `out`, with the names that its leaderboard gives them."""
    return joined(load(out), every(out, None, _index(out)["results"]).values())


def remove(unwanted: Sequence[Result], out: Path) -> None:
    """Delete the files of results, and of the earlier ones that they hide. Their clips and observations stay."""
    index, found = _index(out), every(out)
    gone = [name for name, result in found.items() if any(_repeats(one, result) for one in unwanted)]
    boards = set(map(_board_key, unwanted))
    latest = [name for name in index["results"] if name not in gone]
    for board in boards - {_board_key(found[name]) for name in latest}:  # the newest that is left stands for it
        latest += [name for name, result in found.items() if name not in gone and _board_key(result) == board][:1]
    store.write_json(out / "scores" / "index.json", {"results": latest, "command": None})
    for name in gone:
        (out / "scores" / name).unlink()


def setting(result: Result) -> Json:
    sampling = asdict(result.sampling) if result.sampling else dict.fromkeys(SAMPLING_KEYS)
    return {"system": result.system, "testset": result.testset["name"], **sampling}


def table(results: Sequence[Result], times: Sequence[Json] = ()) -> list[Json]:
    """One row for each result. `times` are rows of `f5bench rtf`, which add `latency_rtf`."""

    def key(row: Json) -> tuple[object, ...]:
        return tuple(row[name] for name in ("system", *SAMPLING_KEYS))

    latencies = {key(row): row["rtf"] for row in times}
    rows = []
    for result in results:
        row = setting(result) | {"evaluations": result.sampling.evaluations if result.sampling else None}
        row |= {name: result.identity.get(name) for name in ("precision", "weights", "update")}
        row |= {"complete": result.testset["complete"], "wer": None, "sim": None, **result.summary}
        row |= {f"{name}_judge": judge["judge"] for name, judge in result.judges.items()}
        rows.append(row | ({"latency_rtf": latencies.get(key(row))} if times else {}))
    return rows


def utterance_table(results: Sequence[Result]) -> list[Json]:
    return [setting(result) | row for result in results for row in result.rows]
