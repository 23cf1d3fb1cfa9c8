"""Stored results, and the flat table of them that `--json` and Python give."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

from f5bench import store
from f5bench.core import InputError, Json, Result, Sampling

SAMPLING_KEYS = tuple(field.name for field in fields(Sampling))


def _record(result: Result) -> Json:
    return vars(result) | {"sampling": asdict(result.sampling) if result.sampling else None}


def _name(result: Result) -> str:
    record = _record(result)
    key = store.fingerprint([record[part] for part in ("system", "identity", "sampling", "testset", "judges")])
    return f"results/{key}.json"


def _read(file: Path) -> Result:
    record = store.read_json(file)
    record["sampling"] = record["sampling"] and Sampling(**record["sampling"])
    return Result(**record)


def save(results: Sequence[Result], out: Path, command: str | None) -> None:
    """Each result has a file of its own, which stays. `index.json` lists those of the latest scoring."""
    for result in results:
        store.write_json(out / "scores" / _name(result), _record(result), indent=None)
    store.write_json(out / "scores" / "index.json", {"results": list(map(_name, results)), "command": command})


def earlier(like: Result, out: Path) -> Result | None:
    """The stored result of the same system, setting, cases and judges."""
    with suppress(store.Damaged):
        return _read(file) if (file := out / "scores" / _name(like)).is_file() else None
    return None


def load(out: Path) -> list[Result]:
    index = out / "scores" / "index.json"
    if not index.is_file():
        raise InputError(f"{out} holds no scores; `f5bench score` or `f5bench eval` writes them")
    return [_read(index.parent / name) for name in store.read_json(index)["results"]]


def command(out: Path) -> str | None:
    """The command that makes the latest scoring again."""
    return store.read_json(out / "scores" / "index.json").get("command")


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
