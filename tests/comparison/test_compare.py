import csv
import json
import os
import re
import signal
from collections import Counter
from dataclasses import replace
from html import escape

import numpy as np
import pytest
from pytest import approx

import streamminer
from replay_tools.recording import write_recording
from simulator_adapters import open_trace
from streamminer import StreamMinerError, load_results, phases
from streamminer.api.traces import Reading
from streamminer.cli.main import main
from streamminer.comparison import compare
from streamminer.episodes.blocks.rules import BlockMining
from streamminer.errors import UsageError
from streamminer.events import Stream
from tests import naive
from tests.comparison import runs
from tests.comparison.test_blocks import naive_rules

PROGRAM = runs.program(1)
BEFORE, AFTER = runs.timed(PROGRAM, 2), runs.timed(PROGRAM, 3)


def pair_of(before, after, **options):
    return compare([(before, after)], top=None, **options).pairs[0]


def figures(changes):
    return {change.name: approx([change.instructions, change.before_cycles, change.after_cycles]) for change in changes}


@pytest.mark.parametrize(("seed", "sizes"), [(1, (10**6,)), (2, (1, 7, 2)), (3, (100, 3)), (4, (33,))])
def test_every_table_equals_the_definition(seed, sizes):
    program = runs.program(seed, 250)
    before, after = runs.timed(program, seed + 10), runs.timed(program, seed + 20, (0, 0, 0, 1, 5))
    found = compare([(runs.stream(before, sizes), runs.stream(after, (50, *sizes)))], top=None)
    pair, cycles = found.pairs[0], [runs.cycles_of_each(events) for events in (before, after)]
    assert figures([pair.overall]) == {"whole run": [250, sum(cycles[0]), sum(cycles[1])]}
    names = ["first" if pc < 0x140 else "second" if pc < 0x180 else "(no symbol)" for pc, _ in program]
    stacks = [streamminer.mine(runs.stream(events)).cycles.functions for events in (before, after)]
    charged = [{row.function or "(no symbol)": row.cycles for row in rows} for rows in stacks]
    assert figures(pair.functions) == {
        name: [own, charged[0][name], charged[1][name]] for name, own in Counter(names).items()
    }

    split = runs.split(before)
    numbers, order = runs.numbered(split)
    labels = [number for number, run in zip(order, split, strict=True) for event in run if event[1] == "commit"]
    blocks = runs.sums(labels, *cycles)
    assert figures(pair.blocks) == {f"block {number}": list(row) for number, row in blocks.items()}

    ratios = {number: round(first / second, 6) for number, (_, first, second) in blocks.items() if first and second}
    order = [number for number in order if number in ratios]
    change = {number: "up" if own >= 1.05 else "down" if own <= 0.95 else "same" for number, own in ratios.items()}
    expected = {
        (*rule, way): (frequency, frequency / sum(map(order.count, holders)))
        for rule, holders in naive_rules(numbers, BlockMining(found.measure)).items()
        for way, frequency in Counter(change[number] for number in order if number in holders).items()
    }
    assert {(row.before, row.episode, row.change): (row.frequency, row.confidence) for row in found.rules} == expected


def test_rates_are_per_instruction_and_count_each_event_of_a_type():
    def machine(misses, wait):
        period = [(0, "l1d_miss")] * misses + [(wait, "mispredict"), (wait + 1, "commit"), (wait + 1, "load")]
        return [(200 * turn + time, name, 0x100) for turn in range(300) for time, name in period]

    before, after = machine(1, 50), machine(3, 4)
    rates = {row.episode: row for row in pair_of(runs.stream(before), runs.stream(after)).by_rate}
    assert (rates["l1d_miss",].before_rate, rates["l1d_miss",].after_rate) == (1000, 3000)
    assert rates["l1d_miss",].function == "first"
    longer = [row for row in rates.values() if len(row.episode) > 1]
    assert longer
    for row in longer:
        counts = [naive.count("minepi", row.episode, "serial", [own[:2] for own in run], 32) for run in (before, after)]
        assert [row.before_rate, row.after_rate] == approx([1000 * count / 300 for count in counts])


