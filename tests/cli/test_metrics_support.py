"""Talks to a served gpunode, and reads its Prometheus text. Reading that also checks its form."""

import contextlib
import http.client
import re
import shutil
import socket
import subprocess
import time

PATIENCE_SECONDS = 120  # only a guard against waiting for ever
LIBRARIES = "usr/lib/x86_64-linux-gnu"
TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP"
LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
SERIES = re.compile(rf"(?P<name>\w+)(?:\{{(?P<labels>{LABEL}(?:,{LABEL})*)\}})? (?P<value>\S+)")


class Scrape:
    def __init__(self, text, log=""):
        self.text, self.log, self.series = text, log, []
        typed = []
        for line in text.splitlines():
            if line.startswith("# TYPE"):
                typed.append(line.split()[2])
            elif not line.startswith("# HELP"):
                found = SERIES.fullmatch(line)
                assert found and found["name"] == typed[-1], line
                labels = dict(re.findall(LABEL, found["labels"] or ""))
                self.series.append((found["name"], labels, float(found["value"])))
        assert len(typed) == len(set(typed)), "a metric comes twice"
        assert len({(name, *labels.items()) for name, labels, _ in self.series}) == len(self.series)

    def select(self, metric, **wanted):
        return [
            (labels, value)
            for name, labels, value in self.series
            if name == metric and wanted.items() <= labels.items()
        ]

    def value(self, metric, **wanted):
        [(_, value)] = self.select(metric, **wanted)
        return value

    def labels(self, metric, **wanted):
        [(labels, _)] = self.select(metric, **wanted)
        return labels

    def each(self, metric, label, **wanted):
        """The values, by one label."""
        return {labels.get(label): value for labels, value in self.select(metric, **wanted)}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.port = int(wait_for(lambda: re.search(r"listening on 127.0.0.1:(\d+)\D", log.read_text()))[1])

    def get(self, path):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)
        ) as client:
            client.request("GET", path)
            response = client.getresponse()
            return response.status, response.read().decode()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_SECONDS)

    def until(self, condition):
        def check():
            scrape = Scrape(self.get("/metrics")[1])
            return scrape if condition(scrape) else None

        return wait_for(check)

    def until_it_reads(self, *gpus):
        return self.until(lambda scrape: tuple(scrape.each(TEMPERATURE, "gpu")) == gpus)

    def until_holding(self, value):
        return self.until(lambda scrape: scrape.value("gpunode_holds_devices") == value)

    def samplers(self):
        search = ["pgrep", "--parent", str(self.process.pid), "gpunode-sample"]
        return subprocess.run(search, capture_output=True, text=True).stdout.split()


def install(source, target, *patterns):
    """As a package manager does: each file is replaced in one step."""
    for pattern in patterns:
        for file in source.root.glob(pattern):
            shutil.copy(file, target.root / "incoming", follow_symlinks=False)
            (target.root / "incoming").replace(target.root / file.relative_to(source.root))


def install_nvml(source, target):
    install(source, target, f"{LIBRARIES}/libnvidia-ml.so.*.*")
