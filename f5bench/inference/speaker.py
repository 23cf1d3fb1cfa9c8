"""A model with its voices, ready to say any text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from f5bench import systems
from f5bench.core import Audio, InputError, Sampling, check_name, devices, download, language_id, languages
from f5bench.core.settings.base import StrPath, method_takes
from f5bench.core.settings.speaking import CROSS_FADE, SpeakerOptions
from f5bench.core.settings.systems import SystemSpec
from f5bench.inference import chunking, normalisation, voices, waveform
from f5bench.inference.transcriber import Transcriber
from f5bench.inference.voices import Voice
from f5bench.model.prompting import CHARACTERS_PER_SECOND
from f5bench.systems.flow import FlowSystem
from f5bench.systems.specs import name_of

if TYPE_CHECKING:
    from f5bench.model.synthesiser import Utterance

_TOTAL_SECONDS = 22  # of the prompt and one chunk together, as upstream
_TIMED_SECONDS = 7  # of a chunk for a model with a duration predictor, which was trained on short clips
_SHORT_TEXT_BYTES = 10  # a published model gives a shorter text too little time, so it is slowed, as upstream does
_MIN_STRETCH, _MAX_STRETCH = 0.25, 4  # a fixed length, divided by the natural length


@dataclass(frozen=True)
class Chunk:
    voice: Voice
    text: str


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
        name = name_of(str(asked.model))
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
        chunking.split("Ready.", 100)  # loads the language data, so that the first text does not wait for it

    def transcribe(self, clip: Audio) -> str:
        """The text of `clip`. Its language is detected, unless `lang` is set."""
        return self._transcriber(clip)

    def voice(self, audio: StrPath, text: str | None = None, speed: float | None = None) -> Voice:
        """Make a voice to clone, as in `speaker.say("Hello.", speaker.voice("me.wav"))`.

        Args:
            audio: the reference clip. At most its first 12 s are used.
            text: what it says. By default it is transcribed.
            speed: this voice's own speed, in place of the speaker's.
        """
        Sampling(speed=1 if speed is None else speed)
        return voices.read(Path(audio), text, self.transcribe, speed)

    def _normalise(self, text: str, context: str = "") -> str:
        """Write numbers as words. English keeps its digits if the model can read them, as published models can."""
        lacks_digits = bool(self.system.info.vocabulary.unknown(list("0123456789")))
        spelled = normalisation.spell_out(text, context, english=lacks_digits)
        if lacks_digits and any(map(str.isdecimal, spelled)):
            raise InputError(
                f"{self.system.name} cannot read digits, and the text seems to be in "
                f"{languages.name(language_id.identify([text]))}, whose numbers f5bench cannot spell; "
                "write them as words"
            )
        return spelled

    def chunks(
        self, text: str, voice: str | Voice | None, speed: float, *, tags: bool, short_start: bool = False
    ) -> list[Chunk]:
        """Split and check the whole text, so that bad input is found before any synthesis."""
        chunking.check(text)
        known, first = dict(self.voices), next(iter(self.voices), "")
        if isinstance(voice, Voice):
            first, known["main"] = "main", voice
        elif voice is not None:
            first = voice
        check_name("voice", first, known)
        chunks: list[Chunk] = []
        for name, stretch in chunking.by_voice(text, known, first) if tags else [(first, text)]:
            own = replace(known[name], text=self._normalise(known[name].text))
            normalised, max_bytes = self._normalise(stretch, own.text), self._max_bytes(own, own.speed or speed)
            parts = chunking.split(normalised, max_bytes, short_start=short_start and not chunks)
            chunks += [Chunk(own, part) for part in parts]
        chunking.check("".join(chunk.text for chunk in chunks)[: chunking.MAX_CHARACTERS])
        texts = {chunk.voice.text for chunk in chunks} | {chunk.text for chunk in chunks}
        self.system.check_text([("", text) for text in sorted(texts)])
        return chunks

    def _max_bytes(self, voice: Voice, speed: float) -> int:
        if self.system.info.arch.durations:
            return max(round(_TIMED_SECONDS * CHARACTERS_PER_SECOND * speed), 30)
        bytes_per_second = len(voice.text.encode()) / voice.clip.seconds
        return max(round(bytes_per_second * (_TOTAL_SECONDS - voice.clip.seconds) * speed), 12)

    def _utterances(
        self, chunks: list[Chunk], sampling: Sampling, first: int = 0, frames: Sequence[int] = ()
    ) -> dict[str, Utterance]:
        model, prompts, items = self.system.synthesiser, {}, {}
        for number, chunk in enumerate(chunks, first):
            key = id(chunk.voice.clip)
            if key not in prompts:
                prompts[key] = model.prompt(chunk.voice.clip, chunk.voice.text)
            too_short = len(chunk.text.encode()) < _SHORT_TEXT_BYTES and not model.arch.durations
            speed = 0.3 if too_short else chunk.voice.speed or sampling.speed
            new_frames = frames[number] if frames else 0
            items[f"piece {number + 1}"] = model.utterance(prompts[key], chunk.text, speed, new_frames)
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
        """Synthesise a text of any length. The clip's samples are float32, of shape (samples,).

        Args:
            text: what to say. `[name]` in it changes to that voice.
            voice: a name in `self.voices`, or a result of `self.voice`. By default it is the first name.
            seconds: a fixed length for the speech.
            cross_fade: the overlap between the chunks of a long text, in seconds.
            remove_silence: shorten every pause to half a second.
        """
        if not 0 <= cross_fade <= 1:
            raise InputError(f"the cross-fade must be from 0 to 1 s, not {cross_fade}")
        chunks = self.chunks(text, voice, self.sampling.speed, tags=True)
        items = self._utterances(chunks, self.sampling)
        if seconds is not None:
            rate = self.system.info.arch.mel.frames_per_second
            natural = np.array([item.frames - len(item.prompt.mel) for item in items.values()]) / rate
            stretch = (seconds + cross_fade * (len(chunks) - 1)) / natural.sum()
            if not _MIN_STRETCH <= stretch <= _MAX_STRETCH:
                raise InputError(f"the text takes {natural.sum():.1f} s, and cannot be made to last {seconds:g} s")
            items = self._utterances(chunks, self.sampling, frames=[round(own * stretch * rate) + 1 for own in natural])
        clips: dict[str, Audio] = {}
        for batch in self.system.batches({key: item.frames for key, item in items.items()}):
            rendered = self.system.render({key: items[key] for key in batch}, self.sampling)
            clips.update(zip(batch, rendered, strict=True))
        parts = list(waveform.cross_faded(map(clips.__getitem__, items), cross_fade))
        whole = Audio(np.concatenate([part.samples for part in parts]), parts[0].rate)
        return waveform.without_long_silences(whole) if remove_silence else whole

    def stream(
        self, text: str, voice: str | Voice | None = None, sampling: Sampling | None = None, *, tags: bool = True
    ) -> Iterator[Audio]:
        """Like `say`, but each part is made when it is asked for: `for part in speaker.stream(text): play(part)`.

        Bad input raises at once. `sampling` replaces the speaker's own. If `tags` is false, `[name]` is plain text.
        """
        chosen = sampling or self.sampling
        chunks = self.chunks(text, voice, chosen.speed, tags=tags, short_start=True)
        made = (self.system.render(self._utterances([chunk], chosen, at), chosen)[0] for at, chunk in enumerate(chunks))
        return waveform.cross_faded(made, CROSS_FADE)

    def edit(
        self,
        audio: StrPath,
        out: StrPath,
        new_text: str,
        text: str | None = None,
        spans: Sequence[Sequence[float]] | None = None,
    ) -> list[tuple[float, float]]:
        """Replace words in a recording, and return the replaced spans as `(start, end)` in seconds.

        Args:
            audio: the recording, of up to 40 s.
            out: the .wav, .flac or .aiff file to write.
            new_text: all that the recording should say.
            text: what it says now. By default it is transcribed.
            spans: each is `(start, end)` or `(start, end, new length)`. By default they come from forced alignment.

        Example:
            speaker.edit("old.wav", "new.wav", "He sat by the door.", text="He sat by the fire.")
        """
        from f5bench.inference import editing  # which imports torch

        texts = editing.Texts(text, new_text, self.transcribe, self._normalise)
        return editing.edit(self.system, self.sampling, Path(audio), Path(out), texts, spans)
