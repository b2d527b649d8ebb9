import csv
import json
import random
from collections import Counter, defaultdict
from itertools import combinations, product

import numpy as np
import pytest

from replay_tools.recording import write_recording
from streamminer import Miner
from streamminer.cli.main import main
from streamminer.episodes.blocks import BlockTable, listed_blocks
from streamminer.episodes.blocks import rules as block_rules
from streamminer.episodes.blocks.rules import BlockMining
from streamminer.episodes.blocks.splitting import MAX_BLOCKS, BlockSplitter
from streamminer.events import Batch
from streamminer.options import COUNTS, KINDS, Measure
from tests import naive
from tests.comparison import runs
from tests.streams import as_batch, in_pieces, random_events, write_trace


def table_of(batches, *arguments, **options):
    table = BlockTable(*arguments, **options)
    for batch in batches:
        table.update(batch)
    table.finish()
    return table.snapshot()


def naive_rules(sequences, mining):
    measure, holders = mining.measure, defaultdict(list)
    for number, sequence in enumerate(sequences, 1):
        events = list(enumerate(name for name in sequence if name != "commit"))
        counts = naive.frequent(measure.count, measure.kind, events, measure.window, mining.max_length)
        for whole, count in counts.items():
            sizes = range(1, len(whole))
            parts = {part for size in sizes for part in combinations(whole, size)}
            for part in {whole[:size] for size in sizes} if measure.kind == "serial" else parts:
                if count >= mining.min_count and count / counts[part] >= mining.min_confidence:
                    holders[part, whole].append(number)
    return {rule: tuple(numbers) for rule, numbers in holders.items()}


@pytest.mark.parametrize(("count", "kind", "strict"), list(product(COUNTS, KINDS, [False, True])))
def test_blocks_and_rules_equal_the_definition(count, kind, strict):
    events = random_events(f"{count}{kind}", 150, "aaabbcd")
    mining = BlockMining(Measure(count, kind, 4), 3, 1 + strict, 0.6 * strict)
    numbers, order = runs.numbered(runs.split(events, "d", gap=9))
    found = table_of(in_pieces(events, 1), mining, ["d"], 9)
    assert {block.events: block.number for block in found.blocks} == numbers
    assert {block.number: block.runs for block in found.blocks} == Counter(order)
    assert found.rules
    assert {(rule.before, rule.episode): rule.blocks for rule in found.rules} == naive_rules(numbers, mining)
    assert all(rule.confidence == 1 / len(rule.blocks) for rule in found.rules)


@pytest.mark.parametrize("seed", range(4))
def test_batches_and_snapshots_on_the_way_change_nothing(seed):
    events = random_events(seed, 20, gaps=(1, 40)) + [
        (2**46 + time, name) for time, name in random_events(0, 200, ["commit", "load", "call"], (0, 1, 40))
    ]
    events.sort(key=lambda event: event[0])
    table = BlockTable()
    for batch in in_pieces(events, seed):
        table.update(batch)
        table.update(Batch.empty())
        table.snapshot(top=3)
    table.finish()
    whole = table_of([as_batch(events)])
    assert table.snapshot() == whole
    assert table.snapshot(top=4).rules == whole.rules[:4]


def test_a_silence_splits_a_log_but_not_a_program():
    log = table_of([as_batch([(0, "a"), (31, "b"), (63, "a")])])
    assert [block.events for block in log.blocks] == [("a", "b"), ("a",)]
    program = table_of([as_batch([(0, "commit"), (1, "l2_miss"), (99, "commit"), (99, "call")])])
    assert [(block.events, block.ipc) for block in program.blocks] == [(("commit", "l2_miss", "commit", "call"), 0.02)]
    assert [rule.episode for rule in program.rules] == [("l2_miss", "call")]


def test_blocks_without_an_end_are_cut_and_noted():
    found = table_of([as_batch([(time, "a") for time in range(600)])])
    assert [(len(block.events), block.runs) for block in found.blocks] == [(256, 2), (88, 1)]
    assert "--boundary" in found.notes[0]


