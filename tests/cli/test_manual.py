"""The man pages in man, and completion in each real shell."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(gpunode completion bash)"),
    "zsh": (["zsh", "-f", "-i"], "autoload compinit; compinit -u -D; source <(gpunode completion zsh)"),
    "fish": (["fish", "--no-config", "-i"], "gpunode completion fish | source"),
}
# What is typed before Tab, and the words that the command then gets.
COMPLETIONS = {
    "doc": ["doctor"],
    "cdi gen": ["cdi", "generate"],
    "check mem": ["check", "memory"],
    "check net": ["check", "network"],
    "doctor --driver-r": ["doctor", "--driver-root"],
    "doctor --output j": ["doctor", "--output", "json"],
    "doctor --output=j": ["doctor", "--output=json"],
    "doctor --root cdi --fro": ["doctor", "--root", "cdi", "--from"],
    "doctor --from sav": ["doctor", "--from", "saved node.json"],
    "doctor --from=sav": ["doctor", "--from=saved node.json"],
    "doctor --root s": ["doctor", "--root", "sysroot"],
    "doctor --container sav": ["doctor", "--container", "sav"],
    "explain gpu-fell": ["explain", "gpu-fell-off-bus"],
    "completion --help z": ["completion", "--help", "zsh"],
    "manu": ["manu"],
}


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}: run scripts/setup shells")


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 60)[0], f"no {pattern} in {seen!r}"
        seen += os.read(terminal, 65536).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, binary, tmp_path):
    need(shell)
    command, load = SHELLS[shell]
    (tmp_path / "saved node.json").touch()
    (tmp_path / "sysroot").mkdir()
    # Stands in for gpunode, and shows the words of any command that the user enters.
    stand_in = tmp_path / "bin/gpunode"
    stand_in.parent.mkdir()
    stand_in.write_text(
        f'#!/bin/sh\ncase $* in complete | "completion {shell}") exec "{binary}" "$@" ;; esac\n'
        'IFS="|"; echo "got<$*>"\n'
    )
    stand_in.chmod(0o755)
    environment = {"PATH": f"{stand_in.parent}:{os.defpath}", "HOME": str(tmp_path), "TERM": "vt100"}
    (tmp_path / ".local/share/fish/generated_completions").mkdir(
        parents=True
    )  # or fish would start to fill it
    terminal, inner = pty.openpty()
    streams = {"stdin": inner, "stdout": inner, "stderr": inner}
    process = subprocess.Popen(["setsid", "--ctty", *command], cwd=tmp_path, env=environment, **streams)

    def enter(typed):
        os.write(terminal, f"{typed}\n".encode())
        words = read_until(terminal, r"(?s)got<([^\n]*?)>.*ready:")[1].split("|")
        return [word.removesuffix("/") for word in words]

    try:
        prompt = "function fish_prompt; echo ready:; end" if shell == "fish" else "PS1=ready:"
        enter(f"{prompt}; {load}; gpunode")
        assert {typed: enter(f"gpunode {typed}\t") for typed in COMPLETIONS} == COMPLETIONS
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(inner)


@pytest.mark.parametrize("typed", ["", "\n", "nonsense\n--x=\n", "doctor\n--root\n--\n=\n\n", "\0\n"])
def test_any_typed_words_get_an_answer(gpunode, typed):
    assert gpunode("complete", stdin=typed).stdout.splitlines()[0] in ("words", "files", "directories")


def test_each_command_has_a_page_with_its_flags(gpunode, tmp_path):
    need("man")
    gpunode("manual", tmp_path)
    pages = {page.stem: page for page in tmp_path.glob("gpunode*.1")}
    shown = subprocess.run(
        ["man", "--warnings=w", "--local-file", *pages.values()],
        env={"PATH": os.defpath, "LC_ALL": "C.UTF-8", "MANWIDTH": "200"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert shown.stderr == ""
    texts = dict(zip(pages, re.split(r"(?m)^NAME$", shown.stdout)[1:], strict=True))
    commands = [[]]
    for words in commands:
        flags, _, inner = gpunode(*words, "--help").stdout.partition("Subcommands:")
        text = texts.pop("-".join(["gpunode", *words]))
        for names in re.findall(r"(?m)^  (-[\w,-]+)", flags):
            assert names.replace(",", ", ") in text
        commands += [[*words, name] for name in re.findall(r"(?m)^  (\w\S*)", inner)]
    assert ["cdi", "generate"] in commands
    assert list(texts) == []


def test_manual_names_a_missing_directory(gpunode, tmp_path):
    assert str(tmp_path / "missing") in gpunode("manual", tmp_path / "missing", exits=[2]).stderr
