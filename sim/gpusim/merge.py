"""Merges one description into another."""

from collections.abc import Mapping
from typing import Any


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged key by key; a list and a fault are replaced whole. `gpu.all` sets every GPU."""
    result: dict[str, Any] = _merged(base, changes)
    old, new = base.get("gpu", {}), changes.get("gpu")
    if isinstance(old, dict) and isinstance(new, dict):
        result["gpu"] = {
            index: _merged(
                _merged(old.get(index, old.get("all", {})), new.get("all", {})), new.get(index, {})
            )
            for index in old | new
        }
    return result


def _merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, Mapping) or not isinstance(changes, Mapping):
        return changes
    return {**base} | {
        key: value if key == "fault" else _merged(base.get(key), value) for key, value in changes.items()
    }
