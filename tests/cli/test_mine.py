import csv
import json
import signal
import subprocess
import threading
from pathlib import Path

import click
import polars
import pytest

import streamminer
from streamminer import load_results
from streamminer.api.mining import MineOptions
from streamminer.cli.main import main
from streamminer.cli.terminal import run
from streamminer.events import Stream
from streamminer.options import Measure
from streamminer.results.episodes import EpisodeRow, Mined
from streamminer.results.run import Snapshot
from tests.running import last_json
from tests.streams import MANNILA, as_batch, random_events, write_trace, zipf_noise


@pytest.fixture
def mine(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trace(tmp_path / "trace.txt", MANNILA)

    def run(*arguments, trace="trace.txt", status=0):
        assert main(["mine", trace, *arguments]) == status
        return capsys.readouterr()

    return run


def test_json_has_the_documented_fields(mine):
    result = json.loads(mine("--json", "--kind", "parallel", "--window", "5", "--from", "29", "--to", "68").out)
    assert (result["events"], result["windows"], result["totals"]["A"]) == (25, 43, 4)
    [row] = [row for row in result["episodes"] if row["episode"] == ["A", "B"]]
    assert (row["count"], row["frequency"]) == (10, 10 / 43)
    assert [rule["confidence"] for rule in result["rules"] if (rule["if"], rule["then"]) == (["A"], ["A", "B"])] == [
        0.5
    ]


def test_thresholds_are_inclusive(mine):
    options = "--json", "--window", "5", "--max-length", "1"
    assert len(json.loads(mine(*options, "--min-count", "20").out)["episodes"]) == 4
    assert len(json.loads(mine(*options, "--min-frequency", str(24 / 41)).out)["episodes"]) == 1


def test_standard_input_and_an_empty_trace():
    assert last_json("mine", "-", input="1 a\n2 b\n")["totals"] == {"a": 1, "b": 1}
    empty = last_json("mine", "-", input="")
    assert [empty[name] for name in ("events", "windows", "totals", "episodes", "rules")] == [0, 0, {}, [], []]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--window", "0"], 2, "--window"),
        (["--window", "none"], 2, "winepi"),
        (["--window", "wide"], 2, "--window"),
        (["--count", "most"], 2, "--count"),
        (["--min-frequency", "2"], 2, "--min-frequency"),
        (["--min-confidence", "nan"], 2, "--min-confidence"),
        (["--max-length", "-1"], 2, "--max-length"),
        (["--max-length", "0"], 2, "--max-length"),
        (["--top", "0"], 2, "--top"),
        (["--from", "9", "--to", "3"], 2, "--to"),
        (["--rename", "A"], 2, "OLD=NEW"),
        (["--bounds", "3:x"], 2, "--bounds"),
        (["--output", "results.xls"], 2, ".csv"),
        (["--occurrences", "all.csv"], 2, "--pattern"),
        (["--frozen"], 2, "--model"),
        (["--min-length", "4"], 2, "--max-length"),
        (["--keep", "a"], 1, "near names: A"),
        (["--model", "missing"], 1, "missing"),
    ],
)
def test_mistakes_get_one_line(mine, arguments, status, words):
    printed = mine(*arguments, status=status)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert words in printed.err


@pytest.mark.parametrize(("text", "words"), [("1 a\n2 b\n1 c\n", "bad.txt:3"), ("1 a\n2 b\nx c\n", "bad.txt:3")])
def test_a_bad_trace_names_its_line(mine, tmp_path, text, words):
    (tmp_path / "bad.txt").write_text(text)
    printed = mine("--json", trace="bad.txt", status=1)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert words in printed.err


def test_names_stay_text_in_tables_and_the_terminal(mine, tmp_path):
    (tmp_path / "odd.txt").write_text("time,type\n1,=cmd()\n2,\x1b[31m[red]\n")
    printed = mine("--min-count", "1", "--output", "e.csv", "--rules-output", "r.parquet", trace="odd.txt")
    assert "\\x1b[31m[red]" in printed.out
    assert "\x1b" not in printed.out
    with (tmp_path / "e.csv").open(newline="") as file:
        assert "'=cmd()" in [row["episode"] for row in csv.DictReader(file)]
    assert polars.read_parquet("r.parquet")["if"].to_list() == ["=cmd()"]


def test_occurrences_and_intervals_are_exported(mine, tmp_path):
    result = json.loads(
        mine(
            "--pattern", "(A & B) -> C", "--count", "minepi", "--occurrences", "o.jsonl", "--interval", "20", "--json"
        ).out
    )
    rows = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert [(row["first_cycle"], row["last_cycle"]) for row in rows] == [(35, 38), (46, 50), (57, 61)]
    assert [interval["patterns"][0]["count"] for interval in result["intervals"]] == [1, 1, 1]


def test_saved_results_load_again(mine, tmp_path):
    mine("--count", "winepi,minepi", "--output", "saved.json")
    assert load_results("saved.json")[0].to_json() == (tmp_path / "saved.json").read_text().strip()


