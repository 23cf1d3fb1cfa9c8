"""From the flat options of a command to its systems."""

from collections.abc import Callable, Sequence
from pathlib import Path

from f5bench.core import InputError, download
from f5bench.core.settings.base import as_list
from f5bench.core.settings.model import AUTO, EachModelOptions
from f5bench.core.settings.systems import SystemSpec
from f5bench.model import catalog
from f5bench.systems import has_model

# The options that describe a weight file, each with the test of whether a file can do without it.
_DESCRIBING: dict[str, Callable[[str], bool]] = {
    "arch": catalog.states_architecture,
    "vocab": catalog.states_vocabulary,
    "tokenizer": catalog.states_architecture,
}


def _takers(option: str, models: Sequence[str]) -> list[str]:
    """The models that an option is for, if it is given once: the files that need it, or else every file."""
    files = [model for model in models if catalog.is_file(model)]
    if option not in _DESCRIBING or not files:
        return list(models)
    references = [model for model in models if not has_model(SystemSpec(model))]
    return ([file for file in files if not _DESCRIBING[option](file)] or files) + references


def _paired(option: str, values: Sequence[str], models: Sequence[str]) -> list[str | None]:
    """The value of `option` for each of `models`. Several values go in order to the models, or to the files."""
    files = [place for place, model in enumerate(models) if catalog.is_file(model)]
    if len(values) <= 1:
        takers = _takers(option, models) if values else []
        by_place = {place: values[0] for place, model in enumerate(models) if model in takers}
    elif len(values) in (len(models), len(files)):
        by_place = dict(zip(files if len(values) == len(files) else range(len(models)), values, strict=True))
    else:
        raise InputError(
            f"--{option} is given {len(values)} times for {len(models)} models: give it once, or once for each --model "
            f"in order, with {AUTO} for a model that needs none"
        )
    return [None if by_place.get(place) == AUTO else by_place.get(place) for place in range(len(models))]


def name_of(source: str) -> str:
    """A system is named after its file or folder, or after its repository on the hub."""
    if download.is_address(source):
        return Path(source).parts[2].partition("@")[0] if len(Path(source).parts) > 3 else source
    path = Path(source).resolve() if Path(source).is_dir() else Path(source)
    return path.stem if path.is_file() else path.name


def specs(models: list[str], folders: list[str], options: EachModelOptions) -> dict[str, SystemSpec]:
    """By name, the systems of one command. Where two would have one name, each is known by its whole path."""
    columns = {
        option: _paired(option, [str(value) for value in as_list(getattr(options, option))], models)
        for option in (*_DESCRIBING, "vocoder")
    }
    found: dict[str, SystemSpec] = {}
    for place, model in enumerate(models):
        own = {option: column[place] for option, column in columns.items()}
        spec = options.part(SystemSpec, model=model, audio=None, **own)
        if found.setdefault(model, spec) != spec:
            raise InputError(f"{model} is given twice with different options; link to it under another name")
    found |= {folder + "/" * (folder in models): SystemSpec(audio=Path(folder)) for folder in folders}
    names = [name_of(source) for source in found]
    return {
        name if names.count(name) == 1 else source: found[source] for name, source in zip(names, found, strict=True)
    }
