"""What a reader must know before quoting a figure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from f5bench.core import languages
from f5bench.results.leaderboard import Board, Entry
from f5bench.results.records import Result

JUDGE_RATE_HZ = 16000
_MOST_REASONS = 3
_LEADING_PATH = re.compile(r"^(.*[/\\].*?|\S+)\.\w+(?=:? )")


def claim(resampled: str, speakers: int) -> str:
    """What the intervals and tests are about."""
    if resampled == "speakers":
        text = f"Intervals and tests are about new speakers like these {speakers}, saying new sentences."
        advice = "So few speakers give wide intervals. If only these voices matter to you, give --fixed-voices."
        return f"{text} {advice}" if speakers < 10 else text
    voices = "this one voice" if speakers == 1 else f"these {speakers} voices"
    return f"Intervals and tests are only about {voices}, saying new sentences. They say nothing about other speakers."


def _failures(entry: Entry) -> str:
    """How many clips failed, and the most common reasons. Paths are left out, because leaderboards get published."""
    reasons = defaultdict(list)  # those that differ only in the case's id or in numbers are counted together
    for row in (row for result in entry.results for row in result.rows):
        if row.failure:
            reason = _LEADING_PATH.sub("the file", row.failure).rstrip(".")
            reasons[re.sub(rf"\b{re.escape(row.id)}\b|[\d.]+", "", reason)].append(reason)
    shown = [f"{alike[0]} ({len(alike)})" for alike in sorted(reasons.values(), key=len, reverse=True)]
    if len(shown) > _MOST_REASONS:
        shown[_MOST_REASONS:] = ["others are in utterances.csv"]
    return f"{entry.label} lacks {entry.missing} of {entry.summary.expected} clips: {'; '.join(shown)}."


def _narrowband(entry: Entry) -> str:
    """How many of its clips are below the judges' rate. Empty if none is."""
    rates = [row.rate for result in entry.results for row in result.rows if row.rate]
    low = [rate for rate in rates if rate < JUDGE_RATE_HZ]
    return f"{len(low)} of {len(rates)} clips of {entry.label} (as low as {min(low) / 1000:g} kHz)" if low else ""


def _about_the_data(board: Board) -> Iterator[str]:
    testset, judges = board.first.testset, board.first.judges
    language = f"The language is {languages.name(testset.language)}"
    if "wer" in judges:
        rate = "character error rate (CER)" if judges["wer"].title.startswith("CER") else "word error rate (WER)"
        language += f", and intelligibility is the {rate}"
    yield f"{language}."
    if not testset.complete:
        yield f"This is not the whole of a published list, so do not compare the figures for {board.name} with papers."
    if lacking := " ".join(_failures(entry) for entry in board.entries if entry.missing):
        failed = {  # an imported row may lack only some of its scores
            name: row.scores[name]
            for result in board.results
            for row in result.rows
            if row.audio is None
            for name in judges
            if name in row.scores.get("lacks", name)
        }
        scores = [
            f"a {name.upper()} of {failed[name]:{'.0%' if judge.spec.is_error_rate else 'g'}}"
            for name, judge in judges.items()
            if name in failed
        ]
        yield f"{lacking} Each counts as a failure, with {' and '.join(scores) or 'no score'}."
    if judges and (narrow := "; ".join(filter(None, map(_narrowband, board.entries)))):
        yield (
            f"These clips are below the judges' sample rate of {JUDGE_RATE_HZ // 1000} kHz: {narrow}. They lack the "
            "higher frequencies, which lowers SIM and can make other scores worse."
        )
    if testset.synthetic:
        yield f"All speech in {board.name} is synthetic, the prompts and the ground truth included."


def about_the_systems(results: Sequence[Result]) -> Iterator[str]:
    if names := dict.fromkeys(result.system for result in results if result.facts.predicts_durations):
        yield (
            f"{' and '.join(names)} {'uses' if len(names) == 1 else 'use'} a duration predictor, and the text is "
            "aligned to the predicted durations. No published F5-TTS or E2-TTS model does this, so these results say "
            "nothing about the published models."
        )
    noted: dict[str | None, dict[str, None]] = defaultdict(dict)
    for result in (result for result in results if result.facts.note):
        noted[result.facts.note][result.system] = None
    yield from (f"{', '.join(names)}: {note}" for note, names in noted.items())
    if any(result.environment.replaced_table for result in results):
        yield "The table of published files was replaced, so a model's name may not mean the published weights."


def _about_the_models(board: Board) -> Iterator[str]:
    yield from about_the_systems(board.results)
    yield from (judge.note for judge in board.first.judges.values() if judge.note)
    if cut := sum(row.scores.get("truncated", False) for result in board.results for row in result.rows):
        yield f"The seedtts protocol hears only the first 30 s, and {cut} of the clips are longer."


def _about_the_method(board: Board) -> Iterator[str]:
    entries, results = board.entries, board.results
    if board.first.judges:
        about = claim(board.resampled, board.speakers)
        yield f"Scores are means over utterances, with 95% intervals. {about}"
    if any(len(entry.results) > 1 for entry in entries):
        yield "A row's seeds are averaged, so more seeds do not count as more utterances."
    if any(entry.sim_other is not None for entry in entries):
        yield "Other speakers is the SIM of each clip with the other speakers' references: what a wrong voice scores."
    if any(entry.ranks for entry in entries):
        yield (
            "A rank is one more than the number of rows that are better by a paired test (5%, with Holm's correction "
            "over all pairs). Rows that the data cannot tell apart may share a rank."
        )
    if any(entry.summary.rtf for entry in entries):
        yield "Throughput RTF is the time to synthesise the batches, vocoder included, divided by the audio's length."
    if any(entry.latency_rtf for entry in entries):
        yield "Latency RTF is measured on one utterance at a time, with a warm model."
    if vocoders := dict.fromkeys(result.facts.vocoder for result in results if result.facts.vocoder):
        yield f"Vocoder: {', '.join(vocoders)}."
    if machines := "; ".join(sorted({machine for result in results for machine in result.environment.hardware})):
        precisions = ", ".join(sorted({result.facts.precision for result in results if result.facts.precision}))
        yield f"Synthesis ran in {precisions} on {machines}." if precisions else f"Synthesis ran on {machines}."


def caveats(board: Board) -> list[str]:
    """The sentences that every format prints with the leaderboard."""
    return [*_about_the_data(board), *_about_the_models(board), *_about_the_method(board)]
