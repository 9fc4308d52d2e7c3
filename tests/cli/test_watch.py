"""gpunode ps --watch on a pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import termios

import pytest
from conftest import passed_environment

HOME, END_OF_FRAME, LEAVE = b"\x1b[H", b"\x1b[J", b"\x1b[?7h\x1b[?25h\x1b[?1049l"
PATIENCE_SECONDS = 60


class Watch:
    def __init__(self, binary, root, size):
        self.master, self.terminal = os.openpty()
        termios.tcsetwinsize(self.terminal, size)
        self.settings = termios.tcgetattr(self.terminal)
        self.output = b""
        self.process = subprocess.Popen(
            [binary, "ps", "--watch", "--interval", "0.1", "--timeout", "600", "--root", root],
            stdin=self.terminal,
            stdout=self.terminal,
            env=passed_environment() | {"TERM": "xterm"},
            start_new_session=True,
        )

    def read_until(self, text, times=1):
        while self.output.count(text) < times:
            assert select.select([self.master], [], [], PATIENCE_SECONDS)[0], self.output
            self.output += os.read(self.master, 65536)


@pytest.fixture
def watch(binary, node):
    started = []

    def start(description, size=(24, 80)):
        started.append(Watch(binary, node(description).root, size))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        os.close(each.master)
        os.close(each.terminal)


@pytest.mark.parametrize("size", [(10, 40), (24, 80), (50, 160)], ids=str)
def test_frames_fit_and_overwrite_each_other(watch, size):
    pods = [{"name": f"pod-{n}-{'x' * 60}", "uses": [{"mib": 700}]} for n in range(20)]
    running = watch({"containers": pods}, size)
    running.read_until(HOME, times=4)
    assert b"\x1b[2J" not in running.output
    frame = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", running.output.split(HOME)[2].decode())
    rows = frame.split("\n")
    assert len(rows) <= size[0]
    assert max(map(len, rows)) <= size[1]
    assert "█" in frame
    assert ("more lines" in frame) == (size[0] < 50)


@pytest.mark.parametrize("hangs", [False, True], ids=["working", "hung"])
@pytest.mark.parametrize("ending", [b"q", signal.SIGINT, signal.SIGTERM], ids=repr)
def test_the_terminal_is_restored(watch, ending, hangs):
    running = watch({"driver": {"fault": {"kind": "hang"}}} if hangs else {})
    running.read_until(END_OF_FRAME, times=1 if hangs else 2)
    assert termios.tcgetattr(running.terminal) != running.settings
    if isinstance(ending, bytes):
        os.write(running.master, ending)
    else:
        running.process.send_signal(ending)
    running.read_until(LEAVE)
    assert running.process.wait(PATIENCE_SECONDS) == 0
    assert termios.tcgetattr(running.terminal) == running.settings
