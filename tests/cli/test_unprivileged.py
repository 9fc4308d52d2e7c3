"""Without root, gpunode names what it could not check, and takes none of it for a fault."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import passed_environment
from gpusim import build_node

NOBODY = 65534
pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or "FAKEROOTKEY" in os.environ, reason="needs root, to become another user"
)


@pytest.fixture(scope="module")
def as_nobody(binary, sim_libraries):
    # pytest's own directories, and perhaps the checkout, are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        program = shutil.copy(binary, directory)
        built = build_node({"containers": [{"uses": [{}]}]}, directory / "node", sim_libraries)
        closed = ["dev/kmsg", "run/containerd", "var/lib/kubelet", "proc/*/environ", "proc/*/fd"]
        for path in (path for pattern in closed for path in built.root.glob(pattern)):
            path.chmod(0o700)

        def run(*args):
            done = subprocess.run(
                [program, *args, "--root", built.root, "--output", "json"],
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                cwd=directory,
                env=passed_environment(),
                stdout=subprocess.PIPE,
                timeout=60,
            )
            return done.returncode, json.loads(done.stdout)

        yield run


def test_doctor_names_what_is_closed(as_nobody):
    code, report = as_nobody("doctor")
    assert (code, report["findings"]) == (0, [])
    reasons = " ".join(gap["reason"] for gap in report["unchecked"])
    for words in ["/dev/kmsg", "/run/containerd", "Permission denied"]:
        assert words in reasons


def test_a_pod_that_cannot_be_examined_is_unknown(as_nobody):
    code, report = as_nobody("doctor", "--pod", "ml/train-0")
    assert (code, report["verdict"]) == (3, "unknown")


def test_ps_still_names_the_pod(as_nobody):
    code, result = as_nobody("ps")
    assert code == 0
    assert [process["pod"]["name"] for process in result["processes"]] == ["train-0"]
    assert "allocations" in [gap["area"] for gap in result["unchecked"]]


def test_holders_are_not_called_complete(as_nobody):
    code, result = as_nobody("ps", "--holders")
    assert code == 3
    assert "holders" in [gap["area"] for gap in result["unchecked"]]
