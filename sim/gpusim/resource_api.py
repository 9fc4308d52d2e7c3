"""The API group resource.k8s.io: claims, and slices with their validation and feature gates."""

import copy
import itertools
import re
import threading
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from .cluster_objects import Object, Reply

PREFIX = "/apis/resource.k8s.io/v1/"
DRIVER = "gpu.nvidia.com"
NUMBER = "(0|[1-9][0-9]*)"


class ResourceApi:
    def __init__(self, node_name: str) -> None:
        self.node_name = node_name
        self.has_taints = self.has_partitions = False  # the feature gates
        self.minor_version = 34
        self.slices: dict[str, Object] = {}
        self.claims: dict[str, Object] = {}  # by name, all in the namespace `ml`
        self.writes = 0  # that were stored
        self._serial = itertools.count()
        self._lock = threading.Lock()

    def devices(self) -> dict[str, Object] | None:
        """What a scheduler sees: those of the newest generation, or None while that is incomplete."""
        specs = [each["spec"] for each in list(self.slices.values())]
        newest = max((spec["pool"]["generation"] for spec in specs), default=0)
        specs = [spec for spec in specs if spec["pool"]["generation"] == newest]
        if specs and len(specs) != specs[0]["pool"]["resourceSliceCount"]:
            return None
        return {device["name"]: device for spec in specs for device in spec["devices"] or []}

    def allocate(self, name: str, *devices: str | Object, config: Sequence[Object] = ()) -> Object:
        """Stores a claim as the scheduler leaves it. A device is its name, or part of a result."""
        usual = {"request": "gpu", "driver": DRIVER, "pool": self.node_name}
        results = [usual | ({"device": each} if isinstance(each, str) else each) for each in devices]
        self.claims[name] = {
            "metadata": {"namespace": "ml", "name": name, "uid": str(uuid.uuid4())},
            "status": {
                "allocation": {"devices": {"results": results, "config": list(config)}},
                "reservedFor": [{"resource": "pods", "name": f"{name}-pod", "uid": str(uuid.uuid4())}],
            },
        }
        return self.claims[name]

    def answer(self, method: str, path: str, query: dict[str, str], body: Any) -> Reply:
        collection, _, name = path.removeprefix(PREFIX).removeprefix("namespaces/ml/").partition("/")
        with self._lock:
            stored = self.claims if collection == "resourceclaims" else self.slices
            if name and name not in stored:
                return 404, {"message": f'{collection} "{name}" not found'}
            if method == "GET":
                return 200, stored[name] if name else {"metadata": {}, "items": list(stored.values())}
            if method == "DELETE":
                self.writes += 1
                return 200, stored.pop(name)
            kept = self._without_gated_fields(body)
            if problem := next(self._problems(kept["spec"]), None):
                return 422, {"message": f"ResourceSlice is invalid: {problem}"}
            kept["spec"].setdefault("devices", None)
            name = name or f"{kept['metadata']['generateName']}{next(self._serial)}"
            kept["metadata"]["name"] = name
            if "dryRun" not in query:
                self.writes += 1
                stored[name] = kept
            return 201, kept

    def _without_gated_fields(self, body: Object) -> Object:
        kept = copy.deepcopy(body)
        if not self.has_partitions:
            kept["spec"].pop("sharedCounters", None)
        for device in kept["spec"].get("devices", []):
            if not self.has_partitions:
                device.pop("consumesCounters", None)
            if not self.has_taints:
                device.pop("taints", None)
            for taint in device.get("taints", []):
                taint["timeAdded"] = "2026-03-04T10:01:02Z"
        return kept

    def _problems(self, spec: Object) -> Iterator[str]:
        devices, sets = spec.get("devices", []), spec.get("sharedCounters", [])
        if self.minor_version >= 35 and (devices and sets or len(sets) > 8):
            yield "a slice has either devices, or up to 8 counter sets"
        if self.minor_version == 34 and sum(len(each["counters"]) for each in sets) > 32:
            yield "a slice has up to 32 counters"
        if len(devices) > 64 or len({device["name"] for device in devices}) < len(devices):
            yield "too many devices, or two of one name"
        for device in devices:
            if not re.fullmatch("[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", device["name"]):
                yield f"{device['name']} is not a DNS label"
            for attribute in device.get("attributes", {}).values():
                if not re.fullmatch(rf"{NUMBER}\.{NUMBER}\.{NUMBER}", attribute.get("version", "0.0.0")):
                    yield f"{attribute} is not a semantic version"
            for use in device.get("consumesCounters", []) if self.minor_version == 34 else []:
                if not any(each["name"] == use["counterSet"] for each in sets):
                    yield f"the slice has no counter set {use['counterSet']}"
