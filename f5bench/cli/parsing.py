"""From the words of a command line to checked settings. cyclopts reads the words, and the settings check the values."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from cyclopts import App, Group, Parameter

from f5bench.cli.commands import COMMANDS, Command
from f5bench.core import InputError
from f5bench.core.settings.base import Settings, as_list, item_type

_S = TypeVar("_S", bound=Settings)
_METAVARS = {int: "N", float: "X", Path: "PATH"}
_FLAGS = {"kind": "--corpus"}  # where an option is not named after its setting


def flag(name: str) -> str:
    return _FLAGS.get(name) or f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Call:
    """One use of a command."""

    command: str
    given: dict[str, Any]  # by setting, the values that were typed
    words: Sequence[str]

    def read(self, options: type[_S], **defaults: object) -> _S:
        """The settings `options`, from the values that were typed and otherwise from `defaults`."""
        values = {name: value for name, value in (defaults | self.given).items() if name in options.types()}
        for item in fields(options):
            if item.default is MISSING and item.name not in values:
                raise InputError(f"give {flag(item.name)}. {item.metadata['help']}")
        return options.of(values)

    @property
    def wants_json(self) -> bool:
        return bool(self.given.get("json"))


def _parameter(options: type[Settings], item: Field[Any], command: Command, groups: dict[str, Group]) -> Any:
    hint, about, is_positional = options.types()[item.name], item.metadata, item.name in command.positional
    text = about["help"] + (f" Choices: {', '.join(about['choices'])}." if about["choices"] else "")
    if item_type(hint) and not is_positional:
        text += " May be repeated." if about["repeated"] else " Separate several values with commas."
    if hint is not bool and item.default not in (MISSING, None, ()):
        text += f" Default: {','.join(map(str, as_list(item.default)))}."
    owner: Any = next(base for base in options.__mro__ if item.name in vars(base).get("__annotations__", ()))
    heading = "Inputs" if is_positional else owner.heading
    parameter = Parameter(
        name=item.name.upper() if is_positional else flag(item.name),
        help=text,
        metavar=next((shown for kind, shown in _METAVARS.items() if kind in (hint, *get_args(hint))), "TEXT"),
        group=groups.setdefault(heading, Group.create_ordered(heading)),
        allow_leading_hyphen=hint is not bool and not is_positional,
    )
    if is_positional and about["repeated"]:
        return inspect.Parameter(item.name, inspect.Parameter.VAR_POSITIONAL, annotation=Annotated[str, parameter])
    kind: Any = bool if hint is bool else list[str] if about["repeated"] else str
    return inspect.Parameter(
        item.name,
        inspect.Parameter.POSITIONAL_ONLY if is_positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if is_positional and item.default is MISSING else None,
        annotation=Annotated[kind | None, parameter],
    )


def _reader(name: str, words: Sequence[str]) -> Callable[..., Call]:
    """A function whose signature is the command's options, which is what cyclopts takes."""
    command, groups = COMMANDS[name], {"Inputs": Group.create_ordered("Inputs")}

    def read(*positional: str, **named: object) -> Call:
        given: dict[str, object] = dict(zip(command.positional, positional, strict=False))
        if given and items[last := command.positional[-1]][1].metadata["repeated"]:  # it takes all the other words
            given[last] = positional[len(command.positional) - 1 :]
        flags = set(map(flag, items))
        for word, following in pairwise(words):  # a value may start with a hyphen, but an empty variable gives none
            if {word, following} <= flags and any(value in (following, [following]) for value in named.values()):
                raise InputError(f"{word} needs a value")
        return Call(name, given | named, words)

    items = {
        item.name: (options, item) for options in command.options for item in fields(options) if words[:1] == [name]
    }
    parameters = [_parameter(*pair, command, groups) for key, pair in items.items() if key not in command.without]
    read.__signature__ = inspect.Signature(sorted(parameters, key=lambda one: one.kind))  # type: ignore[attr-defined]
    return read


def parse(words: list[str]) -> Call | None:
    """None if the words only ask for help, which is then printed."""
    as_typed = Parameter(negative=(), allow_repeating=True, json_list=False, show_default=False)
    app = App(
        "f5bench",
        help="Evaluate F5-TTS and E2-TTS: word error rate, speaker similarity and speed.",
        help_format="plaintext",
        default_parameter=as_typed,
        result_action="return_value",
    )
    for place, (name, command) in enumerate(COMMANDS.items()):
        app.command(_reader(name, words), name=name, help=command.summary, sort_key=place)
    return app(words, exit_on_error=False, print_error=False)
