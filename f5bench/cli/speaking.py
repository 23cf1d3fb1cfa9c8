"""`say`, `edit`, `serve` and `ui`."""

import logging
import os
import re
import socket
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from f5bench import audio, spectrogram, store
from f5bench.cli.options import required
from f5bench.config import speech
from f5bench.config.evaluation import Judges
from f5bench.config.section import Section
from f5bench.core import InputError, Json, check_name
from f5bench.model import card
from f5bench.speak import outputs, passages
from f5bench.speak.speaker import CROSS_FADE, Speaker

log = logging.getLogger(__name__)

_INPUTS = {
    "config": "the configuration file",
    "text_file": "the text file",
    "ref_audio": "a reference",
    "model": "the model",
    "arch": "the model's architecture",
    "vocab": "the vocabulary",
    "vocoder": "the vocoder",
}


@dataclass(frozen=True)
class Delivery(Section):
    out: Path
    text: str | None = None
    text_file: Path | None = None
    voice: str | None = None
    seconds: float | None = None
    seconds_with_reference: float | None = None
    cross_fade: float = CROSS_FADE
    remove_silence: bool = False
    spectrogram: Path | None = None


@dataclass(frozen=True)
class Address(Section):
    host: str = "127.0.0.1"
    port: int = 8000

    def __post_init__(self) -> None:
        if not 0 <= self.port < 1 << 16:
            raise InputError(f"there is no port {self.port}")


def _taken(arguments: Json, section: type) -> Json:
    return {key: arguments.pop(key) for key in section.__annotations__ if key in arguments}


def _with_config(arguments: Json) -> Json:
    """An option on the command line replaces the file's, and whatever in the file belongs with that."""
    stated = speech.read(Path(arguments.pop("config"))) if "config" in arguments else {}
    together = {
        "text": ["text_file"],
        "text_file": ["text"],
        "ref_audio": ["ref_text"],
        "model": ["arch", "vocab", "vocoder"],
    }
    dropped = {key for given in arguments for key in together.get(given, [])}
    return {key: value for key, value in stated.items() if key not in dropped} | arguments


def _speaker(arguments: Json) -> tuple[Speaker, list[str]]:
    """With its own voices in front of the bundled ones, and their names."""
    references = arguments.pop("voices", {})
    if "ref_audio" in arguments:
        references = {"main": (arguments.pop("ref_audio"), arguments.pop("ref_text", None))} | references
    elif "ref_text" in arguments:
        raise InputError("--ref-text goes with --ref-audio")
    speaker = Speaker(**arguments)
    own = {name: speaker.voice(*reference) for name, reference in references.items()}
    speaker.voices = own | speaker.voices | own
    return speaker, list(own)


def _inputs(arguments: Json) -> dict[Path, str]:
    """The files that the arguments name for reading, and what each is."""
    named = [(arguments.get(key), role) for key, role in _INPUTS.items()]
    named += [(voice[0], "a reference") for voice in arguments.get("voices", {}).values()]
    return {Path(name): role for name, role in named if name}


def _need(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"this command needs the `{extra}` extra of f5bench")


def say_command(arguments: Json, words: list[str]) -> None:
    inputs = _inputs(arguments)
    arguments = _with_config(arguments)
    inputs |= _inputs(arguments)
    arguments["out"] = required(arguments, "out")
    asked = Delivery.of(_taken(arguments, Delivery))
    if (asked.text is None) == (asked.text_file is None):
        raise InputError("give either --text or --text-file")
    for out in filter(None, (asked.out, asked.spectrogram)):
        outputs.check(out, inputs)
    check_name("suffix for --out,", asked.out.suffix.lower(), [".wav"])
    if asked.spectrogram:
        check_name("suffix for --spectrogram,", asked.spectrogram.suffix.lower(), [".png"])
    passages.check(text := store.read_text(asked.text_file) if asked.text_file else str(asked.text))
    speaker, _ = _speaker(arguments)
    seconds = asked.seconds
    if seconds is None and asked.seconds_with_reference is not None:
        seconds = asked.seconds_with_reference - next(iter(speaker.voices.values())).clip.seconds
    clip = speaker.say(
        text, asked.voice, seconds=seconds, cross_fade=asked.cross_fade, remove_silence=asked.remove_silence
    )
    store.write(asked.out, audio.encode_wav(clip))
    if asked.spectrogram:
        with store.replacing(asked.spectrogram) as partial:
            spectrogram.picture(clip, min(max(round(100 * clip.seconds), 400), 8000), 256).save(partial, "PNG")
    log.info("%s has %.1f s of synthetic speech", asked.out, clip.seconds)


def _spans(text: str) -> list[tuple[float, ...]]:
    seconds = r"\s*(\d+\.?\d*|\.\d+)\s*"
    found = [re.fullmatch(f"{seconds}-{seconds}(?:={seconds})?", span) for span in text.split(",")]
    if not all(found):
        raise InputError(f"--spans is written in seconds, as 1.2-1.6,3-3.5 or 1.2-1.6=0.8, not {text!r}")
    return [tuple(float(part) for part in span.groups() if part) for span in found if span]


def edit_command(arguments: Json, words: list[str]) -> None:
    source, out, new_text = (required(arguments, key) for key in ("recording", "out", "new_text"))
    text, spans = arguments.pop("text", None), _spans(arguments.pop("spans")) if "spans" in arguments else None
    outputs.check(Path(out), _inputs(arguments))
    replaced = Speaker(**arguments).edit(source, out, new_text, text, spans)
    log.info("%s has synthetic speech in place of %s", out, ", ".join(f"{a:.2f} to {b:.2f} s" for a, b in replaced))


def serve_command(arguments: Json, words: list[str]) -> None:
    _need("serve", "fastapi")
    from f5bench.speak import server

    arguments = _with_config(arguments)
    _taken(arguments, Delivery)  # a TOML file's text and output are for `say`
    address = Address.of(_taken(arguments, Address))
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    with socket.create_server((address.host, address.port), family=family) as listening:
        speaker, own = _speaker(arguments)
        speaker.voices = {name: speaker.voices[name] for name in own or speaker.voices}
        next(speaker.stream(next(iter(speaker.voices.values())).text))  # so that no client waits for the model to load
        log.info(
            "Serving http://%s:%d/v1, with the voices %s",
            address.host,
            listening.getsockname()[1],
            ", ".join(speaker.voices),
        )
        server.of(speaker, address.host).run([listening])


def ui_command(arguments: Json, words: list[str]) -> None:
    _need("ui", "gradio")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from f5bench.speak import page

    address = Address.of({"port": 7860} | _taken(arguments, Address))
    judges, named = Judges.of(_taken(arguments, Judges)), arguments.pop("model", [])
    for model in named:
        card.check_exists(model)

    def open_model(model: str) -> Speaker:
        shared = {
            key: value for key, value in arguments.items() if Path(model).is_file() or key not in ("arch", "vocab")
        }
        return Speaker(model, asr=judges.asr, **shared)

    models, device = list(dict.fromkeys([*named, *card.model_names()])), arguments.get("device", "auto")
    served = page.launch(models, open_model, judges, arguments.get("lang"), device, address.host, address.port)
    log.info("The page is at %s", served.local_url)
    served.block_thread()
