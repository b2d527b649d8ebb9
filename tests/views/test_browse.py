"""`streamminer browse` on a real recording, in a real terminal."""

import json
import re

from streamminer.cli.main import main
from tests.views.terminal import terminal


def test_browsing_recounts_the_whole_recording_and_prints_the_results_asked_for(need, tmp_path, capsys):
    need("tmux")
    path = str(tmp_path / "run.smr")
    assert main(["simulate", "mixed", "--repeat", "2", "--output", path]) == 0
    capsys.readouterr()
    assert main(["mine", path, "--json", "--count", "minepi", "--top", "1"]) == 0
    top = json.loads(capsys.readouterr().out)["episodes"][0]
    with terminal("streamminer", "browse", path, "--top", 2, width=120, height=40) as screen:
        screen.wait_for("■ finished", "Rules", lambda text: re.search(r"phase 0━", text), seconds=300)
        screen.press("c")
        screen.wait_for("serial minepi", lambda text: "rereading" not in text and "updating" not in text, seconds=300)
        screen.press("Enter")
        screen.wait_for(" -> ".join(top["episode"]), f"count {top['count']:,}", "chase.c:29 in walk_list")
        screen.press("q")
        screen.wait_for("serial winepi", "status 0", "restored")


def test_without_a_terminal_it_names_the_command_to_use(capfd):
    assert main(["browse", "run.smr"]) == 2
    assert "use mine" in capfd.readouterr().err
