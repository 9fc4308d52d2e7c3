"""A simulated API server's Nodes, pods, Lease and Events, with versions, pages, watches and evictions."""

import json
import re
import threading
import time
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]
Reply = tuple[int, Any]
BOOT = "11111111-1111-4111-8111-111111111111"
REPORT, STATE = "gpunode/repair-report", "gpunode/repair-state"
BUDGET_REFUSAL = "Cannot evict pod as it would violate the pod's disruption budget."


def timestamp(age: float = 0) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - age))


def patched(old: Any, patch: Any, key: str = "") -> Any:
    """A strategic merge: null removes a key, and conditions are merged by their type."""
    if key == "conditions":
        by_type = {one["type"]: one for one in old or []}
        return list(
            (by_type | {one["type"]: patched(by_type.get(one["type"]), one) for one in patch}).values()
        )
    if not isinstance(patch, dict):
        return patch
    merged = (old or {}) | {name: patched((old or {}).get(name), each, name) for name, each in patch.items()}
    return {name: each for name, each in merged.items() if each is not None}


def _is_selected(one: Object, query: dict[str, str]) -> bool:
    labels = one["metadata"].get("labels", {})
    for term in filter(None, query.get("labelSelector", "").split(",")):
        name, equals, value = term.partition("=")
        if name not in labels or (equals and labels[name] != value):
            return False
    field, _, value = query.get("fieldSelector", "").partition("=")
    section, _, name = field.partition(".")
    return not field or one[section].get(name) == value


def _refusal(status: int, message: str, **more: object) -> Reply:
    return status, {"kind": "Status", "message": message, **more}