def test_other_code_is_refused_with_the_place():
    other = [*PROGRAM[:99], (0x999, None), *PROGRAM[100:]]
    with pytest.raises(StreamMinerError, match=r"a and b are not the same program: instruction 100 .* 0x999"):
        pair_of(runs.stream(BEFORE, (30,), "a"), runs.stream(runs.timed(other, 1), (41,), "b"))
    pair = pair_of(runs.stream(BEFORE), runs.stream(runs.timed(other, 1)), max_instructions=99)
    assert figures([pair.overall])["whole run"].expected[0] == 99 == sum(block.instructions for block in pair.blocks)


@pytest.mark.parametrize("swap", [1, -1])
def test_a_run_cut_short_is_refused_unless_it_is_asked_for(swap):
    def both(length):
        return [runs.stream(BEFORE, name="long"), runs.stream(runs.timed(PROGRAM[:length], 3), (7,), "cut")][::swap]

    with pytest.raises(StreamMinerError, match=r"not the same program: cut ends after 300 .*max_instructions=300"):
        pair_of(*both(300))
    pair = pair_of(*both(300), max_instructions=300)
    assert pair.overall.instructions == 300 == sum(function.instructions for function in pair.functions)
    assert "cut ends first: its 398 instructions are compared" in pair_of(*both(398)).notes


@pytest.mark.parametrize(
    ("workload", "machine", "reason"),
    [
        ("sort", "wide", r"sort on narrow and sort on wide are not the same program: instruction [\d,]+ is at"),
        ("chase", "narrow", r"the first run \(chase on narrow\) and the second .* the same code on other data"),
    ],
)
def test_another_seed_is_refused(workload, machine, reason):
    with pytest.raises(StreamMinerError, match=reason):
        pair_of(runs.short(workload, "narrow"), runs.short(workload, machine, seed=2))


def test_a_moved_stack_or_other_pages_are_the_same_program():
    def moved(batch):
        pages = batch.values // 4096
        return replace(batch, values=batch.values + pages * 7 * 4096 + (pages % 3) * 24)

    after = runs.short("chase", "wide")
    pair = pair_of(runs.short("chase", "narrow"), replace(after, batches=map(moved, after)))
    assert pair.overall.instructions == 60_000


def test_a_cycle_cannot_be_found_in_streams():
    with pytest.raises(UsageError, match="only from files"):
        pair_of(runs.stream(BEFORE), runs.stream(AFTER), start=10)


def test_without_pcs_the_totals_must_agree():
    assert "no PCs" in pair_of(runs.stream(BEFORE, pcs=False), runs.stream(AFTER)).notes[0]
    with pytest.raises(StreamMinerError, match="ends after 300 instructions"):
        pair_of(runs.stream(BEFORE, pcs=False), runs.stream(runs.timed(PROGRAM[:300], 3), pcs=False))
    with pytest.raises(StreamMinerError, match=r"hold \d+ and \d+ load events"):
        pair_of(runs.stream(BEFORE, pcs=False), runs.stream(runs.timed(runs.program(7), 3), pcs=False))


@pytest.mark.parametrize("events", [[], [(1, "alarm", 0)]])
def test_a_run_without_instructions_is_refused(events):
    with pytest.raises(StreamMinerError, match="log: no instruction retires"):
        pair_of(runs.stream(BEFORE), runs.stream(events, name="log"))


def test_lost_events_are_refused():
    lossy = runs.stream(AFTER)
    lossy.status.lost_events = 1
    with pytest.raises(StreamMinerError, match="lost"):
        pair_of(runs.stream(BEFORE), lossy)


def test_several_cores_need_a_choice():
    def two_cores(events):
        (batch,) = runs.stream(events)
        doubled = batch[np.repeat(np.arange(len(batch)), 2)]
        return Stream([replace(doubled, cores=np.arange(len(doubled)) % 2)])

    with pytest.raises(StreamMinerError, match="`core`"):
        pair_of(two_cores(BEFORE), two_cores(AFTER))
    chosen = pair_of(two_cores(BEFORE), two_cores(AFTER), core=1)
    assert chosen.overall == pair_of(runs.stream(BEFORE), runs.stream(AFTER)).overall