def test_a_full_table_still_finds_the_blocks_it_has():
    digits = np.arange(MAX_BLOCKS + 5)[:, None] // 10 ** np.arange(5) % 10
    types = np.column_stack([digits, np.full(len(digits), 10)]).ravel()
    splitter, batch = BlockSplitter(["end"]), Batch(np.arange(len(types)), types, (*"0123456789", "end"))
    expected = [*range(1, MAX_BLOCKS + 1), 0, 0, 0, 0, 0]
    assert splitter.update(batch).numbers.tolist() == expected == splitter.update(batch).numbers.tolist()


def test_mining_stops_at_its_limit_and_says_so(monkeypatch):
    monkeypatch.setattr(block_rules, "MAX_HOLDINGS", 10)
    rng = random.Random(1)
    found = listed_blocks(["".join(rng.choices("abc", k=4)) for _ in range(300)])
    assert found.notes == ("too many rules: only the first 256 of 300 blocks were mined",)


def test_a_miner_gives_the_same_table():
    batches, miner = list(runs.short("sort", "narrow", max_instructions=5000)), Miner(blocks=True)
    for batch in batches:
        miner.update(batch)
    miner.finish()
    assert miner.snapshot().blocks == table_of(batches)


def test_the_command_takes_a_thesis_block_file(tmp_path, capsys):
    (tmp_path / "blocks.txt").write_text("556622\r\n5622\r\n\r\n6655\r\n")
    assert main(["blocks", str(tmp_path / "blocks.txt"), "--format", "maden-blocks", "--json"]) == 0
    rules = {"".join(rule["then"]): rule for rule in json.loads(capsys.readouterr().out)["rules"]}
    assert (rules["56"]["blocks"], rules["56"]["confidence"]) == ([1, 2], 0.5)
    assert (rules["65"]["blocks"], rules["65"]["confidence"]) == ([3], 1)


def test_the_command_saves_names_as_text(tmp_path, capsys):
    trace = write_trace(tmp_path / "run.txt", enumerate(["=a", "b\x1b", "end", "=a", "end"]))
    assert main(["blocks", str(trace), "--boundary", "end", "--output", str(tmp_path / "rules.csv")]) == 0
    assert "\x1b" not in capsys.readouterr().out
    rows = list(csv.reader((tmp_path / "rules.csv").open()))
    assert rows[0] == ["if", "then", "block", "confidence", "count_in_block", "confidence_in_block"]
    assert [row[:4] for row in rows[-2:]] == [["'=a", "'=a -> end", "1", "0.5"], ["'=a", "'=a -> end", "2", "0.5"]]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [(["--boundary", "ned"], 1, "near names: end"), (["--gap", "0"], 2, "--gap"), (["--core", "each"], 2, "--core")],
)
def test_mistakes_get_one_line(tmp_path, capsys, options, status, words):
    assert main(["blocks", str(write_trace(tmp_path / "run.txt", [(1, "end")])), *options]) == status
    assert words in capsys.readouterr().err


def test_a_series_is_refused(tmp_path, capsys):
    write_recording(runs.series([(1000, 500)]), tmp_path / "run.smr")
    assert main(["blocks", str(tmp_path / "run.smr")]) == 1
    assert "no order of events" in capsys.readouterr().err


def test_an_empty_trace_has_no_blocks(tmp_path, capsys):
    assert main(["blocks", str(write_trace(tmp_path / "run.txt", []))]) == 0
    assert capsys.readouterr().out == "0 program blocks in 0 runs\n"


def test_the_instructions_of_two_cores_are_not_mixed_into_blocks(tmp_path, capsys):
    rows = [f"{time},{name},{core}" for time in range(9) for core in (0, 2) for name in ("commit", "call")]
    (tmp_path / "run.csv").write_text("\n".join(["time,type,core", *rows, ""]))
    assert main(["blocks", str(tmp_path / "run.csv")]) == 1
    assert "cores 0, 2 retire instructions: pick one with --core" in capsys.readouterr().err
    assert main(["blocks", str(tmp_path / "run.csv"), "--core", "2"]) == 0
    assert "1 program block in 9 runs" in capsys.readouterr().out


def test_blocks_and_rules_show_in_a_notebook():
    html = listed_blocks([("<a>", "b"), ("b", "b")], BlockMining())._repr_html_()
    assert html.count("<table") == 2 and "&lt;a&gt; -&gt; b" in html and "<a>" not in html
