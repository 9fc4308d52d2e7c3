"""As much of a Kubernetes API server as the agent and the controller use, over real TLS on loopback."""

import http.server
import json
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from .cluster_objects import ClusterObjects, Object, Reply
from .resource_api import PREFIX, ResourceApi

TOKEN = "simulated-token"


def make_certificate(stem: Path, names: str = "", signer: Path | None = None) -> Path:
    """Writes STEM.crt and STEM.key. Without a signer, they are a certificate authority's."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={stem.name}", "-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
    if signer:
        command += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        command + (["-addext", f"subjectAltName={names}"] if names else []), check=True, capture_output=True
    )
    return stem


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "ApiServer"

    def answer(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        is_known = self.headers["Authorization"] == f"Bearer {TOKEN}" or self.connection.getpeercert()
        path, _, parameters = self.path.partition("?")
        query = dict(parse_qsl(parameters))
        status, reply = self.server.handle(self.command, path, query, body) if is_known else (401, {})
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if status == 200 and "watch" in query:
            self.stream(query)
        else:
            self.send_chunk(json.dumps(reply))
        self.send_chunk("")

    def send_chunk(self, text: str) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text.encode()))

    def stream(self, query: dict[str, str]) -> None:
        end = time.monotonic() + int(query["timeoutSeconds"])
        for events in self.server.objects.watch_nodes(query):
            if self.server.is_away or time.monotonic() > end:
                return
            for event in events:
                self.send_chunk(json.dumps(event) + "\n")

    do_GET = do_PATCH = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, format: str, *args: Any) -> None:
        pass


class ApiServer(http.server.ThreadingHTTPServer):
    """It starts with one Node, to which `labels` and `condition` refer."""

    request_queue_size = 64

    def __init__(self, directory: Path, node_name: str, names: str = "IP:127.0.0.1") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.directory, self.node_name = directory, node_name
        self.authority = make_certificate(directory / "authority")
        own = make_certificate(directory / "server", names, self.authority)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(f"{own}.crt", f"{own}.key")
        self.tls.load_verify_locations(f"{self.authority}.crt")
        self.tls.verify_mode = ssl.CERT_OPTIONAL
        self.socket = self.tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.objects = ClusterObjects()
        self.objects.change_node(node_name, {})
        self.resources = ResourceApi(node_name)
        self.events = self.objects.events
        self.calls: list[tuple[str, str]] = []  # the method, or WATCH, and the path
        # It is called with the method, the path and the body before each answer, and may give its own.
        self.intercept: Callable[[str, str, Any], Reply | None] = lambda method, path, body: None
        self.reads = self.writes = 0
        self.is_away = False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def labels(self) -> Object:
        return dict(self.objects.nodes[self.node_name]["metadata"]["labels"])

    @labels.setter
    def labels(self, labels: Object) -> None:
        self.objects.change_node(self.node_name, {"metadata": {"labels": labels}})

    @property
    def condition(self) -> Object:
        return self.objects.condition_of(self.node_name)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client may hang up at any time
            raise

    def close(self) -> None:
        self.is_away = True
        self.shutdown()
        self.server_close()

    def kubeconfig(
        self, cluster: dict[str, object] | None = None, user: dict[str, object] | None = None
    ) -> Path:
        usual = {"server": f"https://127.0.0.1:{self.server_port}", "certificate-authority": "authority.crt"}
        config = {
            "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "simulated", "user": "agent"}}],
            "clusters": [{"name": "simulated", "cluster": usual | (cluster or {})}],
            "users": [{"name": "agent", "user": user or {"token": TOKEN}}],
        }
        (self.directory / "kubeconfig").write_text(json.dumps(config))
        return self.directory / "kubeconfig"

    def handle(self, method: str, path: str, query: dict[str, str], body: Any) -> Reply:
        if self.is_away:
            return 503, {"message": "the server is starting"}
        self.calls.append(("WATCH" if "watch" in query else method, path))
        if "watch" in query:
            return 200, None
        with self.objects.changed:
            self.reads += method == "GET"
            self.writes += method != "GET"
        answer = self.resources.answer if path.startswith(PREFIX) else self.objects.answer
        return self.intercept(method, path, body) or answer(method, path, query, body)
