"""Each result has a file under `scores/results/`. `scores/index.json` lists those that were last asked for."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from f5bench.core import InputError, Json, Sampling, store
from f5bench.core.types import MetricSpec, SystemFacts
from f5bench.results.records import Environment, Interval, Judge, Result, Row, Summary, TestSetFacts

log = logging.getLogger(__name__)


def editable_clips(result: Result) -> list[str | None]:
    """The digests of its clips, if a user can edit them while the system's identity stays the same."""
    return [row.digest for row in result.rows] if result.facts.audio_can_change else []


def _subject(result: Result) -> Json:
    """What was measured, and by which judges."""
    sampling, testset = result.sampling and result.sampling.stored(), asdict(result.testset)
    system = {"system": result.system, "identity": result.identity}
    return system | {"sampling": sampling, "testset": testset, "judges": result.judge_keys}


def file_name(result: Result) -> str:
    """It covers the failed cases, so that a result with fewer clips never replaces a fuller one."""
    clips = editable_clips(result), [row.id for row in result.rows if row.failure]
    return f"results/{result.board_key}-{store.fingerprint([*_subject(result).values()], clips)}.json"


def write(result: Result, out: Path, name: str) -> None:
    metrics = {metric: asdict(judge) for metric, judge in result.judges.items()}
    for judge in metrics.values():
        judge["spec"]["limits"] = list(map(str, judge["spec"]["limits"]))  # JSON has no infinity
    record = _subject(result) | {"metrics": metrics, "rows": [row.columns() for row in result.rows]}
    record |= {"summary": asdict(result.summary), "environment": asdict(result.environment)}
    record |= {"fixed_voices": result.fixed_voices, "facts": asdict(result.facts)}
    record["first_audio_seconds"] = result.first_audio_seconds
    store.write_json(out / "scores" / name, record, indent=None)


def _read(out: Path, name: str) -> Result:
    record = store.read_json(out / "scores" / name)
    if "metrics" not in record:
        from f5bench.results import migrations  # it imports the systems and the metrics, which is slow

        return migrations.old_result(record, out)
    for judge in record["metrics"].values():
        judge["spec"] = MetricSpec(**judge["spec"] | {"limits": tuple(map(float, judge["spec"]["limits"]))})
    intervals = {name: Interval(*values) for name, values in record["summary"]["intervals"].items()}
    return Result(
        system=record["system"],
        identity=record["identity"],
        sampling=record["sampling"] and Sampling(**record["sampling"]),
        testset=TestSetFacts(**record["testset"]),
        judges={metric: Judge(**judge) for metric, judge in record["metrics"].items()},
        rows=list(map(Row.from_columns, record["rows"])),
        summary=Summary(**record["summary"] | {"intervals": intervals}),
        environment=Environment(**record["environment"]),
        fixed_voices=record["fixed_voices"],
        facts=SystemFacts(**record["facts"]),
        first_audio_seconds=record["first_audio_seconds"],
    )


def read_index(out: Path) -> Json:
    if not (out / "scores" / "index.json").is_file():
        raise InputError(f"{out} holds no scores; `f5bench score` or `f5bench eval` writes them")
    return store.read_json(out / "scores" / "index.json")


def write_index(names: list[str], out: Path, command: str | None) -> None:
    store.write_json(out / "scores" / "index.json", {"results": names, "command": command})


def save(results: Sequence[Result], out: Path, command: str | None) -> None:
    """Store `results` as the latest in the folder `out`, with the `command` that made them. Earlier results stay."""
    for result in results:
        write(result, out, file_name(result))
    write_index(list(map(file_name, results)), out, command)


def exchange(old: Mapping[str, Result], results: Sequence[Result], out: Path, command: str | None) -> None:
    """Like `save`, and delete `old`, which is by file name. A result that has not changed is not written again."""
    new = {file_name(result): result for result in results}
    for name, result in new.items():
        if old.get(name) != result:
            write(result, out, name)
    write_index(list(new), out, command)
    for name in old.keys() - new.keys():
        (out / "scores" / name).unlink()


def always_shown(out: Path) -> set[str]:
    """The leaderboards of imported and joined results. They stay in the reports, whatever is evaluated later."""
    return set(store.read_json(file)["boards"]) if (file := out / "scores" / "shown.json").exists() else set()


def keep_shown(results: Sequence[Result], out: Path) -> None:
    boards = always_shown(out) | {result.board_key for result in results}
    store.write_json(out / "scores" / "shown.json", {"boards": sorted(boards)})


def load(out: Path) -> list[Result]:
    """The results that were last asked for in the folder `out`."""
    return [_read(out, name) for name in read_index(out)["results"]]


def command(out: Path) -> str | None:
    """The command that made the latest results."""
    return read_index(out).get("command")


def earlier(like: Result, out: Path) -> Result | None:
    """The stored result that has the same system, setting, cases and judges as `like`."""
    with suppress(store.Damaged, FileNotFoundError):
        return _read(out, file_name(like))
    return None


def every(out: Path, boards: Collection[str] | None = None, skipped: Collection[str] = ()) -> dict[str, Result]:
    """By file name, the results from newest to oldest that have a `board_key` in `boards` and are not `skipped`."""
    found = {}
    for file in sorted(out.glob("scores/results/*.json"), key=lambda file: (-file.stat().st_mtime_ns, file)):
        name, board = f"results/{file.name}", file.stem.rpartition("-")[0]
        is_of_another_board = board and boards is not None and board not in boards
        if name not in skipped and not is_of_another_board:
            try:
                found[name] = _read(out, name)
            except store.Damaged:
                log.warning("%s is damaged, so it is left out. Delete it, or evaluate that system again", file)
    return {name: result for name, result in found.items() if boards is None or result.board_key in boards}


def others_like(latest: Sequence[Result], out: Path) -> dict[str, Result]:
    """The other stored results that have the cases and judges of any of `latest`."""
    return every(out, {result.board_key for result in latest}, set(map(file_name, latest)))
