"""Runs the examples in the manual: each page's sh and python blocks, in order, in a folder of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))


def blocks(page, language):
    return re.findall(rf"(?ms)^```({language})\n(.*?)^```$", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh|python")], ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, need):
    program = ["import subprocess"]
    for language, code in blocks(page, "sh|python"):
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