def test_series_with_other_intervals_are_aligned():
    before = runs.series([(1000 * (turn + 1), 1000) for turn in range(40)])
    after = runs.series([(1000 * (turn + 1), 3000) for turn in range(13)])
    pair = pair_of(before, after)
    assert (pair.overall.instructions, pair.overall.before_ipc, pair.overall.after_ipc) == approx((39_000, 1, 3))
    assert [point[1:3] for point in pair.timeline] == [approx((1, 3))] * len(pair.timeline)
    assert not pair.blocks and not pair.by_rate


def test_the_chase_is_explained():
    pair = pair_of(*(runs.short("chase", machine, max_instructions=500_000) for machine in ("narrow", "wide")))
    assert (pair.functions[0].name, pair.functions[0].speedup) == ("walk_list", approx(1, abs=0.01))
    assert (pair.costliest[0].function, "miss" in " ".join(pair.costliest[0].episode)) == ("walk_list", True)
    by_function = {phase.where: phase.speedup for phase in pair.phases}
    assert by_function["walk_list"] < 1.1 < 2 < by_function["link_nodes"]
    for parts in (pair.phases, pair.functions, pair.blocks):
        assert sum(part.after_cycles for part in parts) == approx(pair.overall.after_cycles)


def test_a_phase_model_names_the_phases():
    model = phases.train(runs.short("mixed", "narrow", max_instructions=700_000, seed=2))
    both = (runs.short("mixed", machine, max_instructions=700_000) for machine in ("narrow", "wide"))
    fastest = max(pair_of(*both, phase_model=model).phases, key=lambda phase: phase.after_ipc)
    assert fastest.where == "multiply"


def test_gem5_pairs_match_their_statistics(shared):
    folder = shared / "traces" / "gem5"
    logs = [open_trace(folder / f"mixed.{own}.log.xz", elf=folder / "mixed.elf") for own in ("narrow", "wide")]
    pair = pair_of(*logs)
    for machine, cycles in (("narrow", pair.overall.before_cycles), ("wide", pair.overall.after_cycles)):
        statistics = (folder / f"mixed.{machine}.stats.txt").read_text()
        assert pair.overall.instructions == int(re.search(r"simInsts +(\d+)", statistics)[1])
        assert cycles == approx(int(re.search(r"numCycles +(\d+)", statistics)[1]), rel=1e-3)
    assert pair.functions[0].name == "chase"
    worse = {(row.function, row.cause): row for row in pair.function_causes if row.change > 0}
    assert (own := worse["qs.constprop.0", "mispredict"]).change > 5000
    assert (own.before_events, own.after_events) == (1649, 2315)


def test_results_survive_json_and_show_as_tables(tmp_path):
    found = compare([(runs.stream(BEFORE, name="<b>"), runs.stream(AFTER))], level_width=0.25)
    (tmp_path / "saved.json").write_text(found.to_json())
    assert load_results(tmp_path / "saved.json") == [found]
    assert found.frame("functions")["name"].to_list() == [function.name for function in found.pairs[0].functions]
    assert "<table" in found._repr_html_() and "<b>" not in found._repr_html_()
    assert escape(max(found.frame("rules")["then"][:10], key=len)) in found._repr_html_()


def test_the_tables_are_saved_whole_and_names_stay_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, events in (("a.smr", BEFORE), ("b.smr", AFTER)):
        write_recording(runs.stream(events, name="=run"), name)
    assert main(["compare", "a.smr", "b.smr"]) == 0
    shown = capsys.readouterr().out
    assert main(["compare", "a.smr", "b.smr", "--output", "all.jsonl", "--output", "all.csv", "--output", "model"]) == 0
    assert capsys.readouterr().out == shown
    rows = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    assert sum(row["instructions"] for row in rows if row["table"] == "blocks") == len(PROGRAM)
    assert sum(row["table"] == "rules" and bool(row["if"]) for row in rows) > 8
    assert next(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))["run"] == "'=run"
    assert main(["estimate", "a.smr", "--model", "model", "--output", "estimate.jsonl"]) == 0
    assert json.loads((tmp_path / "estimate.jsonl").read_text().splitlines()[0])["name"] == "whole run"


