"""From the flat options of a command or a Python call to named engines."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from f5bench.core import InputError
from f5bench.core.settings.evaluation import EvalOptions
from f5bench.core.settings.systems import ENDPOINT_SETTINGS, SystemSpec
from f5bench.systems import command, endpoint
from f5bench.systems.imported import ImportedEngine


def is_class(model: str) -> bool:
    return ImportedEngine.accepts(SystemSpec(model=model))


def engine_specs(options: EvalOptions, order: Iterable[str], taken: Collection[str]) -> dict[str, SystemSpec]:
    """By name, the commands, endpoints and classes of `options`.

    Args:
        options: what the user asked for.
        order: the names of the settings, once for each value, as the user gave them. Engines get names in this order.
        taken: the names of the other systems.
    """
    waiting = {
        "model": [SystemSpec(model=model) for model in options.model],
        "command": [SystemSpec(command=line, timeout=options.timeout) for line in options.command],
        "endpoint": _endpoints(options),
    }
    given = [waiting[setting].pop(0) for setting in order if waiting.get(setting)]
    given += [spec for rest in waiting.values() for spec in rest]
    engines = [spec for spec in given if spec.model is None or is_class(spec.model)]
    if options.name and len(options.name) != len(engines):
        raise InputError(
            "give one --name for each --command, --endpoint and --model module:Class, in their order, or give none. "
            f"There are {len(options.name)} for {len(engines)}"
        )
    names = [name.strip() for name in options.name]
    for spec in [] if names else engines:
        name = _default_name(spec)
        numbered = (name, *(f"{name}-{number}" for number in range(2, len(engines) + len(taken) + 2)))
        names.append(next(one for one in numbered if one not in names and one not in taken))
    if len({*names, *taken}) < len(names) + len(taken) or not all(name and name.isprintable() for name in names):
        raise InputError(f"each system needs a name of its own, on one line, unlike {[*taken, *names]}")
    return dict(zip(names, engines, strict=True))


def _endpoints(options: EvalOptions) -> list[SystemSpec]:
    count, values = len(options.endpoint), {name: getattr(options, name) for name in ENDPOINT_SETTINGS}
    if count == 1 and options.voice:
        values["voice"] = [",".join(options.voice)]
    for name, given in values.items():
        may_share = count > 1 and name != "api_key_env"  # a key is for one host
        if len(given) not in (0, count, 1 if may_share else 0):
            rule = "once, or once for each" if may_share else "once for each"
            raise InputError(f"give --{name.replace('_', '-')} {rule} --endpoint. There are {len(given)} for {count}")
    return [
        SystemSpec.of({"endpoint": url, "timeout": options.timeout} | _at(values, place))
        for place, url in enumerate(options.endpoint)
    ]


def _at(values: Mapping[str, Sequence[str]], place: int) -> dict[str, str]:
    """The settings of the endpoint at `place`. A single value is for every endpoint."""
    return {name: given[place % len(given)] for name, given in values.items() if given}


def _default_name(spec: SystemSpec) -> str:
    if spec.endpoint is not None:
        return spec.endpoint_model or endpoint.address(spec).netloc.decode()
    if spec.command is not None:
        program, first, *_ = arguments = command.split(spec)
        is_script = Path(first).suffix in (".py", ".sh")
        return Path(first).stem if is_script else arguments[2] if first == "-m" else Path(program).name
    return str(spec.model)