class ClusterObjects:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.nodes: dict[str, Object] = {}
        self.pods: dict[str, Object] = {}  # by "namespace/name"
        self.lease: Object = {}
        self.events: list[Any] = []
        self.evicted: list[str] = []
        self.budgets: dict[str, str] = {}  # the name of the budget that protects each pod
        self.history: list[tuple[int, str, Object]] = []  # each version of each Node
        self.version = 0
        self.oldest_watchable = 0

    def _stamped(self, one: Object) -> Object:
        self.version += 1
        return dict(patched(one, {"metadata": {"resourceVersion": str(self.version)}}))

    def _record(self, kind: str, node: Object) -> None:
        self.history.append((self.version, kind, node))
        self.changed.notify_all()

    def change_node(self, name: str, patch: Object) -> Object:
        """Creates a Node that is missing."""
        with self.changed:
            status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": BOOT}}
            new = {"metadata": {"name": name, "labels": {}, "annotations": {}}, "spec": {}, "status": status}
            kind = "MODIFIED" if name in self.nodes else "ADDED"
            self.nodes[name] = self._stamped(patched(self.nodes.get(name, new), patch))
            self._record(kind, self.nodes[name])
            return self.nodes[name]

    def delete_node(self, name: str) -> None:
        with self.changed:
            self._record("DELETED", self._stamped(self.nodes.pop(name)))

    def change_lease(self, patch: Object) -> Object:
        with self.changed:
            self.lease = self._stamped(patched(self.lease, patch))
            return self.lease

    def add_pod(self, node: str, name: str, more: Object | None = None) -> str:
        """`name` is "namespace/name". Returns the UID."""
        namespace, _, short = name.partition("/")
        metadata = {
            "namespace": namespace,
            "name": short,
            "uid": f"uid-{short}",
            "creationTimestamp": timestamp(3600),
        }
        pod = {"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": "Running"}}
        with self.changed:
            self.pods[name] = patched(pod, more or {})
            return str(self.pods[name]["metadata"]["uid"])

    def report(self, name: str, report: Object | None = None, age: float = 0) -> None:
        """Writes what an agent would: its report, and a heartbeat of that age."""
        document = {"schema": "gpunode.repair-report/1", "certain": True, "next": {"boot": BOOT}}
        status = "True" if report and report.get("unfit") else "False"
        condition = {"type": "GPUProblem", "status": status, "lastHeartbeatTime": timestamp(age)}
        annotations = {REPORT: json.dumps(patched(document, report or {}))}
        self.change_node(
            name, {"metadata": {"annotations": annotations}, "status": {"conditions": [condition]}}
        )

    def annotation(self, name: str, key: str) -> Object:
        return dict(json.loads(self.nodes[name]["metadata"]["annotations"].get(key, "{}")))

    def condition_of(self, name: str) -> Object:
        conditions = self.nodes[name]["status"]["conditions"]
        return next((one for one in conditions if one["type"] == "GPUProblem"), {})

    def answer(self, method: str, path: str, query: dict[str, str], body: Any) -> Reply:
        with self.changed:
            if path in ("/api/v1/nodes", "/api/v1/pods"):
                return self._page(self.nodes if path.endswith("nodes") else self.pods, query)
            if (found := re.fullmatch("/api/v1/nodes/([^/]+)(/status)?", path)) and found[1] in self.nodes:
                node = self.nodes[found[1]]
                return (
                    (200, node)
                    if method == "GET"
                    else self._conflict(node, body) or (200, self.change_node(found[1], body))
                )
            if found := re.fullmatch("/api/v1/namespaces/([^/]+)/pods/([^/]+)/eviction", path):
                return self._evict(f"{found[1]}/{found[2]}", body)
            if method == "POST" and path.endswith("/events"):
                self.events.append(body)
                return 201, body
            if "/leases" in path and (self.lease or method == "POST"):
                return self._lease_call(method, body)
        return _refusal(404, f"{path} is not found")

    def watch_nodes(self, query: dict[str, str]) -> Iterator[list[Object]]:
        """Yields the events since the last call, after a short wait if there are none."""
        with self.changed:
            since = int(query.get("resourceVersion", self.version))
            first = [] if "resourceVersion" in query else list(self.nodes.values())
            at = sum(version <= since for version, _, _ in self.history)
        if since < self.oldest_watchable:
            yield [{"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}]
            return
        yield [{"type": "ADDED", "object": node} for node in first if _is_selected(node, query)]
        while True:
            with self.changed:
                if at == len(self.history):
                    self.changed.wait(0.2)
                news, at = self.history[at:], len(self.history)
            yield [{"type": kind, "object": node} for _, kind, node in news if _is_selected(node, query)]

    def _page(self, objects: dict[str, Object], query: dict[str, str]) -> Reply:
        version, _, last = query.get("continue", f"{self.version}:").partition(":")
        names = [name for name in sorted(objects) if name > last and _is_selected(objects[name], query)]
        page = names[: int(query.get("limit", len(names)))]
        metadata = {"resourceVersion": version} | (
            {"continue": f"{version}:{page[-1]}"} if page != names else {}
        )
        return 200, {"metadata": metadata, "items": [objects[name] for name in page]}

    @staticmethod
    def _conflict(stored: Object, patch: Object) -> Reply | None:
        version = stored["metadata"]["resourceVersion"]
        is_stale = patch.get("metadata", {}).get("resourceVersion", version) != version
        return _refusal(409, "the object has been modified") if is_stale else None

    def _lease_call(self, method: str, body: Any) -> Reply:
        if method == "GET":
            return 200, self.lease
        if method == "POST":
            return _refusal(409, "it already exists") if self.lease else (201, self.change_lease(body))
        return self._conflict(self.lease, body) or (200, self.change_lease(body))

    def _evict(self, name: str, eviction: Object) -> Reply:
        if name not in self.pods:
            return _refusal(404, f"{name} is not found")
        if eviction["deleteOptions"]["preconditions"]["uid"] != self.pods[name]["metadata"]["uid"]:
            return _refusal(409, "the UID differs")
        if name in self.budgets:
            cause = {
                "reason": "DisruptionBudget",
                "message": f"The disruption budget {self.budgets[name]} needs 1",
            }
            return _refusal(429, BUDGET_REFUSAL, details={"causes": [cause]})
        del self.pods[name]
        self.evicted.append(name)
        return 201, {"kind": "Status", "status": "Success"}
