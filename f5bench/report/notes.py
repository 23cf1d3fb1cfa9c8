"""What a reader must know before quoting a figure."""

import re
from collections import defaultdict

from f5bench.core import languages
from f5bench.results.leaderboard import Board, Entry

JUDGE_RATE_HZ = 16000
_MOST_REASONS = 3
_LEADING_PATH = re.compile(r"^(.*[/\\].*?|\S+)\.\w+(?=:? )")


def claim(resampled: str, speakers: int) -> str:
    """What the intervals and tests are about."""
    if resampled == "speakers":
        return f"Intervals and tests are about new speakers like these {speakers}, saying new sentences." + (
            " So few speakers give wide intervals. If only these voices matter to you, give --fixed-voices."
            * (speakers < 10)
        )
    voices = "this one voice" if speakers == 1 else f"these {speakers} voices"
    return f"Intervals and tests are only about {voices}, saying new sentences. They say nothing about other speakers."


def _failures(entry: Entry) -> str:
    """How many of its clips failed, and the most common reasons where the result records them.

    A leaderboard is published, so a reason loses its file's path. Reasons that differ only in the case's id or in
    numbers are counted together, and the first stands for them.
    """
    reasons = defaultdict(list)
    for row in (row for result in entry.results for row in result.rows if row.get("failure")):
        reason = _LEADING_PATH.sub("the file", row["failure"]).rstrip(".")
        reasons[re.sub(rf"\b{re.escape(row['id'])}\b|[\d.]+", "", reason)].append(reason)
    commonest = sorted(reasons.values(), key=len, reverse=True)[:_MOST_REASONS]
    shown = [f"{alike[0]} ({len(alike)})" for alike in commonest]
    shown += ["others are in utterances.csv"] * (len(reasons) > _MOST_REASONS)
    why = f": {'; '.join(shown)}" if shown else ""
    return f"{entry.label} lacks {entry.missing} of {entry.row['expected']} clips{why}."


def _narrowband(entry: Entry) -> str:
    """How many of its clips are below the judges' rate. Empty if none is."""
    rates = [row["rate"] for result in entry.results for row in result.rows if row.get("rate")]
    low = [rate for rate in rates if rate < JUDGE_RATE_HZ]
    return f"{len(low)} of {len(rates)} clips of {entry.label} (as low as {min(low) / 1000:g} kHz)" if low else ""


def caveats(board: Board) -> list[str]:
    first, rows, results = board.first, [entry.row for entry in board.entries], board.results
    machines = sorted({machine for result in results for machine in result.environment["hardware"]})
    precisions = sorted({row["precision"] for row in rows if row["precision"]})
    timed = dict.fromkeys(
        r.system for r in results if r.identity.get("kind") == "flow" and r.identity["arch"]["durations"]
    )
    vocoders = dict.fromkeys(
        r.identity["vocoder"]["name"] for r in results if r.identity.get("kind") in ("flow", "resynthesis")
    )
    cut = sum(row.get("truncated", False) for result in results for row in result.rows)
    lacking = [_failures(entry) for entry in board.entries if entry.missing]
    narrow = [found for entry in board.entries if (found := _narrowband(entry))]
    errors = "character error rate (CER)" if board.title("wer").startswith("CER") else "word error rate (WER)"
    applicable = {
        f"The language is {languages.name(first.testset['language'])}"
        + (f", and intelligibility is the {errors}." if "wer" in first.judges else "."): True,
        f"This is not the whole of a published list, so do not compare the figures for {board.name} with a paper's.": (
            not first.testset["complete"]
        ),
        f"{' '.join(lacking)} Each is a failure, and counts as all words deleted, a SIM of 0 and a MOS of 1.": lacking,
        f"These clips are below the judges' sample rate of {JUDGE_RATE_HZ // 1000} kHz: {'; '.join(narrow)}. They lack "
        "the higher frequencies, which lowers SIM and can make other scores worse.": narrow and first.judges,
        f"All speech in {board.name} is synthetic, the prompts and the ground truth included.": (
            first.testset["synthetic"]
        ),
        f"{' and '.join(timed)} {'uses' if len(timed) == 1 else 'use'} a duration predictor, and the text is aligned "
        "to the predicted durations. No published F5-TTS or E2-TTS model does this, so these results say nothing "
        "about the published models.": timed,
        "ecapa_nano is a small bundled judge. Its SIM is not comparable with the SIM in papers.": (
            first.judges.get("sim", {}).get("judge") == "ecapa_nano"
        ),
        "The table of published files was replaced, so a model's name may not mean the published weights.": (
            first.environment["replaced_table"]
        ),
        f"The seedtts protocol hears only the first 30 s, and {cut} of the clips are longer.": cut,
        "Scores are means over utterances, with 95% intervals. "
        + claim(rows[0]["resampled"], len(set(board.speakers))): first.judges,
        "A row's seeds are averaged, so more seeds do not count as more utterances.": any(
            (row["seeds"] or 0) > 1 for row in rows
        ),
        "A rank is one more than the number of rows that are better by a paired test (5%, with Holm's correction over "
        "all pairs). Rows that the data cannot tell apart may share a rank.": any(
            f"{metric}_rank" in row for row in rows for metric in board.metrics
        ),
        "Throughput RTF is the time to synthesise the batches, vocoder included, divided by the audio's length.": any(
            row["rtf"] for row in rows
        ),
        "Latency RTF is measured on one utterance at a time, with a warm model.": any(
            row.get("latency_rtf") for row in rows
        ),
        f"Vocoder: {', '.join(vocoders)}.": vocoders,
        f"Synthesis ran {'in ' + ', '.join(precisions) + ' ' if precisions else ''}on {'; '.join(machines)}.": machines,
    }
    return [note for note, applies in applicable.items() if applies]
