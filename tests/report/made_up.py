"""Results that need no model."""

from dataclasses import asdict, replace

import numpy as np

from f5bench.core import Sampling
from f5bench.metrics import wer
from f5bench.results import figures
from f5bench.results.records import Result

TEXT = "The quick brown fox jumps over the lazy dog again today."
JUDGES = {
    "wer": {"judge": "Systran/faster-whisper-large-v3, f5 protocol", "higher_is_better": False},
    "sim": {"judge": "wavlm_ecapa", "higher_is_better": True},
}
HEARD = [TEXT, TEXT.replace("fox", "box"), TEXT.replace("lazy ", ""), f"{TEXT} Yes."]
ERRORS = [asdict(wer.errors(TEXT, heard, "en", "f5")) | {"transcript": heard} for heard in HEARD]


def result(system="f5", sampling=None, slips=0.2, sim=0.6, cases=200, published=None, testset=(), **identity):
    """`slips` is the share of utterances that have one error."""
    sampling = sampling or (None if "kind" in identity else Sampling())
    random = np.random.default_rng(list(f"{system}{sampling}{slips}{sim}".encode()))
    voices = np.random.default_rng(0).normal(0, 0.05, cases)
    rows = [
        {"id": f"case-{at}", "speaker": f"s{at // 2}", "text": TEXT, "audio": f"out/audio/{at}.wav", "silent": False}
        | {"digest": random.bytes(16).hex(), "sim": sim + voices[at // 2] + random.normal(0, 0.01)}
        | ERRORS[random.integers(1, 4) * (random.random() < slips)]
        for at in range(cases)
    ]
    flow = {"kind": "flow", "arch": {"durations": False}, "vocoder": {"name": "vocos"}, "weights": "ema"}
    counts = {"expected": cases, "scored": cases, "silent": 0, "rtf": sampling and sampling.evaluations / 100}
    return Result(
        system,
        flow | identity,
        sampling,
        {"name": "librispeech_pc", "language": "en", "digest": "0", "complete": True, "synthetic": False}
        | dict(testset),
        JUDGES,
        rows,
        counts | figures.summarise(rows, JUDGES),
        {"hardware": [], "replaced_table": False, "published": published, "folder": "out"},
    )


def spoken_by(scored, speakers):
    """The same result with `speakers` speakers, who differ in SIM by up to 0.1."""
    rows = [
        row | {"speaker": f"s{at % speakers}", "sim": row["sim"] + 0.1 * (at % speakers) / speakers}
        for at, row in enumerate(scored.rows)
    ]
    return replace(scored, rows=rows)


def with_failures(scored, *reasons):
    """Its first clips have failed. A reason of None leaves out the key, as older results do."""
    lost = {"audio": None, "digest": None, "sim": 0.0} | asdict(wer.errors(TEXT, "", "en", "f5")) | {"transcript": ""}
    rows = [row | lost | ({"failure": why} if why else {}) for row, why in zip(scored.rows, reasons, strict=False)]
    summary = scored.summary | {"scored": len(scored.rows) - len(reasons)}
    return replace(scored, rows=rows + scored.rows[len(reasons) :], summary=summary)
