import io
import itertools
import struct

import numpy as np
import pytest

from simulator_adapters.builtin import simulate
from simulator_adapters.builtin.catalogue import workload_path
from streamminer.errors import StreamMinerError, UsageError
from tests.builtin.building import EXIT, assemble, compile_main, count, listed, whole

WORD = 2**32
EDGES = [0, 1, 2, 7, 31, 32, 0x1234_5678, 0x7FFF_FFFF, 0x8000_0000, 0xFEDC_BA98, WORD - 7, WORD - 1]


def signed(value):
    return value - WORD if value >= WORD // 2 else value


def quotient(first, second):
    return int(signed(first) / signed(second))


OPERATIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "sll": lambda a, b: a << b % 32,
    "slt": lambda a, b: signed(a) < signed(b),
    "sltu": lambda a, b: a < b,
    "xor": lambda a, b: a ^ b,
    "srl": lambda a, b: a >> b % 32,
    "sra": lambda a, b: signed(a) >> b % 32,
    "or": lambda a, b: a | b,
    "and": lambda a, b: a & b,
    "mul": lambda a, b: a * b,
    "mulh": lambda a, b: signed(a) * signed(b) >> 32,
    "mulhsu": lambda a, b: signed(a) * b >> 32,
    "mulhu": lambda a, b: a * b >> 32,
    "div": lambda a, b: quotient(a, b) if b else -1,
    "divu": lambda a, b: a // b if b else -1,
    "rem": lambda a, b: signed(a) - signed(b) * quotient(a, b) if b else a,
    "remu": lambda a, b: a % b if b else a,
}
BRANCHES = {
    "beq": lambda a, b: a == b,
    "bne": lambda a, b: a != b,
    "blt": lambda a, b: signed(a) < signed(b),
    "bge": lambda a, b: signed(a) >= signed(b),
    "bltu": lambda a, b: a < b,
    "bgeu": lambda a, b: a >= b,
}


def cases():
    """(code that leaves a result in t2, that result)."""
    for a, b in itertools.product(EDGES, EDGES):
        operands = f"li t0, {a}; li t1, {b}"
        for name, operation in OPERATIONS.items():
            yield f"{operands}; {name} t2, t0, t1", operation(a, b)
        for name, holds in BRANCHES.items():
            yield f"{operands}; li t2, 1; {name} t0, t1, 1f; li t2, 0; 1:", holds(a, b)
    for a in EDGES:
        for name, b in itertools.product(["add", "slt", "sltu", "xor", "or", "and"], [-2048, -1, 0, 33, 1024, 2047]):
            yield f"li t0, {a}; {name} t2, t0, {b}", OPERATIONS[name](a, b % WORD)
        for name, b in itertools.product(["sll", "srl", "sra"], [0, 1, 31]):
            yield f"li t0, {a}; {name}i t2, t0, {b}", OPERATIONS[name](a, b)
        for name, layout in {"lb": "b", "lbu": "B", "lh": "h", "lhu": "H", "lw": "i"}.items():
            size, word = struct.calcsize(layout), struct.pack("<I", a)
            for at in range(0, 4, size):
                loaded = struct.unpack_from(f"<{layout}", word, at)[0]
                yield f"li t0, {a}; sw t0, -36(sp); {name} t2, {at - 36}(sp)", loaded
                stored = int.from_bytes(b"\x55" * at + word[:size] + b"\x55" * (4 - at - size), "little")
                fill = "li t2, 0x55555555; sw t2, -36(sp)"
                yield f"{fill}; li t0, {a}; s{name[1]} t0, {at - 36}(sp); lw t2, -36(sp)", stored
    yield "li t0, 5; add x0, t0, t0; fence; mv t2, x0", 0
    yield "1: auipc t2, 1; la t0, 1b; sub t2, t2, t0", 4096
    yield "la t0, 1f; jalr t0, 1(t0); nop; 1: la t2, 1b; sub t2, t2, t0", 4
    yield "li t2, 0; j 2f; 1: li t2, 9; j 3f; .skip 70000; 2: j 1b; 3:", 9
    yield "li t2, 0; j 2f; 1: li t2, 9; beqz x0, 3f; .skip 4000; 2: beqz x0, 1b; 3:", 9
    yield "li a7, 214; ecall; mv t2, a0", -38


