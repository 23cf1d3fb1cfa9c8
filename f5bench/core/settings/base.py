"""How a setting is declared, and how plain values become checked settings."""

import functools
import inspect
import os
import re
import reprlib
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Concatenate, NotRequired, ParamSpec, Self, TypeAlias, TypeVar, get_args, get_origin

from f5bench.core.errors import InputError, check_name

_T = TypeVar("_T")
_P = ParamSpec("_P")
_S = TypeVar("_S", bound="Settings")

Many: TypeAlias = _T | Sequence[_T]  # one value, a list, or values separated by commas; it is kept as a tuple
StrPath: TypeAlias = Path | str
DEPENDS = "It is ignored. Profiles of release 0.3 have this key."


class SettingError(InputError, ValueError):
    """`place` holds the keys that lead to the fault."""

    def __init__(self, message: str, place: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.place = place


def setting(
    default: Any,
    help: str,
    *,
    limits: tuple[float, float] | None = None,
    choices: Collection[str] | None = None,
    repeated: bool = False,
) -> Any:
    """Declare a field of a `Settings` dataclass.

    Args:
        default: its value when it is not given, or `MISSING` if it must be given.
        help: what `--help` says about it.
        limits: the lowest and the highest value that it may have.
        choices: the names that it may have.
        repeated: on the command line, each use of the option adds one item.

    Example:
        nfe: int = setting(32, "The number of steps.", limits=(1, 1024))
    """
    return field(default=default, metadata={"help": help, "limits": limits, "choices": choices, "repeated": repeated})


def as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    value = value.tolist() if hasattr(value, "tolist") else value  # of NumPy or pandas
    items = value if isinstance(value, Sequence) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


def item_type(hint: Any) -> Any:
    """The type of the items of a setting that is a list, and otherwise None."""
    return next((get_args(part)[0] for part in (hint, *get_args(hint)) if get_origin(part) is Sequence), None)


@typing.dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Settings:
    """Every subclass is a frozen dataclass. `heading` is the title above its options in `--help`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    __test__ = False  # pytest would take TestSetSpec for a test
    heading: ClassVar[str] = "Options"

    def __init_subclass__(cls, heading: str | None = None, kw_only: bool = True) -> None:
        super().__init_subclass__()
        cls.heading = heading or cls.heading
        dataclass(frozen=True, kw_only=kw_only)(cls)

    def __post_init__(self) -> None:
        for item in fields(self):
            value, limits, choices = getattr(self, item.name), item.metadata.get("limits"), item.metadata.get("choices")
            try:
                for one in value if isinstance(value, tuple) else [] if value is None else [value]:
                    if choices is not None:
                        check_name(item.name, one, choices)
                    if limits and not limits[0] <= one <= limits[1]:
                        upper = f"to {limits[1]:g}" if limits[1] < float("inf") else "up"
                        raise InputError(f"{item.name} must be from {limits[0]:g} {upper}, not {one}")
            except InputError as error:
                raise SettingError(str(error), [item.name]) from error

    @classmethod
    @functools.cache
    def types(cls) -> dict[str, Any]:
        """Each field's type, with the type variables of a generic base filled in."""
        bases = [base for parent in cls.__mro__ for base in vars(parent).get("__orig_bases__", ())]
        filled = {
            v: hint
            for b in bases
            for v, hint in zip(getattr(get_origin(b), "__parameters__", ()), get_args(b), strict=False)
        }
        return {item.name: filled.get(item.type, item.type) for item in fields(cls)}

    @classmethod
    def of(cls, values: object) -> Self:
        """Check and convert the values of a YAML file, a command line or a Python call. None means the default."""
        from pydantic import TypeAdapter, ValidationError  # not needed for `--help`
        from typing_extensions import TypedDict

        if isinstance(values, cls):
            return values
        if not isinstance(values, Mapping):
            raise SettingError(f"keys with values are needed here, not {reprlib.repr(values)}")
        hints, given = {}, {}
        for key in values.keys() - cls.types().keys():
            raise SettingError(f"unknown key {key!r}; choose from {', '.join(cls.types())}", [key])
        for item in fields(cls):
            hint, value = cls.types()[item.name], values.get(item.name)
            if value is not None:
                value = os.fspath(value) if isinstance(value, os.PathLike) else value
                given[item.name] = as_list(value) if item_type(hint) else value
            hint = tuple[each, ...] if (each := item_type(hint)) else hint  # type: ignore[valid-type]
            hints[item.name] = hint if item.default is item.default_factory is MISSING else NotRequired[hint]
        try:
            return cls(**TypeAdapter(TypedDict("Values", hints)).validate_python(given))  # type: ignore[operator]
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(inner := first.get("ctx", {}).get("error"), SettingError):
                path = "".join(f"{key}." for key in first["loc"]) if re.match(r"[\w.]+: ", str(inner)) else ""
                raise SettingError(f"{path}{inner}", [*first["loc"], *inner.place]) from error
            found = "" if first["type"] == "missing" else f", not {reprlib.repr(first['input'])}"
            message = f"{first['loc'][0]}: {first['msg'][0].lower()}{first['msg'][1:]}{found}"
            raise SettingError(message, first["loc"]) from error
        except InputError as error:
            raise SettingError(str(error), getattr(error, "place", ())) from error

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        """Settings inside other settings are checked by `of` too."""
        return {"type": "function-plain", "function": {"type": "no-info", "function": cls.of}}

    def part(self, section: type[_S], **others: Any) -> _S:
        """The `section` that has this object's values for the fields that they share, and `others`."""
        return section(**{name: getattr(self, name) for name in section.types() if name in self.types()} | others)

    @classmethod
    def signature(cls) -> inspect.Signature:
        parameters = inspect.signature(cls).parameters.values()
        return inspect.Signature([one.replace(annotation=cls.types()[one.name]) for one in parameters])


def _described(function: Any, options: Any, *leading: inspect.Parameter) -> Any:
    parameters = [*leading, *options.signature().parameters.values()]
    function.__signature__ = inspect.signature(function).replace(parameters=parameters)
    lines = [
        f"    {item.name}: {item.metadata['help']}" for item in sorted(fields(options), key=lambda f: f.kw_only is True)
    ]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Args:", *lines])
    return function


def takes(options: Callable[_P, Settings]) -> Callable[[Callable[..., _T]], Callable[_P, _T]]:
    """Give a function the typed signature and the help of the settings `options`, for readers and type checkers."""
    return lambda function: _described(function, options)


def method_takes(options: Callable[_P, Settings]) -> Callable[[Callable[..., _T]], Callable[Concatenate[Any, _P], _T]]:
    """The same for a method."""
    return lambda method: _described(method, options, inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY))
