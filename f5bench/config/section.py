"""From plain values to a checked dataclass."""

import json
from dataclasses import fields
from typing import Any, Self, get_origin

import numpy as np
from pydantic import TypeAdapter, ValidationError, model_validator

from f5bench.core import InputError, check_name


class Section:
    """A dataclass for which an unknown key is an error, None means the default, and `8,16` or `8` is a list."""

    @classmethod
    def of(cls, values: object) -> Self:
        try:
            return TypeAdapter(cls).validate_python(values)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(part for part in first["loc"] if isinstance(part, str))
            given = "" if first["type"] == "missing" else f", not {first['input']!r}"
            raise InputError(f"{place}: {first['msg'][0].lower()}{first['msg'][1:]}{given}") from error

    @classmethod
    def of_json(cls, text: bytes) -> Self:
        try:
            values = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not JSON: {error}") from error
        return cls.of(values)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        types = {field.name: field.type for field in fields(cls)}  # type: ignore[arg-type]
        tidy = {}
        for key, value in values.items():
            check_name("key", key, types)
            if value is not None:
                tidy[key] = _listed(value) if get_origin(types[key]) is tuple else value
        return tidy


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(np.atleast_1d(np.array(value, dtype=object)))