def test_every_instruction_gives_what_the_specification_defines(need, tmp_path):
    codes, expected = zip(*cases(), strict=True)
    body = "\n".join(f"{code}; sw t2, 0(s0); addi s0, s0, 4" for code in codes)
    ending = f"li a0, 1; la a1, results; sub a2, s0, a1; li a7, 64; ecall; {EXIT}\n.bss\nresults: .skip 65536"
    console = io.BytesIO()
    whole(simulate(assemble(need, tmp_path, f"la s0, results\n{body}\n{ending}"), console=console))
    results = np.frombuffer(console.getvalue(), "<u4").tolist()
    assert dict(zip(codes, results, strict=True)) == {code: e % WORD for code, e in zip(codes, expected, strict=True)}


def test_events_name_each_instruction_with_its_address(need, tmp_path):
    text = "li t1, 2; 1: jal leaf; addi t1, t1, -1; bnez t1, 1b; j 2f; leaf: lw t2, 64(x0); sh t2, 70(x0); ret; 2: j 2b"
    events = whole(simulate(assemble(need, tmp_path, text, "-Ttext=0")))
    leaf = [("call", 4, 20), ("load", 20, 64), ("store", 24, 70), ("return", 28, 8)]
    names = "call", "load", "store", "return", "branch_forward", "branch_backward", "branch_not_taken"
    ending = [("branch_not_taken", 12, 0), ("branch_forward", 16, 32)]
    assert listed(events, *names) == [*leaf, ("branch_backward", 12, 4), *leaf, *ending]
    assert [pc for _, pc, _ in listed(events, "commit")] == [0, *[4, 20, 24, 28, 8, 12] * 2, 16]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lw t0, 0(x0)", "the address 0x0 is misaligned or outside memory"),
        ("sw t0, 16(sp)", "outside memory"),
        ("lw t0, 2(sp)", "misaligned"),
        (".word 0xffffffff", "0xffffffff is not an RV32IM instruction"),
        ("ebreak", "0x00100073 is not an RV32IM instruction"),
        ("ret", "pc 0x0: .* end the program with the exit system call"),
        ("li a0, -3; li a7, 93; ecall", "exited with status -3"),
        ("mv a1, sp; li a2, 17; li a7, 64; ecall", "outside memory"),
    ],
)
def test_a_fault_comes_after_the_events_before_it(need, tmp_path, text, message):
    batches = []
    with pytest.raises(StreamMinerError, match=message):
        batches.extend(simulate(assemble(need, tmp_path, f"nop; nop; {text}")))
    assert count(whole(batches), "commit") >= 2


@pytest.mark.parametrize(
    "flags", [["-march=rv64im", "-mabi=lp64"], ["-march=rv32imc"], ["-march=rv32imf", "-mabi=ilp32f"], ["-c"]]
)
def test_another_kind_of_program_is_refused_with_the_flags_to_use(need, tmp_path, flags):
    with pytest.raises(StreamMinerError, match="-march=rv32im -mabi=ilp32"):
        simulate(assemble(need, tmp_path, EXIT, *flags))


def test_a_program_too_spread_out_is_refused(need, tmp_path):
    with pytest.raises(StreamMinerError, match="within 1 GiB"):
        simulate(assemble(need, tmp_path, f"{EXIT}\n.data\n.word 1", "-Tdata=0x90000000"))


def test_a_damaged_program_runs_or_is_refused(tmp_path):
    sound, random, path = workload_path("sort").read_bytes(), np.random.default_rng(1), tmp_path / "damaged.elf"
    refused = 0
    for trial in range(120):
        data = np.frombuffer(sound, np.uint8).copy()
        data[random.integers(0, 200 if trial % 2 else len(data), 6)] = random.integers(0, 256, 6)
        path.write_bytes(data[: random.integers(len(data)) if trial % 10 == 0 else None])
        try:
            whole(simulate(path, max_instructions=2000))
        except StreamMinerError:
            refused += 1
    assert 0 < refused < 120


@pytest.mark.parametrize(
    "settings", [{"seed": -1}, {"seed": WORD}, {"repeat": 0}, {"scale": 0}, {"max_instructions": 0}]
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UsageError):
        simulate("sort", **settings)


def test_an_unknown_workload_lists_the_known():
    with pytest.raises(StreamMinerError, match="alias, chase"):
        simulate("srot")


def test_a_program_with_only_main_gets_start_up_code(need, tmp_path):
    events = whole(simulate(compile_main(need, tmp_path, 0), seed=10))
    assert count(events, "call") == count(events, "return") == 12
    with pytest.raises(StreamMinerError, match="exited with status 7"):
        whole(simulate(compile_main(need, tmp_path, 7), seed=10))
