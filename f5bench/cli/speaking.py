"""`say`, `edit`, `serve` and `ui`."""

import logging
import os
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from f5bench.cli.commands import Address, Edit, Page, Say, Voices
from f5bench.cli.parsing import Call
from f5bench.core import InputError, audio, check_name, spectrogram, store
from f5bench.core.settings.judges import Judges
from f5bench.core.settings.speaking import SpeakerOptions
from f5bench.inference import chunking, upstream_toml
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
# An option on the command line also replaces these settings of the TOML file.
_REPLACES = {
    "text": ["text_file"],
    "text_file": ["text"],
    "ref_audio": ["ref_text"],
    "model": ["arch", "vocab", "tokenizer", "vocoder"],
}


def _with_config(call: Call) -> tuple[Call, upstream_toml.Config]:
    config = upstream_toml.read(Path(call.given["config"])) if "config" in call.given else upstream_toml.Config()
    replaced = {key for given in call.given for key in _REPLACES.get(given, [])}
    kept = {key: value for key, value in config.options().items() if key not in replaced}
    return replace(call, given=kept | call.given), config


def _speaker(call: Call, config: upstream_toml.Config, *, bundled: bool) -> Speaker:
    """The user's voices come first. The bundled voices follow if `bundled` is true, or if the user has none."""
    asked, references = call.read(Voices), config.voices
    if asked.ref_audio:
        references = {"main": upstream_toml.Reference(asked.ref_audio, asked.ref_text or "")} | references
    elif asked.ref_text is not None:
        raise InputError("--ref-text goes with --ref-audio")
    speaker = Speaker(**vars(call.read(SpeakerOptions)))
    own = {name: speaker.voice(one.ref_audio, one.ref_text, one.speed) for name, one in references.items()}
    speaker.voices = own | speaker.voices | own if bundled or not own else own
    return speaker


def _inputs(call: Call) -> dict[Path, str]:
    return {Path(call.given[key]): role for key, role in _INPUTS.items() if call.given.get(key)}


def _need(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"this command needs the `{extra}` extra of f5bench")


def say_command(call: Call) -> None:
    call, config = _with_config(call)
    asked = call.read(Say)
    if (asked.text is None) == (asked.text_file is None):
        raise InputError("give either --text or --text-file")
    for out in filter(None, (asked.out, asked.spectrogram)):
        store.check_output(out, _inputs(call) | {voice.ref_audio: "a reference" for voice in config.voices.values()})
    check_name("suffix for --out,", asked.out.suffix.lower(), [".wav"])
    if asked.spectrogram:
        check_name("suffix for --spectrogram,", asked.spectrogram.suffix.lower(), [".png"])
    text = store.read_text(asked.text_file) if asked.text_file else str(asked.text)
    chunking.check(text)
    speaker, seconds = _speaker(call, config, bundled=True), asked.seconds
    if seconds is None and config.fix_duration is not None:
        seconds = config.fix_duration - next(iter(speaker.voices.values())).clip.seconds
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
    store.check_output(out, _inputs(call))
    speaker = Speaker(**vars(call.read(SpeakerOptions)))
    replaced = speaker.edit(asked.recording, out, asked.new_text, asked.text, spans)
    log.info("%s has synthetic speech in place of %s", out, ", ".join(f"{a:.2f} to {b:.2f} s" for a, b in replaced))


def serve_command(call: Call) -> None:
    _need("serve", "fastapi")
    from f5bench.inference import server

    call, config = _with_config(call)
    address = call.read(Address, port=8000)
    server.serve(lambda: _speaker(call, config, bundled=False), address.host, address.port)


def ui_command(call: Call) -> None:
    _need("ui", "gradio")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from f5bench.inference import page

    address, asked = call.read(Address, port=7860), call.read(Page)
    for model in asked.model:
        catalog.check_exists(model)

    def open_model(model: str) -> Speaker:
        described = {} if catalog.is_file(model) else {"arch": None, "vocab": None, "tokenizer": None}
        return Speaker(**vars(asked.part(SpeakerOptions, model=model, **described)))

    models = list(dict.fromkeys([*asked.model, *catalog.model_names()]))
    served = page.launch(models, open_model, asked.part(Judges), asked.lang, asked.device, address.host, address.port)
    log.info("The page is at %s", served.local_url)
    served.block_thread()
