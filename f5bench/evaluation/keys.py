"""Every key under which work is stored. A key covers everything that can change what it stores."""

from f5bench.core import Case, Json, Sampling, TestSet, store
from f5bench.metrics.base import BaseMetric
from f5bench.model.text import composed
from f5bench.systems.base import BaseSystem

_INSPECTION_REVISION = 2  # raise it when a change can alter what is recorded about an existing audio file


def run_description(system: BaseSystem, sampling: Sampling | None) -> Json:
    """Its fingerprint names the folder of a run's clips."""
    return {"identity": system.clip_identity, "sampling": sampling.stored() if sampling else None}


def case_parts(case: Case, testset: TestSet, *, recording: bool) -> list[str | None]:
    prompt = testset.prompts[case.prompt] if case.prompt_audio else None
    return [
        *(case.id, composed(case.text), case.prompt_text and composed(case.prompt_text), prompt),
        store.digest(case.recording) if recording and case.recording else None,
    ]


def clip(system: BaseSystem, case: Case, testset: TestSet) -> str:
    """The key of a clip within its run."""
    return store.fingerprint(
        *case_parts(case, testset, recording=system.reads_recording),
        *[case.speaker] * system.reads_speaker,
        *[_INSPECTION_REVISION] * (not system.makes_audio),
    )


def observations(metric: BaseMetric) -> str:
    """The name of the file that holds a judge's observations. Within it, a key is the digest of an audio file."""
    return f"{store.slug(metric.name)}-{store.fingerprint(metric.identity)}.jsonl"
