"""The whole interface of a system, with the defaults that most systems keep."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from f5bench.core import Audio, Case, InputError, Json, Sampling

Output = Audio | Path | InputError  # a waveform, an audio file, or the reason that the case could not be said


class BaseSystem:
    """Something that gives audio for the cases of a test set. A subclass needs `name`, `identity` and `speak`."""

    name: str
    has_sampler = False  # if true, it runs at every setting of the sweep
    makes_audio = True  # if false, its audio already exists and is scored where it is
    is_reference = False  # a reference row has no rank and no RTF
    reads_recording = False  # if true, a clip depends on the case's recording
    reads_speaker = False  # if true, a clip depends on the name of the case's speaker

    @property
    def identity(self) -> Json:
        """Everything but the case and the sampling that decides the audio."""
        raise NotImplementedError

    @property
    def clip_identity(self) -> Json:
        """The part of the identity that stored clips are filed under."""
        return self.identity

    @property
    def machine(self) -> str | None:
        """The hardware that its times are taken on, if that is known."""
        return None

    @property
    def published(self) -> str | None:
        """The name of the published model, if it is one."""
        return None

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        """By case id, why each case that cannot be said cannot be. This is asked before any work."""
        return {}

    def warn_about(self, cases: Sequence[Case]) -> None:
        """Log what the user should know before these cases are said."""

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]:
        """Group `cases` into batches."""
        return [[case] for case in cases]

    def get_ready(self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]]) -> None:
        """Load and warm up to say `batches`, so that this is not timed. `cases` are those of the whole run."""

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> Sequence[Output]:
        """One output for each case of a batch."""
        raise NotImplementedError

    def speak_batches(self, batches: Sequence[Sequence[Case]], sampling: Sampling) -> Iterator[Sequence[Output]]:
        return (self.speak(batch, sampling) for batch in batches)

    def still_has(self, case: Case, file: Path) -> bool:
        """Is `file`, which it gave earlier, still its clip for `case`?"""
        return True

    def release(self) -> None:
        """Free its memory. It loads again if it has to speak again."""
