"""A model with its voices, ready to say any text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from f5bench import systems
from f5bench.core import Audio, InputError, Sampling, check_name, devices, download, language_id, languages, look_up
from f5bench.core.settings.base import StrPath, method_takes
from f5bench.core.settings.evaluation import SystemSpec
from f5bench.core.settings.speaking import CROSS_FADE, SpeakerOptions
from f5bench.inference import passages, sound, spelling, voices
from f5bench.inference.transcriber import Transcriber
from f5bench.inference.voices import Voice
from f5bench.model.prompting import CHARACTERS_PER_SECOND
from f5bench.systems.flow import FlowSystem

if TYPE_CHECKING:
    from f5bench.model.synthesiser import Utterance

_TOTAL_SECONDS = 22  # of prompt and piece, as upstream
_TIMED_SECONDS = 7  # of a piece for a model with predicted durations, which has learnt from short clips
_FEWEST_BYTES = 10  # a published model gives a shorter text too little time, so it is slowed, as upstream does
_PACES = (0.25, 4)  # how far a fixed length may be from the natural one


@dataclass(frozen=True)
class Piece:
    voice: Voice
    text: str
    seconds: float | None = None


class Speaker:
    """A model with its voices. It says any text, streams it, and edits recordings.

    Example:
        speaker = f5bench.Speaker("f5_nano", nfe=16)
        clip = speaker.say("Hello there.", "john")
    """

    @method_takes(SpeakerOptions)
    def __init__(self, model: StrPath = SpeakerOptions.model, **options: object) -> None:
        """The model is downloaded here if it has to be, and loaded when it first speaks."""
        asked = SpeakerOptions.of(options | {"model": model})
        spec = asked.part(SystemSpec, model=str(asked.model))
        if not systems.has_model(spec) or len(spec.weights) > 1:
            raise InputError(f"speaking takes one set of a model's weights, which {model} is not")
        devices.choose(asked.device)
        download.fetch(FlowSystem.downloads(spec))
        [name] = systems.specs([str(asked.model)], [], asked)
        self._start(FlowSystem.build(name, spec, asked)[-1], asked)  # of a training run, its last checkpoint

    @classmethod
    def of(cls, system: FlowSystem) -> Self:
        """A speaker for a model that is already open."""
        speaker = cls.__new__(cls)
        speaker._start(system, SpeakerOptions())
        return speaker

    def _start(self, system: FlowSystem, options: SpeakerOptions) -> None:
        self.system, self.sampling, self.voices = system, options.part(Sampling), voices.bundled()
        self._transcriber = Transcriber(options.asr, options.lang, options.device)
        passages.split("Ready.", _FEWEST_BYTES)  # loads the language data, so that the first text does not wait for it

    def transcribe(self, clip: Audio) -> str:
        """In the language that is spoken, unless `lang` is set."""
        return self._transcriber(clip)

    def voice(self, audio: str | PathLike[str], text: str | None = None, speed: float | None = None) -> Voice:
        """From a reference clip, which is transcribed if `text` is not given."""
        Sampling(speed=1 if speed is None else speed)
        return voices.read(Path(audio), text, self.transcribe, speed)

    def spelled(self, text: str, context: str = "") -> str:
        """With numbers as words. The published models read digits in English, so English keeps its digits for them."""
        lacks_digits = bool(self.system.info.vocabulary.unknown(list("0123456789")))
        spelled = spelling.spell_out(text, context, english=lacks_digits)
        if lacks_digits and any(map(str.isdecimal, spelled)):
            raise InputError(
                f"{self.system.name} cannot read digits, and the text seems to be in "
                f"{languages.name(language_id.identify([text]))}, whose numbers f5bench cannot spell; "
                "write them as words"
            )
        return spelled

    def pieces(
        self, text: str, voice: str | Voice | None, speed: float, *, tags: bool, short_start: bool = False
    ) -> list[Piece]:
        """Checked, so that nothing is wrong with the text once its first piece has been said."""
        passages.check(text)
        known, first = dict(self.voices), next(iter(self.voices), "")
        if isinstance(voice, Voice):
            known[first := "main"] = voice
        elif voice is not None:
            check_name("voice", first := voice, known)
        pieces: list[Piece] = []
        for name, stretch in passages.by_voice(text, known, first) if tags else [(first, text)]:
            own = look_up("voice", name, known)
            own = replace(own, text=self.spelled(own.text))
            most_bytes = self._most_bytes(own, own.speed or speed)
            parts = passages.split(self.spelled(stretch, own.text), most_bytes, short_start=short_start and not pieces)
            pieces += [Piece(own, part) for part in parts]
        passages.check("".join(piece.text for piece in pieces)[: passages.MAX_CHARACTERS])
        texts = {piece.voice.text for piece in pieces} | {piece.text for piece in pieces}
        self.system.check_text([("", text) for text in sorted(texts)])
        return pieces

    def _most_bytes(self, voice: Voice, speed: float) -> int:
        if self.system.info.arch.durations:
            return max(round(_TIMED_SECONDS * CHARACTERS_PER_SECOND * speed), 30)
        return max(
            round(len(voice.text.encode()) / voice.clip.seconds * (_TOTAL_SECONDS - voice.clip.seconds) * speed), 12
        )

    def _utterances(self, pieces: list[Piece], sampling: Sampling, first: int = 0) -> dict[str, Utterance]:
        model, prompts, items = self.system.synthesiser, {}, {}
        for number, piece in enumerate(pieces, first):
            if (key := id(piece.voice.clip)) not in prompts:
                prompts[key] = model.prompt(piece.voice.clip, piece.voice.text)
            hurried = len(piece.text.encode()) < _FEWEST_BYTES and not model.arch.durations
            speed = 0.3 if hurried else piece.voice.speed or sampling.speed
            frames = piece.seconds and round(piece.seconds * model.arch.mel.frames_per_second) + 1
            items[f"piece {number + 1}"] = model.utterance(prompts[key], piece.text, speed, int(frames or 0))
        return items

    def say(
        self,
        text: str,
        voice: str | Voice | None = None,
        *,
        seconds: float | None = None,
        cross_fade: float = CROSS_FADE,
        remove_silence: bool = False,
    ) -> Audio:
        """`voice` is one of `self.voices` or comes from `self.voice`. `[name]` in the text changes it."""
        if not 0 <= cross_fade <= 1:
            raise InputError(f"the cross-fade must be from 0 to 1 s, not {cross_fade}")
        pieces = self.pieces(text, voice, self.sampling.speed, tags=True)
        items = self._utterances(pieces, self.sampling)
        if seconds is not None:
            rate = self.system.info.arch.mel.frames_per_second
            natural = np.array([item.frames - len(item.prompt.mel) for item in items.values()]) / rate
            stretch = (seconds + cross_fade * (len(pieces) - 1)) / natural.sum()
            if not _PACES[0] <= stretch <= _PACES[1]:
                raise InputError(
                    f"the text takes about {natural.sum():.1f} s, and cannot be made to last {seconds:g} s"
                )
            timed = [replace(piece, seconds=own * stretch) for piece, own in zip(pieces, natural, strict=True)]
            items = self._utterances(timed, self.sampling)
        clips: dict[str, Audio] = {}
        for batch in self.system.batches({key: item.frames for key, item in items.items()}):
            clips |= dict(
                zip(batch, self.system.render({key: items[key] for key in batch}, self.sampling), strict=True)
            )
        parts = list(sound.cross_faded(map(clips.__getitem__, items), cross_fade))
        whole = Audio(np.concatenate([part.samples for part in parts]), parts[0].rate)
        return sound.without_long_silences(whole) if remove_silence else whole

    def stream(
        self, text: str, voice: str | Voice | None = None, sampling: Sampling | None = None, *, tags: bool = True
    ) -> Iterator[Audio]:
        """Consecutive parts of the speech. Bad input raises at once, and a part is made only when it is asked for."""
        chosen = sampling or self.sampling
        pieces = self.pieces(text, voice, chosen.speed, tags=tags, short_start=True)
        made = (self.system.render(self._utterances([piece], chosen, at), chosen)[0] for at, piece in enumerate(pieces))
        return sound.cross_faded(made, CROSS_FADE)

    def edit(
        self,
        audio: str | PathLike[str],
        out: str | PathLike[str],
        new_text: str,
        text: str | None = None,
        spans: Sequence[Sequence[float]] | None = None,
    ) -> list[tuple[float, float]]:
        """Write the recording with its words changed from `text` to `new_text`. Returns the replaced spans.

        Each of `spans` is `(start, end)` in seconds, or `(start, end, length)` to fix the length of the new speech.
        """
        from f5bench.inference import editing

        wording = editing.Wording(text, new_text, self.transcribe, self.spelled)
        return editing.edit(self.system, self.sampling, Path(audio), Path(out), wording, spans)
