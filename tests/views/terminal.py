"""A real terminal: a private tmux server that runs one command."""

import os
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Terminal:
    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def value(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_for(self, *wanted, seconds=30):
        """The screen, once it holds each text and satisfies each function."""
        deadline = time.monotonic() + seconds
        while True:
            screen = self.screen()
            if all(want(screen) if callable(want) else want in screen for want in wanted):
                return screen
            ended = "\nrestored" in screen and "restored" not in wanted
            assert time.monotonic() < deadline and not ended, f"no {wanted} in\n{screen}"
            time.sleep(0.1)


@contextmanager
def terminal(*command, width=80, height=24, **environment):
    """When the command ends, the screen shows its status and whether the terminal's settings are as they were."""
    settings = [f"{name}={value}" for name, value in environment.items()]
    line = shlex.join(["env", "-u", "NO_COLOR", "LANG=C.UTF-8", *settings, *map(str, command)])
    script = f'was=$(stty -g); {line}; echo "status $?"; [ "$was" = "$(stty -g)" ] && echo restored; exec cat'
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket's path
        opened = Terminal(f"{folder}/tmux")
        opened.tmux("new-session", "-d", "-x", width, "-y", height, "-c", ROOT, "sh", "-c", script)
        try:
            yield opened
        finally:
            opened.tmux("kill-server")
