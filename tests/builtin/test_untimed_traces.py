"""The four formats without time, against line-by-line readers and against programs whose path is known."""

import lzma
import re
import struct
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from simulator_adapters import open_trace
from simulator_adapters.builtin import riscv, simulate
from simulator_adapters.builtin.program import load_program
from simulator_adapters.builtin.riscv import expand
from simulator_adapters.io import chunks
from streamminer.errors import StreamMinerError
from streamminer.events.operands import Executed
from tests.builtin.building import assemble, assert_same, count, listed, only, whole

FLOW = "call", "return", "branch_forward", "branch_backward", "branch_not_taken"


def record(pc, writes=(), reads=(), stores=(), loads=(), taken=0, room=2):
    def padded(values, length):
        return [*values, *[0] * (length - len(values))]

    fields = [*padded(writes, room), *padded(reads, 4), *padded(stores, room), *padded(loads, 4)]
    return struct.pack("<QBB6B6Q" if room == 2 else "<QBB8B6x8Q8x", pc, 0, taken, *fields)


def champsim(room=2):
    return b"".join(
        [
            record(0x100, [3], [4], stores=[0x900], loads=[0x800, 0x808], room=room),
            record(0x104, [26, 6], [26, 6], stores=[0x7F0], room=room),
            record(0x200, [26], [26, 25], room=room),
            record(0x202, [26], [26, 25], taken=1, room=room),
            record(0x210, [26, 6], [6], loads=[0x7F0], room=room),
            record(0x109, [26], [9], room=room),
        ]
        * 20
    )


LACKEY = b"""==7== Lackey, an example Valgrind tool
I  00000100,4
 M 00000800,8
I  00000104,5
 S 000007f0,8
I  00000200,2
I  00000202,2
I  00000200,2
I  00000202,2
I  00000204,1
 L 000007f0,8
I  00000109,3
"""
SPIKE = b"""warning: tohost and fromhost symbols not in ELF
core   0: >>>>  main
: core   0: 0x0000000080000000 (0x0008a683) lw      a3, 0(a7)
core   0: 3 0x0000000080000000 (0x0008a683) x13 0x0000000000000001 mem 0x0000000080001000
core   0: 0x0000000080000004 (0x0000e406) c.sdsp  ra, 8(sp)
core   0: 3 17 0x0000000080000004 (0xe406) mem 0x0000000080002008 0x0000000000000005
core   0: 0x0000000080000006 (0x0000c111) c.beqz  a0, pc + 4
core   0: 3 0x0000000080000006 (0xc111)
core   0: 0x0000000080000008 (0x00b5252f) amoadd.w a0, a1, (a0)
core   0: 3 0x0000000080000008 (0x00b5252f) x10 0x00000000 mem 0x0000000080003000 mem 0x0000000080003000 0x00000001
core   0: 0x000000008000000c (0x00008082) ret
core   0: 3 0x000000008000000c (0x8082)
core   0: 0x0000000080000100 (0x00000073) ecall
core   0: exception trap_machine_ecall, epc 0x0000000080000100
core   0:           tval 0x0000000000000000
core   0: 0x0000000080000200 (0x00000013) nop
core   0: 3 0x0000000080000200 (0x00000013)
"""
BRANCHES = b"0x4a0 1\n4b0 t\n0x4A0 0\n4a8 N\n"
SAMPLES = {"champsim": champsim(), "lackey": LACKEY, "spike": SPIKE, "branches": BRANCHES}


@pytest.fixture
def opened(tmp_path):
    def open_bytes(data, **options):
        (tmp_path / "trace").write_bytes(data)
        return open_trace(tmp_path / "trace", **options)

    return open_bytes


@pytest.mark.parametrize("room", [2, 4], ids=["standard", "cloudsuite"])
def test_champsim_branches_are_told_by_their_registers(opened, room):
    expected = [
        *[("load", 0x100, 0x800), ("load", 0x100, 0x808), ("store", 0x100, 0x900)],
        *[("store", 0x104, 0x7F0), ("call", 0x104, 0x200), ("branch_not_taken", 0x200, 0)],
        *[("branch_forward", 0x202, 0x210), ("load", 0x210, 0x7F0), ("return", 0x210, 0x109)],
        ("branch_backward", 0x109, 0x100),
    ]
    events = whole(opened(champsim(room)))
    assert count(events, "commit") == 120
    assert listed(events, "load", "store", *FLOW) == (expected * 20)[:-1]


def test_champsim_refuses_a_fork_and_names_a_damaged_record(opened):
    with pytest.raises(StreamMinerError, match="72-byte records"):
        whole(opened((record(0x100, [3]) + bytes(8)) * 100))
    batches = []
    with pytest.raises(StreamMinerError, match="record 121 is not"):
        batches.extend(opened(champsim() + bytes(64) + champsim()))
    assert count(whole(batches), "commit") == 120


