"""Reference clips, prepared as prompts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from f5bench import testsets
from f5bench.core import Audio, InputError, audio
from f5bench.inference import chunking, waveform

log = logging.getLogger(__name__)

MAX_SECONDS = 12.0  # as upstream
_MIN_SECONDS = 0.5


@dataclass(frozen=True)
class Voice:
    clip: Audio
    text: str
    speed: float | None = None  # in place of the speaker's speed


def bundled() -> dict[str, Voice]:
    """The three synthetic voices of `mini`."""
    first = {case.speaker: case for case in reversed(testsets.mini(None).cases)}
    return {name: Voice(audio.read(first[name].prompt), str(first[name].prompt_text)) for name in reversed(first)}


def read(path: Path, text: str | None, transcribe: Callable[[Audio], str], speed: float | None = None) -> Voice:
    """Trim and check a reference. A clip that must be shortened is transcribed, because `text` would not match it."""
    clip = audio.read(path)
    if audio.is_silent(clip):
        raise InputError(f"the reference {path} is silent")
    clip = waveform.trimmed(clip)
    if clip.seconds < _MIN_SECONDS:
        raise InputError(f"the reference {path} has {clip.seconds:.2f} s of sound, and needs {_MIN_SECONDS}")
    if clip.seconds > MAX_SECONDS:
        clip, text = waveform.shortened(clip, MAX_SECONDS), None
        log.info("%s is longer than %g s, so its first %.1f s are used", path, MAX_SECONDS, clip.seconds)
    text = " ".join((text or "").split())
    if not text:
        text = transcribe(clip)
        log.info("%s says: %s", path, text)
    if not chunking.has_words(text):
        raise InputError(f"no words are known for the reference {path}; give its text")
    if len(text) > 60 * MAX_SECONDS:
        raise InputError(f"the text of the reference {path} is far too long for its {clip.seconds:.1f} s")
    chunking.check(text, name=f"the text of the reference {path}")
    # Without a stop, the model would run the reference's last word into the first new one. The rule is that of
    # upstream's inference. `prompting.tokens` puts a space after ".", and none after "。".
    return Voice(clip, text if text.endswith((".", "。")) else f"{text}.", speed)
