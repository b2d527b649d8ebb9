import re
import shlex
import subprocess
from pathlib import Path

from streamminer.cli.main import main

PAGE = Path(__file__).resolve().parents[2] / "docs" / "walkthrough.md"


def test_the_page_shows_what_its_commands_print(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    printed = []
    for language, block in re.findall(r"(?ms)^```(sh|text)\n(.*?)^```$", PAGE.read_text(encoding="utf-8")):
        if language == "text":
            assert [line for line in block.splitlines() if line.split() not in printed] == []
            continue
        for line in block.splitlines():
            program, *arguments = shlex.split(line)
            assert (main(arguments) if program == "streamminer" else subprocess.call(line, shell=True)) == 0
        printed = [line.split() for line in capsys.readouterr().out.splitlines()]