def test_lackey_infers_the_flow_of_control_and_says_so(opened):
    stream = opened(LACKEY.replace(b"I  00000204", b"I am the program\nI  00000204"))
    assert listed(whole(stream), "load", "store", *FLOW) == [
        *[("load", 0x100, 0x800), ("store", 0x100, 0x800), ("store", 0x104, 0x7F0), ("call", 0x104, 0x200)],
        *[("branch_backward", 0x202, 0x200), ("branch_not_taken", 0x202, 0)],
        *[("load", 0x204, 0x7F0), ("return", 0x204, 0x109)],
    ]
    assert {stream.source.origins[name] for name in FLOW} == {"inferred"}
    assert any("first line 10" in note for note in stream.status.notes)


def test_lackey_counts_what_valgrind_counts(need, tmp_path):
    log = tmp_path / "true.log"
    subprocess.run([need("valgrind"), "--tool=lackey", "--trace-mem=yes", f"--log-file={log}", "true"], check=True)
    expected = re.search(r"guest instrs: +([\d,]+)", log.read_text())[1]
    assert count(whole(open_trace(log)), "commit") == int(expected.replace(",", ""))


@pytest.mark.parametrize("dropped", [rb"(?!)", rb".*: 0x.*\n", rb".*: 3 .*\n"], ids=["both", "commits", "-l"])
def test_spike_counts_each_retired_instruction_once(opened, dropped):
    log = re.sub(dropped, b"", SPIKE)
    events, base = whole(opened(log)), 0x8000_0000
    first, second, third = (base + 0x1000, base + 0x2008, base + 0x3000) if b"mem" in log else (0, 0, 0)
    assert (only(events, "commit").pcs - base).tolist() == [0, 4, 6, 8, 12, 0x200]
    assert listed(events, "load", "store", *FLOW) == [
        *[("load", base, first), ("store", base + 4, second), ("branch_not_taken", base + 6, 0)],
        *[("load", base + 8, third), ("store", base + 8, third), ("return", base + 12, base + 0x100)],
    ]
    assert count(events, "l1d_miss") == (3 if first else 0)


def test_lackey_says_that_it_cannot_see_calls_that_do_not_store(opened):
    for log, is_known in ((LACKEY, True), (b"I  00400000,4\nI  00400100,4\nI  00400004,4\n", False)):
        whole(stream := opened(log))
        assert any("calls and returns are unknown" in note for note in stream.status.notes) != is_known


def test_commits_need_no_core_before_them(opened):
    for log in (SPIKE, re.sub(rb".*: 0x.*\n", b"", SPIKE)):  # as CVA6's RVFI tracer writes them, and as BOOM does
        assert_same(whole(opened(re.sub(rb"core   0: 3 (17 )?", b"3 ", log))), whole(opened(log)))


def test_spike_s_vector_and_stack_instructions_have_every_access_that_is_logged(opened):
    log = b"""core   0: 3 0x00000100 (0x02057407) e64 m8 l3 v8  0x00 mem 0x00000900 mem 0x00000908 mem 0x00000910
core   0: 3 0x00000104 (0x100000ef) x1  0x00000108
core   0: 3 0x00000200 (0xb852) x2  0x000007f0 mem 0x000007fc 0x00000000 mem 0x000007f8 0x00000108
core   0: 3 0x00000202 (0xb842) mem 0x00000820 0x0000000000000000
core   0: 3 0x00000204 (0xac22) x8  0x00000001 x9  0x00000002
core   0: 3 0x00000206 (0xbe42) x1  0x00000108 x2  0x00000800 mem 0x000007f8
core   0: 3 0x00000108 (0xa082) x1  0x0000010a
core   0: 3 0x00000300 (0x00000013)
"""
    assert listed(whole(opened(log)), "load", "store", *FLOW) == [
        *[("load", 0x100, 0x900), ("load", 0x100, 0x908), ("load", 0x100, 0x910), ("call", 0x104, 0x200)],
        *[("store", 0x200, 0x7FC), ("store", 0x200, 0x7F8), ("store", 0x202, 0x820)],
        *[("load", 0x206, 0x7F8), ("return", 0x206, 0x108), ("call", 0x108, 0x300)],
    ]


