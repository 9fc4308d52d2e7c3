"""The checks that CI makes on the sources and on the tests can fail, and say where."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
CHECK_DIRECTORIES = PROJECT / "tools/check_directories.py"
SOURCES = {
    "CMakeLists.txt": "add_component(base)\nadd_component(host HOT USES gpunode_base)\n"
    "add_component(side USES gpunode_base)\nadd_component(cli USES\n           gpunode_host)\n",
    "base/text.h": "#include <string>\n",
    "host/host.h": '#include "base/text.h"\n',
    "side/side.h": "namespace gpunode {\nstruct Link {};\nclass Host;\n}  // namespace gpunode\n",
    "side/wire.h": "namespace gpunode {\nclass Host;\nnamespace wire {\nstruct Link {};\n",
    "cli/cli.h": '#include "base/text.h"\n#include "host/host.h"\n',
    "cli/first.cpp": "namespace {\nstruct Options {};\nconstexpr std::array<int, 2> kSizes = {1, 2};\n"
    "std::function<int(int)> take(int count);\n}  // namespace\nint shared(int);\n",
    "cli/second.cpp": "int shared(long);\n",
    "host/other.cpp": "namespace {\nstruct Options {};\n}  // namespace\n",
}


def check(project, changes):
    for name, text in (SOURCES | changes).items():
        file = project / "src" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return subprocess.run([CHECK_DIRECTORIES], cwd=project, capture_output=True, text=True)


def test_passes_what_is_allowed(tmp_path):
    done = check(tmp_path, {})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("base/text.h", '\n#include "host/host.h"', "src/base/text.h:2: base may not include host/host.h"),
        ("host/deep/a.cpp", "#include <cli/cli.h>", "host may not include cli/cli.h"),
        ("cli/cli.h", '#include "../side/side.h"', "cli may not include ../side/side.h"),
        ("base/text.h", "namespace gpunode {\nclass Link : Base {", "side.h:2: rename gpunode::Link"),
        ("stray/a.cpp", "", "stray has no add_component"),
        (
            "cli/second.cpp",
            "namespace {\nclass Options {};",
            "second.cpp:2: rename Options, which src/cli/first",
        ),
        ("cli/second.cpp", "namespace {\nconst Strings kSizes{};", "rename kSizes"),
        ("cli/second.cpp", "namespace {\n[[nodiscard]] bool take(long count) {", "rename take"),
    ],
)
def test_names_what_is_not(tmp_path, file, text, complaint):
    done = check(tmp_path, {file: text})
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert complaint in line


def run_tests(*command, in_ci=False, **variables):
    """Leaves out the settings of the run that this test is part of."""
    variables |= {"PATH": os.environ["PATH"], "GPUNODE_CACHE": "/nonexistent"}
    variables |= {"GPUNODE_FORBID_SKIPS": "1"} if in_ci else {}
    return subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


PYTHON_SKIPS = {
    "call": "def test(): pytest.skip('no call')",
    "mark": "@pytest.mark.skipif(True, reason='no mark')\ndef test(): pass",
    "fixture": "@pytest.fixture\ndef it(): pytest.skip('no fixture')\ndef test(it): pass",
    "import": "pytest.importorskip('absent', reason='no import')",
    "xfail": "def test(): pytest.xfail('no xfail')",
    "gpu": "@pytest.mark.gpu\ndef test(): pytest.skip('no gpu')",
}


def test_a_skipped_python_test_fails_only_in_ci(tmp_path):
    for name in ("tests/conftest.py", "pyproject.toml"):
        shutil.copy(PROJECT / name, tmp_path)
    for name, code in PYTHON_SKIPS.items():
        (tmp_path / f"test_{name}.py").write_text(f"import pytest\n{code}\n")
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", tmp_path]

    done = run_tests(*command)
    assert (done.returncode, "5 skipped, 1 xfailed" in done.stdout) == (0, True), done.stdout
    done = run_tests(*command, in_ci=True)
    assert (done.returncode, "2 failed, 1 skipped, 3 errors" in done.stdout) == (1, True), done.stdout
    refused = {
        line.split()[-1] for line in done.stdout.splitlines() if line.startswith("GPUNODE_FORBID_SKIPS")
    }
    assert refused == set(PYTHON_SKIPS) - {"gpu"}


GOOGLE_TESTS = """#include <gtest/gtest.h>
TEST(Disk, IsRead) { SUCCEED(); }
TEST(Disk, IsWritten) { GTEST_SKIP(); }
TEST(Disk, DISABLED_IsErased) { FAIL(); }
TEST(Kernel, NeedsGpu) { GTEST_SKIP(); }
"""


def skips_that_fail(build):
    done = run_tests(PROJECT / "scripts/test", build, "unit")
    assert done.returncode == 0, done.stdout
    done = run_tests(PROJECT / "scripts/test", build, "unit", in_ci=True)
    assert done.returncode == 2, done.stdout
    return {line.partition("] ")[2].split()[0] for line in done.stdout.splitlines() if line.startswith("[")}


def test_a_skipped_googletest_fails_only_in_ci(tmp_path):
    compiler = ["g++", "-x", "c++", "-", "-o", tmp_path / "some_test", "-lgtest_main", "-lgtest"]
    subprocess.run(compiler, input=GOOGLE_TESTS, text=True, check=True)
    (tmp_path / "CTestTestfile.cmake").write_text(f'add_test(some "{tmp_path}/some_test")')
    assert skips_that_fail(tmp_path) == {"Disk.IsWritten", "Disk.DISABLED_IsErased"}


def test_abi_tests_without_their_headers_fail_only_in_ci(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(some NONE)\nenable_testing()\n"
        f'add_subdirectory("{PROJECT}/tests/abi" abi)\n'
    )
    configure = ["cmake", "-GNinja", f"-DGPUNODE_CACHE={tmp_path}", "-S", tmp_path, "-B", tmp_path / "build"]
    subprocess.run(configure, check=True)
    assert skips_that_fail(tmp_path / "build") == {"abi.nvml"}


@pytest.mark.parametrize(
    ("program", "pytest_does", "status", "output"),
    [
        ("__tsan_default_options", "true", 0, ""),
        ("__tsan_default_options", "false", 1, ""),
        ("__tsan_default_options", 'echo "data race" >"${GPUNODE%/*}/races/report.7"', 2, "data race"),
        ("another build", "true", 2, "was not built with the tsan preset"),
    ],
)
def test_a_race_fails_the_run_though_each_test_passed(tmp_path, program, pytest_does, status, output):
    (tmp_path / "gpunode").write_text(program)
    (tmp_path / "races").mkdir()
    (tmp_path / "races/report.1").write_text("of an earlier run")
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{pytest_does}\n")
    python.chmod(0o755)
    done = run_tests(PROJECT / "scripts/test", tmp_path, "races", PYTHON=python)
    assert (done.returncode, output in done.stdout) == (status, True), done.stdout
