"""The cells and notes of a leaderboard, as plain text that the terminal and markdown both show."""

from collections.abc import Sequence

from f5bench.core import Json, Result, Sampling
from f5bench.report.results import SAMPLING_KEYS

_REFERENCES = ("ground-truth", "resynthesis")
_ALWAYS_SHOWN = ("nfe", "sway")


def _score(row: Json, name: str) -> str:
    digits = 2 if name == "wer" else 3
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return f"{row[name]:.{digits}f}" + ("" if low is None else f" ({low:.{digits}f} to {high:.{digits}f})")


def plain(value: object) -> str:
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _setting(row: Json, name: str) -> str:
    if name == "nfe" and row["nfe"] != row["evaluations"]:
        return f"{row['nfe']} ({row['evaluations']} evaluations)"
    return f"{row[name]:g}" if isinstance(row[name], float) else plain(row[name])


def cells(rows: Sequence[Json], results: Sequence[Result]) -> list[list[str]]:
    """A header, the reference rows, then the systems from best to worst by the first metric."""
    judges, default = results[0].judges, Sampling()
    settings = [
        name
        for name in SAMPLING_KEYS
        if any(row[name] is not None and (name in _ALWAYS_SHOWN or row[name] != getattr(default, name)) for row in rows)
    ]
    speeds = {"rtf": "Throughput RTF", "latency_rtf": "Latency RTF"}
    speeds = {name: title for name, title in speeds.items() if any(row.get(name) for row in rows)}
    error_rate = "CER %" if results[0].testset["language"] == "zh" else "WER %"
    header = ["System", *(name.upper() if name in ("nfe", "cfg") else name.capitalize() for name in settings)]
    header += [f"{error_rate if name == 'wer' else name.upper()} ({judge['judge']})" for name, judge in judges.items()]

    def place(pair: tuple[Json, Result]) -> list[float]:
        if (kind := pair[1].identity.get("kind")) in _REFERENCES:
            return [_REFERENCES.index(kind)]
        return [len(_REFERENCES), *(pair[0][name] * (-1 if j["higher_is_better"] else 1) for name, j in judges.items())]

    body = [
        [
            row["system"],
            *(_setting(row, name) for name in settings),
            *(_score(row, name) for name in judges),
            *(plain(row.get(name)) for name in speeds),
            f"{row['scored']}/{row['expected']}" + (f", {row['silent']} silent" if row["silent"] else ""),
        ]
        for row, _ in sorted(zip(rows, results, strict=True), key=place)
    ]
    return [[*header, *speeds.values(), "Scored"], *body]


def notes(rows: Sequence[Json], results: Sequence[Result]) -> list[str]:
    """What a reader must know before quoting a figure."""
    first = results[0]
    machines = sorted({machine for result in results for machine in result.environment["hardware"]})
    precisions = sorted({row["precision"] for row in rows if row["precision"]})
    timed = dict.fromkeys(
        r.system for r in results if r.identity.get("kind") == "flow" and r.identity["arch"]["durations"]
    )
    vocoders = dict.fromkeys(
        r.identity["vocoder"]["name"] for r in results if r.identity.get("kind") in ("flow", "resynthesis")
    )
    applicable = {
        "This is not the whole of a published list, so its figures cannot be set beside a paper's.": (
            not first.testset["complete"]
        ),
        f"All speech in {first.testset['name']} is synthetic, the prompts and the ground truth included.": (
            first.testset["synthetic"]
        ),
        f"In {', '.join(timed)}, text is laid on predicted durations, which no published F5-TTS or E2-TTS model does. "
        "Such a sweep shows nothing about the published models.": timed,
        "ecapa_nano is a small bundled judge. Its SIM is not comparable with the SIM in papers.": (
            first.judges.get("sim", {}).get("judge") == "ecapa_nano"
        ),
        "The table of published files was replaced, so a model's name may not mean the published weights.": (
            first.environment["replaced_table"]
        ),
        f"Scores are means over utterances, with 95% bootstrap intervals over {first.summary['resampled']}. "
        "The order of rows whose intervals overlap may be chance.": first.judges,
        "Throughput RTF is the time of the batches over the seconds that they made, vocoder included.": any(
            row["rtf"] for row in rows
        ),
        "Latency RTF is that of one utterance at a time on a warm model.": any(row.get("latency_rtf") for row in rows),
        f"Vocoder: {', '.join(vocoders)}.": vocoders,
        f"Synthesis ran in {', '.join(precisions)} on {'; '.join(machines)}.": machines,
    }
    return [note for note, applies in applicable.items() if applies]
