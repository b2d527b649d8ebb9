"""The dashboard in tmux, on a made-up feed."""

import re
import sys

import pytest

from tests.views import fakes
from tests.views.terminal import terminal

COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3[0-8]|4[0-8]|9[0-7]|10[0-7])[;m]")


@pytest.fixture(autouse=True)
def tmux(need):
    need("tmux")


def dashboard(state="running", **options):
    return terminal(sys.executable, fakes.__file__, state, **options)


def test_keys_work_and_quitting_restores_the_terminal():
    with dashboard() as screen:
        screen.wait_for("● running", "IPC 0.80", "caught 5/7", "serial winepi", "Rules", "q quit")
        assert COLOUR.search(screen.screen("-e"))
        screen.press("c", "k", "t", "s")
        screen.wait_for("parallel minepi", "recent intervals", "by count")
        screen.press("/", "stal", "x", "BSpace", "Enter")
        screen.wait_for("/stal", lambda text: "/stalx" not in text and "updating" not in text)
        screen.press("Down", "Enter")
        screen.wait_for("0x1040 in walk_l1d_miss", "cycles at stake", "History")
        screen.press("p", "Down", "Enter")
        screen.wait_for("Phase 1", "sum_stall")
        screen.press("?")
        screen.wait_for("pause the view")
        screen.press("Escape")
        screen.wait_for("Episodes")
        screen.press("Space")
        screen.wait_for("view paused")
        screen.press("q")
        assert "Episodes" not in screen.wait_for("the dashboard returned", "status 0", "restored")
        assert (screen.value("alternate_on"), screen.value("cursor_flag")) == ("0", "1")


def test_it_fills_each_size_it_is_given():
    with dashboard(COLUMNS=80, LINES=24) as screen:
        screen.wait_for("Episodes")
        for width, height in ((160, 50), (40, 12), (12, 3), (100, 30), (80, 24)):
            screen.tmux("resize-window", "-x", width, "-y", height)
            if width >= 40:

                def filled(text, width=width, height=height):
                    lines = text.splitlines()
                    edges = len(lines[0]) == len(lines[height - 1]) == width - 1
                    return edges and lines[0].endswith("running") and lines[height - 1].endswith("q quit")

                screen.wait_for("l1d_miss* -> stall", filled)


def test_no_color_and_awkward_names_and_ctrl_c():
    with dashboard("awkward", NO_COLOR=1, width=140) as screen:
        screen.wait_for("$x^2$ [bold]b[/]", "缓存未命中", r"\x1b[2J\x1b]0;owned\x07 reached 12.5", "▸")
        assert not COLOUR.search(screen.screen("-e"))
        assert screen.value("pane_title") != "owned"
        screen.press("C-c")
        screen.wait_for("the dashboard returned", "status 0", "restored")
