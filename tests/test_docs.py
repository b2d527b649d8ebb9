"""Runs the examples in the manual: each page's sh and python blocks, in order, in a folder of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))


RELEASE = "09ae4fe"
RELEASED_PAGES = ("api", "builtin", "comparing", "concepts", "episodes", "guarantees", "live", "phases", "simulators")
RELEASED_PAGES += ("counting", "views", "walkthrough")


def blocks(text):
    return re.findall(r"(?ms)^```(sh|python)\n(.*?)^```$", text)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page.read_text())], ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, need):
    run_examples(page.read_text(), tmp_path, need)


@pytest.mark.parametrize("name", RELEASED_PAGES)
def test_the_examples_of_the_released_manual_still_run(name, tmp_path, need):
    released = subprocess.run(
        [need("git"), "show", f"{RELEASE}:docs/{name}.md"], cwd=ROOT, capture_output=True, text=True
    )
    if released.returncode:
        pytest.skip("needs the history of the repository")
    page = ROOT / "docs" / f"{name}.md"
    current = blocks(page.read_text()) if page.exists() else []
    if not all(block in current for block in blocks(released.stdout)):  # else they have just been run
        run_examples(released.stdout, tmp_path, need)


def run_examples(text, tmp_path, need):
    program = ["import subprocess"]
    for language, code in blocks(text):
        if language == "sh" and re.search(r"(?m)^(cc|gcc|g\+\+) ", code):
            need("/usr/include/zmq.h")
        shell = f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        program.append(code if language == "python" else shell)
    command = [sys.executable, "-c", "\n".join(program)]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", re.sub(r"(?ms)^```.*?^```$", "", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