def test_a_bound_is_never_written_as_a_count(tmp_path):
    snapshot = Snapshot(results=(Mined(Measure(), windows=100, episodes=(EpisodeRow(("a",), 10, 0.1, upper=14),)),))
    (tmp_path / "saved.json").write_text(snapshot.to_json())
    [row] = json.loads(snapshot.to_json())["episodes"]
    assert (row["count"], row["count_bounds"]) == (None, [10, 14])
    assert snapshot.frame().select("count", "at_least", "at_most").row(0) == (None, 10, 14)
    assert load_results(tmp_path / "saved.json") == [snapshot]


def test_a_folder_gives_a_line_for_each_sound_trace(mine, tmp_path):
    (tmp_path / "runs").mkdir()
    for name, events in (("a", MANNILA), ("b", [(2, "x"), (1, "x")]), ("c", MANNILA[:3])):
        write_trace(tmp_path / "runs" / name, events)
    printed = mine("--json", "--jobs", "2", trace="runs", status=1)
    assert [json.loads(line)["events"] for line in printed.out.splitlines()] == [25, 3]
    assert "b:2" in printed.err


def test_ctrl_c_prints_the_results_so_far():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["streamminer", "mine", "-", "--interval", "10000"], text=True, **pipes) as miner:
        miner.stdin.write("".join(f"{time} a\n" for time in range(30_000)))
        miner.stdin.flush()
        assert "cycles 0 to 9,999" in miner.stdout.readline()
        miner.send_signal(signal.SIGINT)
        assert miner.wait(120) == 1
        assert "events, cycles 0 to" in miner.stdout.read()
        assert "Traceback" not in miner.stderr.read()


def test_ctrl_c_cuts_no_line_that_waits_on_a_full_pipe():
    times, types = zipf_noise(1, 3_000, 12, 2)
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(["streamminer", "watch", "-", "--json"], bufsize=0, **pipes) as miner:
        miner.stdin.write("".join(f"{time} t{name}\n" for time, name in zip(times, types, strict=True)).encode())
        printed = b""
        while len(printed.rpartition(b"\n")[2]) < 10_000:
            printed += miner.stdout.read(1_000)
        miner.send_signal(signal.SIGINT)
        lines = [json.loads(line) for line in (printed + miner.stdout.readall()).splitlines()]
    assert (lines[0]["final"], lines[-1]["final"]) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "heading", "rows"),
    [
        ([], "42 frequent episodes, none stands out; the most frequent follow", 15),
        (["--show", "surprising"], "42 frequent episodes, none stands out", 0),
        (["--sort", "count", "--top", "4"], "42 frequent episodes; top 4 by count", 4),
        (["--last", "A"], "42 frequent episodes, 7 match; by surprise", 7),
    ],
)
def test_the_heading_says_what_is_listed(mine, arguments, heading, rows):
    lines = mine("--max-length", "2", "--rules", "none", *arguments).out.splitlines()
    assert lines[3] == f"serial winepi, window 32: {heading}"
    assert len(lines[5:]) == rows


def test_a_named_rule_has_one_pair_of_brackets_a_side(mine):
    lines = mine("--pattern", "(A & B)[3] => ((A & B) -> C)[4]").out.splitlines()
    assert (lines[3], lines[-1].split(None, 1)) == (
        "serial winepi, window 32",
        ["33%", "(A & B)[3] => ((A & B) -> C)[4]"],
    )


def test_the_totals_of_a_series_are_called_intervals(mine, shared):
    assert mine(trace=str(shared / "traces/gem5/minor.stats.txt")).out.splitlines()[1].startswith("over ")


def test_results_of_version_1_still_load():
    [saved] = load_results(Path(__file__).parents[1] / "fixtures/results_v1.json")
    assert (saved.episodes[2].episode, saved.episodes[2].count, saved.rules[0].confidence) == (("miss", "stall"), 2, 1)


def test_a_file_is_not_read_far_past_the_range(mine, tmp_path):
    (tmp_path / "long.txt").write_text("".join(f"{time} a\n" for time in range(1_500_000)) + "0 goes_back\n")
    result = json.loads(mine("--to", "100", "--json", trace="long.txt").out)
    assert (result["events"], result["complete"]) == (100, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_results_so_far(number):
    def batches():
        signal.pthread_kill(threading.get_ident(), number)
        yield as_batch(MANNILA)
        raise AssertionError("read on after the signal")

    shown = []
    with pytest.raises(click.Abort):
        run(streamminer.mine, Stream(batches()), MineOptions(), shown.append)
    assert [(snapshot.events, snapshot.complete) for snapshot in shown] == [(25, False)]


def test_intervals_streamed_to_files_equal_those_kept_in_memory(tmp_path):
    events, options = as_batch(random_events(1)), {"interval": 20, "window": 4}
    kept = streamminer.mine(events, **options)
    saved = streamminer.mine(events, output=tmp_path / "run.json", rules_output=tmp_path / "rules.parquet", **options)
    assert len(kept.intervals) > 2 and not saved.intervals
    assert json.loads((tmp_path / "run.json").read_text()) == json.loads(kept.to_json())
    assert polars.read_parquet(tmp_path / "rules.parquet").equals(kept.frame("rules"))
