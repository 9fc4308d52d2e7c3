"""The checks that CI makes on the sources can fail, and say where."""

import subprocess
from pathlib import Path

import pytest

CHECK_DIRECTORIES = Path(__file__).resolve().parents[2] / "tools/check_directories.py"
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
