"""Finding a Whisper model in CTranslate2's format, converting it once if need be."""

import re
import tempfile
from pathlib import Path

from filelock import FileLock

from f5bench import download, store
from f5bench.core import InputError, refuse

# Without the last two, faster-whisper would take another model's tokenizer and number of mel bands.
_NEEDED = ("config.json", "tokenizer.json", "preprocessor_config.json")


def locate(name: str) -> Path:
    """`name` is a folder or a hub id, of a model for either faster-whisper or transformers."""
    if Path(name).is_dir():
        source = Path(name)
        converted = (source / "model.bin").is_file()
        needed = _NEEDED[:2] if converted else _NEEDED  # older conversions leave the 80 bands unsaid
        refuse(f"{source} is no Whisper model; it lacks", [file for file in needed if not (source / file).is_file()])
        if converted:
            return source
        content = store.fingerprint([store.digest(file) for file in sorted(source.iterdir()) if file.is_file()])
        return _converted(source, store.cache_folder() / "whisper" / content)
    if name in download.table():
        return download.fetch_file(name).parent
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(f"the ASR judge {name!r} is neither a folder nor a hub id such as openai/whisper-base")
    target = store.cache_folder() / "whisper" / name
    if (target / "model.bin").is_file():
        return target
    source = _from_hub(name)
    return locate(str(source)) if (source / "model.bin").is_file() else _converted(source, target)


def _from_hub(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.bin", "model.safetensors"]))
    except Exception as error:  # the library and its HTTP client share no narrower class
        raise InputError(
            f"{name} cannot be had: {download.describe(error)}\n"
            f"  save the files of https://huggingface.co/{name} in a folder, and give that folder as --asr"
        ) from error


def _converted(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / ".lock"):
        if not target.exists():
            from ctranslate2.converters import TransformersConverter

            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                result = Path(scratch, "model")
                try:
                    TransformersConverter(str(source), copy_files=list(_NEEDED[1:])).convert(
                        str(result), None, "float16"
                    )
                except (OSError, ValueError) as error:
                    raise InputError(f"{source} cannot be converted for faster-whisper: {error}") from error
                result.rename(target)
    return target
