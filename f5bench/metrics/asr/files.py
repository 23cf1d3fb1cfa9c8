"""Find, download and convert the files of an ASR model."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock

from f5bench.core import InputError, download, languages, refuse, store

log = logging.getLogger(__name__)

# Without the last two, faster-whisper would take another model's tokenizer and number of mel bands.
_WHISPER = ("config.json", "tokenizer.json", "preprocessor_config.json")
_PARAFORMER = ("config.yaml", "tokens.json", "am.mvn", "model.pt")
_ON_THE_HUB = ["*.json", "*.txt", "model.bin", "model.safetensors", *_PARAFORMER]
# A model in the Hugging Face cache is complete if it has all the files of one layout.
_JUDGE_LAYOUTS = (
    _PARAFORMER,
    ("model.bin", *_WHISPER, "vocabulary.json"),
    ("model.bin", *_WHISPER[:2], "vocabulary.txt"),
    ("model.safetensors", *_WHISPER, "generation_config.json", "tokenizer_config.json"),
)
_WAV2VEC_LAYOUT = ("model.safetensors", "config.json", "vocab.json", "tokenizer_config.json")


@dataclass(frozen=True)
class AsrFiles:
    engine: Literal["whisper", "seed_whisper", "paraformer"]
    folder: Path

    @property
    def fingerprint(self) -> str:
        suffixes = (".bin", ".json") if self.engine == "whisper" else (".bin", ".json", ".safetensors")
        files = sorted(file for file in self.folder.iterdir() if file.suffix in suffixes or file.name in _PARAFORMER)
        return store.fingerprint([store.digest(file) for file in files])


def locate(name: str, protocol: str = "f5") -> AsrFiles:
    """Find the model `name`: a folder, a name in the download table, or a hub id such as "openai/whisper-base".

    A Whisper in transformers' format is converted once for faster-whisper, unless `protocol` is "seedtts".
    """
    if Path(name).is_dir():
        return _in_folder(Path(name), protocol)
    if name in download.table():
        return _in_folder(download.fetch_file(name).parent, protocol)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(
            f"the ASR judge {name!r} is neither a folder nor a hub id such as openai/whisper-base, nor seaco_paraformer"
        )
    converted = store.cache_folder() / "whisper" / name
    if protocol != "seedtts" and (converted / "model.bin").is_file():
        return AsrFiles("whisper", converted)
    remedy = f"save the files of {download.hub()}/{name} in a folder, and give that folder as --asr"
    return _in_folder(from_hub(name, remedy, _JUDGE_LAYOUTS), protocol, converted)


def _in_folder(source: Path, protocol: str, converted: Path | None = None) -> AsrFiles:
    def need(kind: str, files: tuple[str, ...]) -> None:
        refuse(f"{source} is no {kind} model; it lacks", [file for file in files if not (source / file).is_file()])

    if (source / "config.yaml").is_file():
        need("Paraformer", _PARAFORMER)
        return AsrFiles("paraformer", source)
    if (source / "model.bin").is_file():
        need("Whisper", _WHISPER[:2])  # older conversions have no preprocessor config, and use 80 mel bands
        return AsrFiles("whisper", source)
    need("Whisper", _WHISPER)
    if protocol == "seedtts":
        return AsrFiles("seed_whisper", source)
    if converted is None:
        content = store.fingerprint([store.digest(file) for file in sorted(source.iterdir()) if file.is_file()])
        converted = store.cache_folder() / "whisper" / content
    if not converted.exists():
        _convert(source, converted)
    return AsrFiles("whisper", converted)


def check_language(folder: Path, language: str, *, multilingual: bool, has_token: bool) -> None:
    """Refuse a language that a Whisper does not know. Only large-v3 and its successors have a token for Cantonese."""
    name = languages.name(language)
    if language != "en" and not multilingual:
        raise InputError(f"{folder} knows English only, and the speech is in {name}")
    if multilingual and not has_token:
        raise InputError(f"{folder} knows no language with the code {language!r} ({name}); give another --asr")


def from_hub(name: str, remedy: str, layouts: Sequence[Sequence[str]] = (_WAV2VEC_LAYOUT,)) -> Path:
    """The folder of a hub model. If the cache has all the files of one of `layouts`, no request is made."""
    if cached := download.cached_model(name, layouts):
        return cached
    log.info("Downloading %s to the Hugging Face cache", name)
    try:
        return download.fetch_model(name, _ON_THE_HUB)
    except InputError as error:
        raise InputError(f"{name} cannot be had: {error}\n  {remedy}") from error


def _convert(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / ".lock"):
        if not target.exists():
            from ctranslate2.converters import TransformersConverter

            with store.replacing_folder(target) as partial:
                try:
                    converter = TransformersConverter(str(source), copy_files=list(_WHISPER[1:]))
                    converter.convert(str(partial), None, "float16")
                except (OSError, ValueError) as error:
                    raise InputError(f"{source} cannot be converted for faster-whisper: {error}") from error
