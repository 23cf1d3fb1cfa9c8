"""From the flat options of a command to its systems."""

from dataclasses import replace
from pathlib import Path

from f5bench.core.settings.model import ModelOptions
from f5bench.core.settings.systems import SystemSpec
from f5bench.systems import has_model


def specs(models: list[str], folders: list[str], options: ModelOptions) -> dict[str, SystemSpec]:
    """By name, the systems of one command. `--arch` and `--vocab` describe its files, and not its named models."""
    has_files, found = any(Path(model).is_file() for model in models), {}
    for model in models:
        spec = options.part(SystemSpec, model=model, audio=None)
        is_described = not has_files or Path(model).is_file() or not has_model(spec)
        found[model] = spec if is_described else replace(spec, arch=None, vocab=None)
    found |= {folder + "/" * (folder in models): SystemSpec(audio=Path(folder)) for folder in folders}
    # Each is named after its file, or by its whole path where that would not tell two apart.
    paths = [Path(source).resolve() if Path(source).is_dir() else Path(source) for source in found]
    names = [path.stem if path.is_file() else path.name for path in paths]
    return {
        name if names.count(name) == 1 else source: found[source] for name, source in zip(names, found, strict=True)
    }
