"""Turns plain YAML data into dataclasses, and says exactly where it does not fit."""

import dataclasses
import difflib
import functools
import types
from collections.abc import Collection
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")


class DescriptionError(ValueError):
    """A description that names something unknown or gives a value of the wrong kind."""


def parse(kind: type[T], data: object, where: str) -> T:
    result: T = _convert(kind, data, where)
    return result


def unknown(what: str, name: object, known: Collection[object], where: str) -> DescriptionError:
    names = [str(each) for each in known]
    close = difflib.get_close_matches(str(name), names, 1)
    hint = f"did you mean '{close[0]}'?" if close else f"known: {', '.join(names)}"
    return DescriptionError(f"{where}: unknown {what} '{name}'; {hint}")


def _convert(kind: Any, data: object, where: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        fitting = [choice for choice in arguments if _has_shape(choice, data)]
        return _convert((fitting or arguments)[0], data, where)
    if origin is Literal and data not in arguments:
        raise unknown("value", data, arguments, where)
    if not _has_shape(kind, data):
        wanted = "mapping" if dataclasses.is_dataclass(kind) else (origin or kind).__name__
        raise DescriptionError(f"{where}: expected {wanted}, got {data!r}")
    if isinstance(data, list):
        return [_convert(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(data)]
    if isinstance(data, dict) and origin is dict:
        return {
            _convert(arguments[0], key, where): _convert(arguments[1], value, f"{where}.{key}")
            for key, value in data.items()
        }
    return _record(kind, data, where) if isinstance(data, dict) else data


def _has_shape(kind: Any, data: object) -> bool:
    if get_origin(kind) is Literal:
        return data in get_args(kind)
    return type(data) is (dict if dataclasses.is_dataclass(kind) else get_origin(kind) or kind)


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)


def _record(kind: Any, data: dict[Any, Any], where: str) -> Any:
    hints = _hints(kind)
    for key in data:
        if key not in hints:
            raise unknown("key", key, hints, where)
    for field in dataclasses.fields(kind):
        if field.name not in data and field.default is field.default_factory is dataclasses.MISSING:
            raise DescriptionError(f"{where}: '{field.name}' is required")
    return kind(**{key: _convert(hints[key], value, f"{where}.{key}") for key, value in data.items()})
