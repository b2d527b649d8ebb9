"""The worked examples of Maden's thesis, "Data Mining on Architecture Simulation"."""

import json

import pytest

from streamminer.cli.main import main


def printed(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_experiment_4_gives_counts_and_confidences_within_each_block(tmp_path, capsys):
    """Example 4.3.4.1. Of the windows of 3 over `556622`, four hold a 5, two `5 -> 6`, and one `5 -> 6 -> 6`."""
    (tmp_path / "blocks").write_text("556622\n21\n56\n")
    found = printed(capsys, "blocks", tmp_path / "blocks", "--format", "maden-blocks", "--window", 3)
    rules = {("".join(rule["if"]), "".join(rule["then"])): rule for rule in found["rules"]}
    within = {key: (rule["blocks"], rule["counts"], rule["confidences"]) for key, rule in rules.items()}
    assert within["5", "56"] == ([1, 3], [2, 2], [2 / 4, 2 / 3])
    assert within["56", "566"] == ([1], [1], [1 / 2])
    assert within["2", "21"] == ([2], [2], [2 / 3])
    assert rules["5", "56"]["confidence"] == 1 / 2  # Experiment 5


@pytest.mark.parametrize(
    ("last_block", "options", "expected"),
    [
        (1, [], {"+1": (99, 0.99), "-1": (1, 0.01)}),
        (2, [], {"+1": (99, 0.99), "-1": (1, 0.01)}),
        (2, ["--each-block-once"], {"+1": (1, 0.5), "-1": (1, 0.5)}),
    ],
)
def test_experiment_6_counts_each_run_of_a_block(tmp_path, capsys, last_block, options, expected):
    (tmp_path / "blocks").write_text("556622\n5622\n")
    (tmp_path / "a").write_text("1 1.0\n" * 99 + f"{last_block} 2.0\n")
    (tmp_path / "b").write_text("1 2.0\n" * 99 + f"{last_block} 1.0\n")
    files = tmp_path / "a", tmp_path / "b", "--block-file", tmp_path / "blocks"
    rules = printed(capsys, "compare", *files, "--level-width", 0.9, "--top", 100, *options)["rules"]
    assert {
        own["change"]: (own["frequency"], own["confidence"]) for own in rules if own["then"] == ["5", "6"]
    } == expected


def test_experiment_3_adds_an_event_where_the_class_of_ipc_changes(tmp_path, capsys):
    (tmp_path / "cycles").write_text("14 0.5\n12 0.9\n12 14 2.25\n11 3\n12 0.4\n12 0.4\n")
    options = "--format maden-cycles --ipc-events --ipc-period 1 --ipc-max 8 --max-length 1 --top 10"
    episodes = printed(capsys, "mine", tmp_path / "cycles", *options.split(), "--count", "minepi")["episodes"]
    counts = {own["episode"][0]: own["count"] for own in episodes}
    assert (counts["ipc_up"], counts["ipc_down"]) == (2, 1)
