"""Merges one description into another."""

from collections.abc import Mapping
from typing import Any


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged key by key; a list and a fault are replaced whole. `all` sets every GPU or port."""
    if isinstance(base.get("adapters"), str):
        base = {**base, "adapters": {"kind": base["adapters"]}}
    result: dict[str, Any] = _merged(base, changes)
    return result


def _merged_by_index(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> dict[Any, Any]:
    return {
        index: _merged(_merged(old.get(index, old.get("all", {})), new.get("all", {})), new.get(index, {}))
        for index in {**old, **new}
    }


def _merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, Mapping) or not isinstance(changes, Mapping):
        return changes
    result = {**base}
    for key, value in changes.items():
        if key in ("gpu", "port") and isinstance(value, Mapping) and isinstance(base.get(key, {}), Mapping):
            result[key] = _merged_by_index(base.get(key, {}), value)
        else:
            result[key] = value if key == "fault" else _merged(base.get(key), value)
    return result
