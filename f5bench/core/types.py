"""The types that every package shares."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from f5bench.core.errors import InputError
from f5bench.core.settings.sampling import Sampling

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Json = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """One item of a test set: say `text` in the voice of `prompt_audio`."""

    id: str
    text: str
    prompt_audio: Path | None  # None in a list that has no prompts, which is enough for a WER
    prompt_text: str | None
    speaker: str
    recording: Path | None = None  # of a real person who says `text`
    most_seconds: int = 40  # of prompt and synthesised target together, as upstream's evaluation allows
    published: bool = False  # the text of a published list is scored exactly as the papers' scripts score it
    sim_reference: Path | None = None  # judges compare the clip with this recording, in place of the prompt
    fields: Mapping[str, str] = field(default_factory=dict, compare=False)  # the row's extra fields, for `--by`

    @property
    def reference(self) -> Path | None:
        """The recording that SIM compares the clip with."""
        return self.sim_reference or self.prompt_audio

    @property
    def voice_files(self) -> list[Path]:
        """Its prompt and its SIM reference, where it has them."""
        return [path for path in (self.prompt_audio, self.sim_reference) if path]

    @property
    def prompt(self) -> Path:
        """`prompt_audio`, for work that cannot be done without it."""
        if self.prompt_audio is None:
            raise InputError(f"the case {self.id} has no prompt audio, which synthesis and SIM need")
        return self.prompt_audio


@dataclass(frozen=True)
class TestSet:
    __test__ = False  # for pytest

    name: str
    language: str
    cases: tuple[Case, ...]
    prompts: Mapping[Path, str]  # the digest of each of the cases' `voice_files`
    complete: bool  # is it the whole of a published or bundled list?
    synthetic: bool = False
    judge_notes: Mapping[str, str] = field(default_factory=dict)  # by metric: how the set's own judge differs from ours

    def subset(self, ids: Collection[str]) -> TestSet:
        """Only the cases that have these ids, in the list's own order."""
        cases = tuple(case for case in self.cases if case.id in ids)
        prompts = {path: self.prompts[path] for case in cases for path in case.voice_files}
        return replace(self, cases=cases, prompts=prompts, complete=self.complete and cases == self.cases)

    @functools.cached_property
    def digest(self) -> str:
        """Of the cases' ids, texts, prompt audio and SIM references."""
        rows = [(c.id, c.text, c.prompt_text, c.prompt_audio and self.prompts[c.prompt_audio]) for c in self.cases]
        references = [(c.id, self.prompts[c.sim_reference]) for c in self.cases if c.sim_reference]
        return fingerprint(rows, references) if references else fingerprint(rows)


@dataclass(frozen=True)
class Audio:
    """Mono float32 samples, from -1 to 1, and their rate in Hz."""

    samples: NDArray[np.float32]
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


class System(Protocol):
    """Your own engine. If it also has `has_sampler = True`, it is run at every setting of the sweep."""

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> Json:
        """Everything but the case and the sampling that decides the audio. Stored clips are reused while it holds."""

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> Sequence[Audio | Path]:
        """One waveform, or the path of an audio file, for each case."""


class Metric(Protocol):
    """Your own judge. What it observes in a clip is stored, and scores are derived from that.

    For `allow_missing` it also needs `score_missing(case)`, which gives the scores of a case that failed.
    """

    @property
    def name(self) -> str:
        """The column that it fills."""

    @property
    def judge(self) -> str:
        """Its name for readers."""

    @property
    def higher_is_better(self) -> bool: ...

    @property
    def identity(self) -> Json:
        """Everything but the clip that decides an observation."""

    @property
    def needs_prompt(self) -> bool: ...

    def observe(self, clips: Sequence[Path]) -> Sequence[Json]:
        """One observation for each audio file."""

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Mapping[str, object]:
        """A case's scores, with a number under `name`, from the observations of its clip and `case.reference`."""


@dataclass(frozen=True)
class MetricSpec:
    """What statistics and reports need to know about a metric. The numbers are in the units that are shown."""

    name: str
    higher_is_better: bool
    digits: int = 3
    margin: float = 0.0  # the loss that the gate allows by default
    failure_loss: float | None = None  # about what an utterance loses if it fails completely
    limits: tuple[float, float] = (-math.inf, math.inf)
    is_error_rate: bool = False  # a fraction in each row, which is shown in percent


@dataclass(frozen=True)
class SystemFacts:
    """What statistics and reports need to know about a system, so that they never ask for its kind."""

    reference: int | None = None  # for a reference row, which has no rank: its place at the top of the leaderboard
    is_recording: bool = False  # its clips are the test set's own recordings
    audio_can_change: bool = False  # its files may be edited while its identity stays the same
    independent_seeds: bool = False  # each case has noise of its own, so a seed cannot move every score at once
    precision: str | None = None
    weights: str | None = None
    update: int | None = None
    vocoder: str | None = None
    predicts_durations: bool = False
    note: str | None = None  # a sentence for the leaderboard, which follows the system's name
    published: str | None = None  # its name in the table of published figures, if it is that very system


def field_name(name: str) -> str:
    """The one spelling of an extra field's name, which is that of a table's header: "Noise Level" is noise_level."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def fingerprint(*parts: object) -> str:
    """A short digest of any JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
