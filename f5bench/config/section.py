"""From plain values to a checked dataclass."""

import json
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, Self, get_origin

from pydantic import TypeAdapter, ValidationError, model_validator

from f5bench.core import InputError, check_name


class SettingError(InputError):
    """`place` is the keys that lead to the fault."""

    def __init__(self, message: str, place: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.place = place


class _Refusal(ValueError):
    """pydantic says where a ValueError arose."""

    def __init__(self, error: InputError, keys: Sequence[object]) -> None:
        super().__init__(str(error))
        self.keys = keys


class Section:
    """A dataclass for which an unknown key is an error, None means the default, and `8,16` or `8` is a list."""

    @classmethod
    def of(cls, values: object) -> Self:
        try:
            return TypeAdapter(cls).validate_python(values)
        except ValidationError as error:
            first = error.errors()[0]
            place = [part for part in first["loc"] if isinstance(part, str)]
            if isinstance(ours := first.get("ctx", {}).get("error"), _Refusal):
                raise SettingError(str(ours), [*first["loc"], *ours.keys]) from error
            given = "" if first["type"] == "missing" else f", not {reprlib.repr(first['input'])}"
            message = f"{'.'.join(place)}: {first['msg'][0].lower()}{first['msg'][1:]}{given}"
            raise SettingError(message, first["loc"]) from error

    @classmethod
    def of_json(cls, text: bytes) -> Self:
        try:
            values = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not JSON: {error}") from error
        return cls.of(values)

    @model_validator(mode="wrap")
    @classmethod
    def _checked(cls, values: object, build: Callable[[object], Self]) -> Self:
        types = {field.name: field.type for field in fields(cls)}  # type: ignore[arg-type]
        given = values if isinstance(values, dict) else {}
        try:
            for key in given:
                check_name("key", key, types)
            tidy = {
                key: _listed(value) if get_origin(types[key]) is tuple else value
                for key, value in given.items()
                if value is not None
            }
            return build(tidy if isinstance(values, dict) else values)
        except InputError as error:
            named = [key for key, value in given.items() if key not in types or _names(error, value)]
            raise _Refusal(error, named[:1]) from error


def _names(error: InputError, value: object) -> bool:
    return isinstance(value, str) and repr(value) in str(error)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    value = value.tolist() if hasattr(value, "tolist") else value  # of NumPy or pandas
    return list(value) if isinstance(value, Sequence) else [value]