@pytest.mark.parametrize("option", ["--model", "--phase-model"])
def test_the_phase_model_has_both_names_and_is_not_replaced(tmp_path, monkeypatch, capsys, option):
    monkeypatch.chdir(tmp_path)
    write_recording(runs.short("sort", "narrow"), "a.smr")
    phases.train(runs.short("sort", "narrow")).save("model")
    assert main(["compare", "a.smr", "a.smr", option, "model", "--output", "model"]) == 2
    assert "is also an input" in capsys.readouterr().err


@pytest.fixture
def thesis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blocks").write_text("56\n562\n56 \n22\n")
    (tmp_path / "a").write_text("1 0.2\n2 1.0\n1 0.2\n3 1\n")
    (tmp_path / "b").write_text("1 0.2\n2 0.75\n1 0.4\n3 1.01\n")
    return ["compare", "a", "b", "--block-file", "blocks"]


@pytest.mark.parametrize(
    ("options", "changes"),
    [([], {"up", "down", "same"}), (["--level-width", "0.1", "--window", "none"], {"+1", "-2", "0"})],
)
def test_the_thesis_files_give_rules_and_changes(thesis, capsys, options, changes):
    assert main([*thesis, "--json", "--each-block-once", *options]) == 0
    rules = json.loads(capsys.readouterr().out)["rules"]
    own = {rule["change"]: (rule["frequency"], rule["confidence"]) for rule in rules if rule["then"] == ["5", "6"]}
    assert own == dict.fromkeys(changes, (1, 1 / 3))
    assert ["2", "2"] not in [rule["then"] for rule in rules]  # its block never ran
    assert main([*thesis, *options]) == 0
    assert "5 => 5 -> 6" in capsys.readouterr().out


def test_each_run_of_a_block_counts_as_in_the_thesis(thesis, tmp_path, capsys):
    (tmp_path / "a").write_text("1 1.0\n" * 100)
    (tmp_path / "b").write_text("1 1.3\n" * 99 + "1 0.7\n")
    assert main([*thesis, "--json", "--level-width", "0.25"]) == 0
    rules = json.loads(capsys.readouterr().out)["rules"]
    assert {rule["change"]: rule["confidence"] for rule in rules} == {"+1": 0.99, "-1": 0.01}


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [("1 1\n", "2 1\n", "run 1 is of block 1"), ("1 1\n", "1 1\n1 1\n", "1 and 2 runs"), ("9 1\n", "9 1\n", "lists 4")],
)
def test_thesis_files_that_disagree_are_refused(thesis, tmp_path, capsys, first, second, words):
    (tmp_path / "a").write_text(first)
    (tmp_path / "b").write_text(second)
    assert main(thesis) == 1
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        ["c"],
        ["--level-width", "0"],
        ["--level-width", "nan"],
        ["--top", "0"],
        ["--instructions", "0"],
        ["--output", "a"],
    ],
)
def test_impossible_options_are_usage_errors(thesis, capsys, options):
    assert main([*thesis[:3], *options]) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_ctrl_c_prints_what_was_read_and_saves_no_model(tmp_path, monkeypatch, capsys):
    for name, events in (("a.smr", BEFORE), ("b.smr", AFTER)):
        write_recording(runs.stream(events), tmp_path / name)
    monkeypatch.chdir(tmp_path)
    opened = Reading.open

    def interrupted(stream):
        (batch,) = stream
        os.kill(os.getpid(), signal.SIGINT)
        yield from (batch[:200], batch[200:])

    def open_interrupted(options, path, **changes):
        run = opened(options, path, **changes)
        return replace(run, batches=interrupted(run)) if path == "a.smr" else run

    monkeypatch.setattr(Reading, "open", open_interrupted)
    assert main(["compare", "a.smr", "b.smr", "--json", "--output", "model.json"]) == 1
    shown = json.loads(capsys.readouterr().out)["pairs"][0]
    assert shown["overall"]["instructions"] == sum(event[1] == "commit" for event in BEFORE[:200])
    assert not (tmp_path / "model.json").exists()
