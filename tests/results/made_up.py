"""Results that need no model."""

from dataclasses import asdict, replace

import numpy as np

from f5bench.core import Sampling
from f5bench.core.types import SystemFacts
from f5bench.metrics import METRICS, wer
from f5bench.results import summaries
from f5bench.results.records import Environment, Judge, Result, Row, TestSetFacts

TEXT = "The quick brown fox jumps over the lazy dog again today."
JUDGES = {
    "wer": Judge(METRICS["wer"].spec, "Systran/faster-whisper-large-v3, f5 protocol", {}, "WER %", "f5"),
    "sim": Judge(METRICS["sim"].spec, "wavlm_ecapa", {}, "SIM"),
}
HEARD = [TEXT, TEXT.replace("fox", "box"), TEXT.replace("lazy ", ""), f"{TEXT} Yes."]
ERRORS = [asdict(wer.errors(TEXT, heard, "en", "f5")) | {"transcript": heard} for heard in HEARD]
TESTSET = TestSetFacts("librispeech_pc", "en", "0", complete=True, synthetic=False)
_FACTS = {
    "flow": SystemFacts(independent_seeds=True, vocoder="vocos", weights="ema"),
    "ground-truth": SystemFacts(reference=0, is_recording=True, published="ground-truth"),
    "python": SystemFacts(),
}


def result(system="f5", sampling=None, slips=0.2, sim=0.6, cases=200, testset=(), kind="flow", **facts):
    """`slips` is the share of utterances that have one error."""
    sampling = sampling or (Sampling() if kind == "flow" else None)
    random = np.random.default_rng(list(f"{system}{sampling}{slips}{sim}".encode()))
    voices = np.random.default_rng(0).normal(0, 0.05, cases)
    rows = [
        Row(
            *(f"case-{at}", f"s{at // 2}", TEXT, True, f"out/audio/{at}.wav", random.bytes(16).hex()),
            scores={"sim": sim + voices[at // 2] + random.normal(0, 0.01)}
            | ERRORS[random.integers(1, 4) * (random.random() < slips)],
        )
        for at in range(cases)
    ]
    return Result(
        system,
        {"kind": kind} | facts,
        sampling,
        replace(TESTSET, **dict(testset)),
        JUDGES,
        rows,
        summaries.summarise(rows, JUDGES, sampling and sampling.evaluations / 100),
        Environment([], "3", {}, "out", None, replaced_table=False),
        facts=replace(_FACTS[kind], **facts),
    )


def with_scores(row, **scores):
    return row._replace(scores=row.scores | scores)


def judged_by(scored, metric, **changes):
    return replace(scored, judges=scored.judges | {metric: replace(scored.judges[metric], **changes)})


def spoken_by(scored, speakers):
    """The same result with `speakers` speakers, who differ in SIM by up to 0.1."""
    rows = [
        with_scores(row, sim=row.scores["sim"] + 0.1 * (at % speakers) / speakers)._replace(speaker=f"s{at % speakers}")
        for at, row in enumerate(scored.rows)
    ]
    return replace(scored, rows=rows)


def with_failures(scored, *reasons):
    """Its first clips have failed."""
    lost = {"sim": 0.0, "transcript": ""} | asdict(wer.errors(TEXT, "", "en", "f5"))
    rows = [
        row._replace(audio=None, digest=None, failure=why, scores=lost)
        for row, why in zip(scored.rows, reasons, strict=False)
    ]
    summary = replace(scored.summary, scored=len(scored.rows) - len(reasons))
    return replace(scored, rows=rows + scored.rows[len(reasons) :], summary=summary)
