from itertools import pairwise

import numpy as np
import pytest

from simulator_adapters.builtin import MACHINES
from simulator_adapters.builtin.catalogue import load_machine
from simulator_adapters.builtin.timing import TimingModel
from streamminer.errors import StreamMinerError
from streamminer.events import operands
from streamminer.events.operands import Executed
from tests.builtin.building import assert_same, count, listed, only, whole


def code(length, accesses=0, **fields):
    """Instructions that all sit in one cache line, unless given PCs."""
    piece = Executed.blank(length, accesses)
    piece.accesses["bytes"] = 4
    for name, values in ({"pc": 0x1000, "accesses": accesses // length} | fields).items():
        (piece.instructions if name in operands.INSTRUCTION.names else piece.accesses)[name] = values
    return piece


def run(piece, machine="narrow"):
    return whole(TimingModel(machine).run([piece]))


def cycles_each(piece, machine="narrow"):
    """Cycles per instruction over the second half."""
    times = only(run(piece, machine), "commit").times
    return (times[-1] - times[len(times) // 2 - 1]) / (len(times) // 2)


def machine_file(folder, text):
    (path := folder / "machine.toml").write_text(text)
    return path


@pytest.mark.parametrize(("machine", "width"), [("inorder", 1), ("narrow", 2), ("wide", 8)])
def test_independent_instructions_run_at_the_width(machine, width):
    assert cycles_each(code(1600), machine) == 1 / width


@pytest.mark.parametrize(("kind", "cycles"), [(operands.PLAIN, 1), (operands.MULTIPLY, 3), (operands.DIVIDE, 12)])
def test_a_chain_runs_at_its_latency(kind, cycles):
    assert cycles_each(code(1000, kind=kind, reads=5, writes=5), "wide") == cycles


def test_the_divider_and_the_memory_ports_are_shared():
    assert cycles_each(code(1000, kind=operands.DIVIDE), "wide") == 12
    assert cycles_each(code(3000, 3000, address=64), "wide") == 1 / 3


@pytest.mark.parametrize(("lines", "cycles"), [(8, 2), (1024, 2 + 12), (20_000, 2 + 12 + 80)])
def test_dependent_loads_take_the_latency_of_the_level_that_holds_them(lines, cycles):
    addresses = (np.arange(20_000) % lines + 1024) * 64
    assert cycles_each(code(20_000, 20_000, address=addresses, reads=5, address_reads=5, writes=5)) == cycles


def test_misses_overlap_up_to_the_miss_registers_and_the_reorder_buffer(tmp_path):
    loads = code(4000, 4000, address=(np.arange(4000) + 1024) * 64)
    assert cycles_each(loads) == 94 / 4
    assert cycles_each(loads, machine_file(tmp_path, "core.reorder_buffer = 2")) == (94 + 2) / 2


def test_misses_equal_those_of_a_plain_lru_hierarchy():
    random = np.random.default_rng(2)
    pcs, addresses = random.integers(1, 1 << 15, 20_000), random.integers(1 << 20, 3 << 19, 20_000)
    sets, expected = {}, {"l1i_miss": [], "l1d_miss": [], "l2_miss": []}

    def misses(name, size, ways, address):
        line = address // 64
        recent = sets.setdefault((name, line % (size // 64 // ways)), [])
        absent = line not in recent
        recent[:] = [line, *(other for other in recent if other != line)][:ways]
        expected[name] += [address] * absent
        return absent

    for pc, address in zip(pcs.tolist(), addresses.tolist(), strict=True):
        if misses("l1i_miss", 16384, 2, pc):
            misses("l2_miss", 262144, 8, pc)
        if misses("l1d_miss", 16384, 4, address):
            misses("l2_miss", 262144, 8, address)
    events = run(code(20_000, 20_000, pc=pcs, address=addresses, is_store=random.integers(0, 2, 20_000)))
    for name, missed in expected.items():
        assert sorted(only(events, name).values.tolist()) == sorted(missed)


def test_history_learns_a_pattern_that_a_bimodal_table_cannot_and_nothing_learns_noise():
    pattern = code(3000, kind=np.tile([operands.TAKEN, operands.TAKEN, operands.NOT_TAKEN], 1000))
    assert count(run(pattern), "mispredict") < 20
    assert count(run(pattern, "inorder"), "mispredict") >= 1000
    events = run(code(3000, kind=np.random.default_rng(3).choice([operands.NOT_TAKEN, operands.TAKEN], 3000)))
    assert 1400 < count(events, "mispredict") < 1600
    assert (only(events, "squash").times == only(events, "mispredict").times + 1).all()


def test_returns_are_predicted_as_deep_as_the_return_stack():
    sites = 0x1000 + 32 * np.arange(20)
    nest = code(40, kind=np.repeat([operands.CALL, operands.RETURN], 20), pc=np.r_[sites, sites])
    nest.instructions["target"][20:] = sites[::-1] + 4
    assert count(run(nest), "mispredict") == 20 - 8
    assert count(run(nest, "wide"), "mispredict") == 0


def test_an_indirect_jump_is_mispredicted_when_its_target_changes():
    assert count(run(code(6, kind=operands.INDIRECT_JUMP, target=[8, 8, 8, 16, 16, 8])), "mispredict") == 3


@pytest.mark.parametrize(("loaded", "speculation", "expected"), [(66, "true", 1), (68, "true", 0), (66, "false", 0)])
def test_a_load_that_overtakes_an_overlapping_store_is_caught_once(tmp_path, loaded, speculation, expected):
    piece = Executed.blank(30, 20)
    piece.instructions["pc"] = [4, 8, 12] * 10
    piece.instructions[0::3][["kind", "writes"]] = operands.DIVIDE, 5
    piece.instructions[1::3][["reads", "address_reads", "accesses"]] = 5, 5, 1
    piece.instructions[2::3]["accesses"] = 1
    piece.accesses[:] = [(64, 4, True), (loaded, 2, False)] * 10
    events = run(piece, machine_file(tmp_path, f"core.load_speculation = {speculation}"))
    assert listed(events, "load_misspeculation") == [("load_misspeculation", 12, loaded)] * expected


def random_code(length, seed):
    random = np.random.default_rng(seed)
    accesses = random.integers(0, 3, length)
    piece = Executed.blank(length, accesses.sum())
    for name, high in {
        "pc": 1 << 14,
        "target": 1 << 14,
        "reads": 8,
        "address_reads": 8,
        "writes": 8,
        "kind": 16,
    }.items():
        piece.instructions[name] = random.integers(0, high, length)
    piece.instructions["accesses"], piece.accesses["bytes"] = accesses, 4
    piece.accesses["address"] = 1 << random.integers(2, 40, accesses.sum())
    piece.accesses["is_store"] = random.integers(0, 2, accesses.sum())
    return piece


@pytest.mark.parametrize("machine", MACHINES)
def test_splitting_the_instructions_changes_no_event(machine):
    piece = random_code(3000, seed=4)
    before = [part.copy() for part in piece]
    edges = np.sort(np.random.default_rng(5).integers(0, 3000, 1000))
    access_edges = np.r_[0, np.cumsum(piece.instructions["accesses"], dtype=int)][edges]
    pieces = map(Executed, np.split(piece.instructions, edges), np.split(piece.accesses, access_edges))
    assert_same(whole(TimingModel(machine).run(pieces)), run(piece, machine))
    assert all((part == kept).all() for part, kept in zip(piece, before, strict=True))


def test_a_stall_spans_each_gap_of_eight_cycles_without_a_commit():
    events = run(random_code(3000, seed=6))
    commits = np.r_[0, only(events, "commit").times]
    gaps = [(int(a) + 1, int(b - a) - 1) for a, b in pairwise(commits) if b - a - 1 >= 8]
    stalls = only(events, "stall")
    assert list(zip(stalls.times.tolist(), stalls.values.tolist(), strict=True)) == gaps != []


def test_a_machine_file_changes_only_what_it_names(tmp_path):
    path = machine_file(tmp_path, "\ufeff[core]\r\nwidth = 4\r\n")
    assert load_machine(path) == load_machine("narrow") | {"core.width": 4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[core]\nwidht = 4", "unknown setting core.widht"),
        ("width = 4", "unknown setting width"),
        ("core.width = 0", "from 1 to 64"),
        ("core.width = true", "whole number"),
        ('l2.bytes = "1MB"', "whole number"),
        ("core.in_order = 1", "true or false"),
        ("l1d.bytes = 1000", "l1d.bytes must be"),
        ("l1d.ways = 64\nl1d.bytes = 64", "l1d.bytes must be"),
        ("predictor.counters = 100", "power of two"),
        ("[core", "not a TOML file"),
    ],
)
def test_a_bad_machine_file_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(StreamMinerError, match=f"machine.toml: .*{message}"):
        load_machine(machine_file(tmp_path, text))
