"""As much of a Kubernetes API server as one node's agent uses, over real TLS on loopback."""

import http.server
import json
import ssl
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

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
    server: "ApiServer"

    def answer(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        is_known = self.headers["Authorization"] == f"Bearer {TOKEN}" or self.connection.getpeercert()
        status, reply = self.server.handle(self.command, self.path, body) if is_known else (401, {})
        text = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(text), text))

    do_GET = do_PATCH = do_POST = answer

    def log_message(self, format: str, *args: Any) -> None:
        pass


class ApiServer(http.server.ThreadingHTTPServer):
    def __init__(self, directory: Path, node_name: str, names: str = "IP:127.0.0.1") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.directory, self.node_path = directory, f"/api/v1/nodes/{node_name}"
        self.authority = make_certificate(directory / "authority")
        own = make_certificate(directory / "server", names, self.authority)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(f"{own}.crt", f"{own}.key")
        self.tls.load_verify_locations(f"{self.authority}.crt")
        self.tls.verify_mode = ssl.CERT_OPTIONAL
        self.socket = self.tls.wrap_socket(self.socket, server_side=True)
        self.labels: dict[str, str] = {}
        self.condition: dict[str, str] = {}
        self.events: list[Any] = []
        self.reads = self.writes = 0
        self.is_away = False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client may hang up at any time
            raise

    def close(self) -> None:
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

    def handle(self, method: str, path: str, body: Any) -> tuple[int, Any]:
        if self.is_away:
            return 503, {"message": "the server is starting"}
        if (method, path) == ("PATCH", self.node_path):
            merged = self.labels | body["metadata"]["labels"]
            self.labels = {key: value for key, value in merged.items() if value is not None}
        elif (method, path) == ("PATCH", f"{self.node_path}/status"):
            self.condition = self.condition | body["status"]["conditions"][0]
        elif method == "POST" and path.endswith("/events"):
            self.events.append(body)
        elif (method, path) != ("GET", self.node_path):
            return 404, {"message": f"{path} is not found"}
        self.reads += method == "GET"
        self.writes += method != "GET"
        return 200, {"metadata": {"labels": self.labels}, "status": {"conditions": [self.condition]}}
