"""`compare`."""

import math
from pathlib import Path

from f5bench.cli.output import print_json, print_table
from f5bench.core import InputError, Json
from f5bench.report import comparison, notes, tables

_VERDICTS = {"a": "A is better", "b": "B is better", None: "cannot tell"}


def _margins(text: str) -> dict[str, float]:
    try:
        margins = {name.strip().lower(): float(size) for name, size in (part.split("=") for part in text.split(","))}
    except ValueError as error:
        raise InputError(f"--margin is written as wer=1,sim=0.01, not {text!r}") from error
    if not all(0 <= size < math.inf for size in margins.values()):
        raise InputError(f"a margin is a number from 0 up, unlike {text!r}")
    return margins


def _show(found: Json, *, gate: bool) -> None:
    scores = [
        ["Metric", f"A: {found['a']}", f"B: {found['b']}", "B minus A", "", *["Most loss", "Margin", "Gate"] * gate]
    ]
    moved = [["Moved most", "Metric", "A", "B", "Text"]]
    for name, metric in found["metrics"].items():
        shown = f"{{:.{tables.digits(name)}f}}".format
        difference = tables.score({key.replace("difference", name): value for key, value in metric.items()}, name)
        held = [
            tables.plain(metric["most_loss"]),
            f"{metric['margin']:g}",
            "passed" if metric["passed"] else "failed",
        ] * gate
        scores.append(
            [name.upper(), shown(metric["a"]), shown(metric["b"]), difference, _VERDICTS[metric["better"]], *held]
        )
        moved += [
            [row["id"], name.upper(), shown(row["a"]), shown(row["b"]), row["text"][:60]] for row in metric["moved"]
        ]
    remarks = [
        f"The scores are paired on {found['utterances']} utterances of {found['testset']}, with 95% intervals.",
        notes.claim(found["resampled"], found["speakers"]),
    ]
    if not found["complete"]:
        remarks.append("This is not the whole of a published list.")
    remarks += [
        f"{side.upper()} lacks {count} of its clips, and each counts as a failure."
        for side, count in found["missing"].items()
        if count
    ]
    if gate:
        remarks.append("The most loss allows for rare failures that a sample can miss. It falls with more data.")
        verdict = "passed the gate" if found["passed"] else "failed the gate"
        remarks.append(f"B {verdict}{', which allows no failed clip' * bool(found['missing']['b'])}.")
    print_table(scores, remarks)
    changes = [[place, *(str(value)[:40] for value in sides.values())] for place, sides in found["provenance"].items()]
    for table in (moved, [["Differs in", "A", "B"], *changes]):
        if len(table) > 1:
            print_table(table, justify="left")


def compare_command(arguments: Json, words: list[str]) -> int:
    margins, gate = _margins(arguments["margin"]) if "margin" in arguments else {}, "gate" in arguments
    pairs = comparison.pairs(
        Path(arguments["a"]), Path(arguments["b"]), arguments.get("pick_a"), arguments.get("pick_b")
    )
    if gate and (lacking := [a.label for a, _ in pairs if a.missing]):
        raise InputError(f"A, {lacking[0]}, lacks clips, so it would let a worse system through the gate")
    compared = [comparison.compare(a, b, margins, fixed_voices="fixed_voices" in arguments) for a, b in pairs]
    if "json" in arguments:
        print_json(compared)
    else:
        for found in compared:
            _show(found, gate=gate)
    return int(gate and not all(found["passed"] for found in compared))
