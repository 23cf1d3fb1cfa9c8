"""What a reader must know before quoting a figure."""

from f5bench.report.standings import Board


def caveats(board: Board) -> list[str]:
    first, rows = board.first, [entry.row for entry in board.entries]
    results = [result for entry in board.entries for result in entry.results]
    machines = sorted({machine for result in results for machine in result.environment["hardware"]})
    precisions = sorted({row["precision"] for row in rows if row["precision"]})
    timed = dict.fromkeys(
        r.system for r in results if r.identity.get("kind") == "flow" and r.identity["arch"]["durations"]
    )
    vocoders = dict.fromkeys(
        r.identity["vocoder"]["name"] for r in results if r.identity.get("kind") in ("flow", "resynthesis")
    )
    cut = sum(row.get("truncated", False) for result in results for row in result.rows)
    lacking = [f"{e.label} lacks {n} of {e.row['expected']} clips" for e in board.entries if (n := e.missing)]
    unit = first.summary["resampled"]
    applicable = {
        f"This is not the whole of a published list, so its figures for {board.name} cannot be set beside a paper's.": (
            not first.testset["complete"]
        ),
        f"{', and '.join(lacking)}. A missing clip counts as all words deleted, a SIM of 0 and a MOS of 1.": lacking,
        f"All speech in {board.name} is synthetic, the prompts and the ground truth included.": (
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
        f"The seedtts protocol hears only the first 30 s, and {cut} of the clips are longer.": cut,
        f"Scores are means over utterances, with 95% bootstrap intervals over {unit}"
        + (", since there are too few speakers to resample." if unit == "utterances" else "."): first.judges,
        "A row's seeds are averaged, and count as the same utterances.": any((row["seeds"] or 0) > 1 for row in rows),
        "A rank is one more than the number of rows that a paired test shows to be better, at 5% over all pairs "
        "(Holm). Rows that the data cannot tell apart may share it.": any(
            f"{metric}_rank" in row for row in rows for metric in board.metrics
        ),
        "Throughput RTF is the time of the batches over the seconds that they made, vocoder included.": any(
            row["rtf"] for row in rows
        ),
        "Latency RTF is that of one utterance at a time on a warm model.": any(row.get("latency_rtf") for row in rows),
        f"Vocoder: {', '.join(vocoders)}.": vocoders,
        f"Synthesis ran in {', '.join(precisions)} on {'; '.join(machines)}.": machines,
    }
    return [note for note, applies in applicable.items() if applies]