def spike_lines(workload, instructions, core=0):
    program, events = load_program(workload), whole(simulate(workload, max_instructions=instructions))
    lines = []
    for name, pc, value in listed(events, "commit", "load", "store"):
        bits = int(program.memory.view("<u4")[(pc - program.base) // 4])
        lines.append(
            f"core {core:3}: 3 {pc:#010x} ({bits:#010x})" if name == "commit" else f"{lines.pop()} mem {value:#x}"
        )
    return [line.encode() + b"\n" for line in lines]


def test_a_spike_log_of_a_workload_gives_the_simulators_own_events(opened):
    events = whole(opened(b"".join(spike_lines("alias", 20_000)), machine="wide"))
    expected = whole(simulate("alias", "wide", max_instructions=20_000))
    end = expected.times[-1] - 100  # a log does not tell where its last instruction went
    assert_same(replace(events, cores=None)[events.times < end], expected[expected.times < end])


def test_spike_cores_are_timed_apart_and_merged_whatever_the_blocks(opened, monkeypatch):
    logs = spike_lines("sort", 3000), spike_lines("chase", 30_000, core=2), spike_lines("crc", 500, core=1)
    turns = [log[start : start + 500] for start in range(0, 30_000, 500) for log in logs[:2]] + [logs[2]]
    data = b"".join(line for turn in turns for line in turn)
    monkeypatch.setattr("simulator_adapters.builtin.timing.MAX_SKEW_CYCLES", 2000)
    events = whole(opened(data))
    for core, log in zip((0, 2, 1), logs, strict=True):
        assert only(events[events.cores == core], "commit").pcs.tolist() == [int(line.split()[3], 16) for line in log]
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 7001)
    assert_same(whole(opened(data)), events)


COMPRESSED = """addi s1, sp, 8; lw a0, 4(s1); sw a0, 4(s1); fld fa0, 8(s1); fsd fa0, 8(s1); addi t1, t1, 1; li t1, 3
addi sp, sp, 32; lui t1, 1; srli a0, a0, 1; andi a0, a0, 1; sub a0, a0, a1; and a0, a0, a1; j .+8; beqz a0, .+8
slli t1, t1, 2; lw t1, 8(sp); fld ft1, 8(sp); jr t1; ret; add t1, x0, t2; jalr t1; add t1, t1, t2; sw t1, 8(sp)
fsd ft1, 8(sp); """


@pytest.mark.parametrize(
    ("flags", "own"),
    [
        (["-march=rv32gc"], "c.jal .+8; flw fa0, 4(s1); fsw fa0, 4(s1); flw ft1, 4(sp); fsw ft1, 4(sp)"),
        (["-march=rv64gc", "-mabi=lp64"], "addiw t1, t1, 1; ld a0, 8(s1); sd a0, 8(s1); ld t1, 8(sp); addw a0, a0, a1"),
    ],
)
def test_compressed_instructions_are_described_like_their_full_forms(need, tmp_path, flags, own):
    def encoded(option, layout):
        text = COMPRESSED + (own if option == "rvc" else own.removeprefix("c."))
        program = assemble(need, tmp_path, f".option {option}\n{text}", *flags)
        subprocess.run([need("riscv64-unknown-elf-objcopy"), "-Obinary", program], check=True)
        return np.fromfile(program, layout).astype(np.int64)

    def described(words):
        piece, rows = Executed.blank(len(words), len(words)), np.full((len(words), 4), 64)
        rows[:, 1] = words
        riscv.describe(rows, *piece)
        reads = [{*int(packed).to_bytes(4)} - {0} for packed in piece.instructions["reads"]]
        return reads, piece.instructions[["kind", "writes", "accesses"]].tolist(), piece.accesses.tolist()

    halves, words = encoded("rvc", "<u2"), encoded("norvc", "<u4")
    assert len(halves) == len(words)
    assert described(expand(halves, np.full(len(halves), len(flags) == 2))) == described(words)


def test_branch_traces_take_either_spelling_and_infer_the_direction(opened):
    stream = opened(b"# gzip\r\n\r\n" + BRANCHES.replace(b"4b0 ", b"  4b0 \t ").replace(b"\n", b"\r\n").rstrip())
    taken = [("branch_forward", 0x4A0, 0x4B0), ("branch_backward", 0x4B0, 0x4A0)]
    assert listed(whole(stream), *FLOW) == [*taken, ("branch_not_taken", 0x4A0, 0), ("branch_not_taken", 0x4A8, 0)]
    assert (stream.source.origins["branch_forward"], stream.status.complete) == ("inferred", True)


def test_a_branch_trace_saved_as_a_table_gives_the_same_events(opened):
    table = b"gzip, first input\naddress;taken\n" + BRANCHES.replace(b" ", b";")
    assert_same(whole(opened(table)), whole(opened(BRANCHES)))


@pytest.mark.parametrize("name", ["lackey", "spike", "branches"])
def test_a_whole_last_line_needs_no_newline(opened, name):
    stream = opened(SAMPLES[name].rstrip())
    assert_same(whole(stream), whole(opened(SAMPLES[name])))
    assert stream.status.complete


@pytest.mark.parametrize("line", [b"0x4a0", b"0x4a0 2", b"0x4a0 10", b"0x4a0 7 1", b"0x4g0 1", b"t", b"4a0t"])
def test_a_bad_branch_line_is_named_after_the_lines_before_it(opened, line):
    batches = []
    with pytest.raises(StreamMinerError, match=r"trace:5: .* is not a branch"):
        batches.extend(opened(BRANCHES + line + b"\n" + BRANCHES, format="branches"))
    assert count(whole(batches), "commit") == 4


def test_a_damaged_spike_line_is_named(opened):
    with pytest.raises(StreamMinerError, match="trace:8: no `0xPC"):
        whole(opened(SPIKE.replace(b"6 (0xc111)", b"6 (0xchello")))


@pytest.mark.parametrize(
    ("name", "advice"), [("lackey", "--trace-mem=yes"), ("spike", "--log-commits"), ("branches", "hexadecimal PC")]
)
def test_a_log_without_instructions_says_what_to_add(opened, name, advice):
    with pytest.raises(StreamMinerError, match=advice):
        whole(opened(b"# nothing\n", format=name))


@pytest.mark.parametrize(("name", "kept"), [("champsim", 119), ("lackey", 7), ("spike", 5), ("branches", 3)])
def test_a_cut_trace_gives_everything_before_the_cut(opened, name, kept):
    stream = opened(SAMPLES[name][:-3], format=name)
    assert count(whole(stream), "commit") == kept
    assert not stream.status.complete
    assert any("cut off" in note for note in stream.status.notes)


@pytest.mark.parametrize("name", SAMPLES)
def test_cycles_are_marked_as_modelled_on_the_chosen_machine(opened, name):
    source = opened(SAMPLES[name], machine="wide").source
    assert (source.modelled_time, source.machine, source.origins["l1d_miss"]) == (True, "wide", "modelled")
    assert "commit" not in source.origins


@pytest.mark.parametrize("name", SAMPLES)
def test_block_edges_change_no_event(opened, monkeypatch, name):
    data = SAMPLES[name] * (100_000 // len(SAMPLES[name]))
    events = whole(opened(data))
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 101)
    batches = list(opened(data))
    assert len(batches) > 100
    assert_same(whole(batches), events)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_trace_is_read_in_order_or_refused(opened, name):
    random, sound = np.random.default_rng(8), np.frombuffer(SAMPLES[name], np.uint8)
    read = 0
    for trial in range(150):
        data, places = sound.copy(), random.integers(0, len(sound), 1 + trial % 5)
        data[places] = random.choice(sound if trial % 2 else np.arange(256), len(places))
        start = random.integers(len(data))
        try:
            read += len(whole(opened(np.delete(data, slice(start, start + trial % 3 * 9)).tobytes(), format=name))) > 0
        except StreamMinerError as error:
            assert "trace" in str(error)
    assert read


def real(shared, name):
    return lzma.decompress((shared / "traces" / name).read_bytes()), whole(open_trace(shared / "traces" / name))


def assert_found(events, **expected):
    for name, addresses in expected.items():
        found = only(events, name)
        assert (found.pcs if name == "commit" else found.values).tolist() == addresses, name


def found(pattern, text):
    return [int(digits, 16) for digits in re.findall(b"(?m)" + pattern, text)]


def test_the_real_spike_log(shared):
    text, events = real(shared, "spike/commits_and_disassembly.log.xz")
    assert_found(events, commit=found(rb": 3 (\w+)", text), load=found(rb"mem (\w+)$", text))
    assert_found(events, store=found(rb"mem (\w+) ", text))


def test_the_real_lackey_log(shared):
    text, events = real(shared, "lackey/gzip.txt.xz")
    assert_found(events, commit=found(rb"^I  (\w+)", text), load=found(rb"^ [LM] (\w+)", text))
    assert_found(events, store=found(rb"^ [SM] (\w+)", text))


def test_the_real_branch_trace(shared):
    text, events = real(shared, "branch/gzip.txt.xz")
    assert only(events, "branch_forward", "branch_backward").pcs.tolist() == found(rb"^(\w+) 1", text)
    assert only(events, "branch_not_taken").pcs.tolist() == found(rb"^(\w+) 0", text)


def test_the_real_champsim_traces(shared):
    data, events = real(shared, "champsim/standard.champsimtrace.xz")
    words = np.frombuffer(data, "<u8").reshape(-1, 8)
    stores, loads = words[:, 2:4], words[:, 4:]
    assert_found(events, commit=words[:, 0].tolist(), store=stores[stores > 0].tolist(), load=loads[loads > 0].tolist())
    with pytest.raises(StreamMinerError, match="72-byte"):
        real(shared, "champsim/fork_72_byte_records.xz")
