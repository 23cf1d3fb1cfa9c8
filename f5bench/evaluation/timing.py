"""Latency: how long one utterance takes, alone, on a warm model."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import pairwise

import numpy as np

from f5bench import testsets
from f5bench.core import Audio, Sampling, audio, devices, download, store
from f5bench.core.settings.evaluation import Evaluation, Timing
from f5bench.inference.speaker import Speaker
from f5bench.inference.voices import Voice
from f5bench.model.prompting import CHARACTERS_PER_SECOND
from f5bench.results.records import Latency
from f5bench.systems.flow import FlowSystem

STAGES = ("text", "solve", "vocoder")
_RUNS_FOR_PERCENTILE = {50: 1, 90: 10, 99: 100}  # with fewer runs, it would only repeat the slowest one
_AS_IN_A_RUN_OF = 100  # utterances, which decides whether the model is compiled


def material(timing: Timing) -> tuple[Audio, str, str]:
    """A prompt, its text and a target text of the asked lengths. Speed does not depend on what they say."""
    case = testsets.mini(None).cases[0]
    voice = audio.read(case.prompt)

    def stretched(text: str | None, seconds: float) -> str:
        return (f"{text} " * 100)[: int(seconds * CHARACTERS_PER_SECOND)]

    clip = Audio(np.resize(voice.samples, int(timing.prompt_seconds * voice.rate)), voice.rate)
    return clip, stretched(case.prompt_text, timing.prompt_seconds), stretched(case.text, timing.seconds)


def generated_frames(system: FlowSystem, timing: Timing) -> int:
    return round(timing.seconds * system.info.arch.mel.frames_per_second)


def trial(system: FlowSystem, timing: Timing) -> Callable[[Sampling], list[float]]:
    """A function that speaks once, and returns the seconds of each of `STAGES`."""
    model, (clip, prompt_text, text) = system.synthesiser, material(timing)
    vocoder = None if timing.model_only else system.vocoder

    def now() -> float:
        devices.synchronise(system.device)
        return time.perf_counter()

    def speak(sampling: Sampling) -> list[float]:
        marks = [now()]
        item = model.utterance(model.prompt(clip, prompt_text), text, new_frames=generated_frames(system, timing))
        marks.append(now())
        frames = model.generate([item], [model.noise(item, sampling.seed, "timing")], sampling)[0]
        marks.append(now())
        if vocoder is not None:
            vocoder(frames)
        marks.append(now())
        return [end - start for start, end in pairwise(marks)]

    return speak


def _first_audio(system: FlowSystem, sampling: Sampling, timing: Timing) -> float:
    """The mean wait for a stream's first part, which is its first sentence."""
    speaker, (clip, prompt_text, text) = Speaker.of(system), material(timing)
    started = time.perf_counter()
    for _ in range(timing.runs):
        next(speaker.stream(text, Voice(clip, prompt_text), sampling))
    return (time.perf_counter() - started) / timing.runs


def measure(system: FlowSystem, sampling: Sampling, timing: Timing) -> Latency:
    """Time `timing.runs` utterances after a warm-up. The RTF counts only the generated seconds, not the prompt."""
    speak = trial(system, timing)
    system.warm_up(speak, _AS_IN_A_RUN_OF * generated_frames(system, timing), sampling)
    devices.reset_peak_memory(system.device)
    stages = np.array([speak(sampling) for _ in range(timing.runs)])
    each = stages.sum(1) / (generated_frames(system, timing) / system.info.arch.mel.frames_per_second)
    return Latency(
        system=system.name,
        sampling=sampling,
        precision=system.precision,
        compiled=system.synthesiser.route.compiled,
        rtf=float(each.mean()),
        rtf_least=float(each.min()),
        rtf_most=float(each.max()),
        stage_seconds=dict(zip(STAGES, stages.mean(0).tolist(), strict=True)),
        latency_seconds={
            f"p{share}": float(np.percentile(stages.sum(1), share)) if timing.runs >= least else None
            for share, least in _RUNS_FOR_PERCENTILE.items()
        },
        first_audio_seconds=None if timing.model_only else _first_audio(system, sampling, timing),
        peak_memory_mb=devices.peak_memory(system.device) / 1e6,
        timing=timing,
        hardware=devices.describe(system.device),
        route=str(system.synthesiser.route),
    )


def _key(system: FlowSystem, sampling: Sampling, timing: Timing) -> str:
    """A stored time holds for the same work, code and machine."""
    work = (
        system.model_identity,
        system.vocoder_name,
        system.compile,
        replace(sampling, seed=0).stored(),
        asdict(timing),
    )
    code = store.code_digest("model/**/*.py", "systems/*.py", "inference/*.py", "evaluation/timing.py", "core/*.py")
    return store.fingerprint(work, code, version("torch"), devices.describe(system.device))


def latencies(name: str, evaluation: Evaluation, timing: Timing, kept: store.Records | None = None) -> list[Latency]:
    """The latency of the model `name` at each setting. One that is in `kept` is not measured again."""
    spec = evaluation.systems[name]
    devices.choose(evaluation.device)
    download.fetch(FlowSystem.downloads(spec, vocoder=not timing.model_only))
    rows = []
    for system in FlowSystem.build(name, spec, evaluation):
        for sampling in evaluation.settings(spec):
            key = _key(system, sampling, timing)
            if kept is not None and key in kept:
                rows.append(replace(Latency.from_columns(kept[key]), system=system.name, sampling=sampling))
            else:
                rows.append(measure(system, sampling, timing))
                if kept is not None:
                    kept.add([(key, rows[-1].columns())])
        system.release()
    return rows
