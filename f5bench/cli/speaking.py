"""`say`, `edit`, `serve` and `ui`."""

import logging
import os
import re
import socket
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from f5bench.cli.commands import (
    Address,
    Edit,
    Page,
    Say,
    Voices,
)
from f5bench.cli.parsing import Call
from f5bench.core import InputError, audio, check_name, spectrogram, store
from f5bench.core.settings.evaluation import Judges
from f5bench.core.settings.speaking import SpeakerOptions
from f5bench.inference import outputs, passages, upstream_toml
from f5bench.inference.speaker import Speaker
from f5bench.model import catalog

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
_TOGETHER = {
    "text": ["text_file"],
    "text_file": ["text"],
    "ref_audio": ["ref_text"],
    "model": ["arch", "vocab", "vocoder"],
}


def _with_config(call: Call) -> Call:
    """An option on the command line replaces the TOML file's, and whatever in the file belongs with that."""
    stated = upstream_toml.read(Path(call.given["config"])) if "config" in call.given else {}
    dropped = {key for given in call.given for key in _TOGETHER.get(given, [])}
    return replace(call, given={key: value for key, value in stated.items() if key not in dropped} | call.given)


def _speaker(call: Call) -> tuple[Speaker, list[str]]:
    """With its own voices in front of the bundled ones, and their names."""
    asked, references = call.read(Voices), call.given.get("voices", {})
    if asked.ref_audio:
        references = {"main": (asked.ref_audio, asked.ref_text)} | references
    elif asked.ref_text is not None:
        raise InputError("--ref-text goes with --ref-audio")
    speaker = Speaker(**vars(call.read(SpeakerOptions)))
    own = {name: speaker.voice(*reference) for name, reference in references.items()}
    speaker.voices = own | speaker.voices | own
    return speaker, list(own)


def _inputs(call: Call) -> dict[Path, str]:
    """The files that the command reads, and what each is."""
    named = [(call.given.get(key), role) for key, role in _INPUTS.items()]
    named += [(voice[0], "a reference") for voice in call.given.get("voices", {}).values()]
    return {Path(name): role for name, role in named if name}


def _need(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"this command needs the `{extra}` extra of f5bench")


def say_command(call: Call) -> None:
    asked = (call := _with_config(call)).read(Say)
    if (asked.text is None) == (asked.text_file is None):
        raise InputError("give either --text or --text-file")
    for out in filter(None, (asked.out, asked.spectrogram)):
        outputs.check(out, _inputs(call))
    check_name("suffix for --out,", asked.out.suffix.lower(), [".wav"])
    if asked.spectrogram:
        check_name("suffix for --spectrogram,", asked.spectrogram.suffix.lower(), [".png"])
    passages.check(text := store.read_text(asked.text_file) if asked.text_file else str(asked.text))
    speaker, _ = _speaker(call)
    seconds = asked.seconds
    if seconds is None and "seconds_with_reference" in call.given:
        seconds = call.given["seconds_with_reference"] - next(iter(speaker.voices.values())).clip.seconds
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


def edit_command(call: Call) -> None:
    asked = call.read(Edit)
    out, spans = asked.out, None if asked.spans is None else _spans(asked.spans)
    outputs.check(out, _inputs(call))
    replaced = _speaker(call)[0].edit(asked.recording, out, asked.new_text, asked.text, spans)
    log.info("%s has synthetic speech in place of %s", out, ", ".join(f"{a:.2f} to {b:.2f} s" for a, b in replaced))


def serve_command(call: Call) -> None:
    _need("serve", "fastapi")
    from f5bench.inference import server

    address = (call := _with_config(call)).read(Address, port=8000)
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    with socket.create_server((address.host, address.port), family=family) as listening:
        speaker, own = _speaker(call)
        speaker.voices = {name: speaker.voices[name] for name in own or speaker.voices}
        next(speaker.stream(next(iter(speaker.voices.values())).text))  # so that no client waits for the model to load
        log.info(
            "Serving http://%s:%d/v1, with the voices %s",
            address.host,
            listening.getsockname()[1],
            ", ".join(speaker.voices),
        )
        server.of(speaker, address.host).run([listening])


def ui_command(call: Call) -> None:
    _need("ui", "gradio")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from f5bench.inference import page

    address, asked = call.read(Address, port=7860), call.read(Page)
    for model in asked.model:
        catalog.check_exists(model)

    def open_model(model: str) -> Speaker:
        described = {} if Path(model).is_file() else {"arch": None, "vocab": None}
        return Speaker(**vars(asked.part(SpeakerOptions, model=model, **described)))

    models = list(dict.fromkeys([*asked.model, *catalog.model_names()]))
    served = page.launch(models, open_model, asked.part(Judges), asked.lang, asked.device, address.host, address.port)
    log.info("The page is at %s", served.local_url)
    served.block_thread()
