"""The built-in simulator, the cost of attaching to VexRiscv, and the readers of traces without time."""

import json
import re
import resource
import struct
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from simulator_adapters import builtin, open_trace, rtl
from simulator_adapters.builtin.interpreter import Interpreter
from simulator_adapters.builtin.program import load_program
from streamminer.events import Batch
from streamminer.wire.subscriber import Subscriber
from tests.benchmarks.harness import STREAMMINER, Row, Timing, scratch, timed, timed_command

ROW = partial(Row, unit="instructions")


def commits(stream):
    return sum(int(np.count_nonzero(batch.types == batch.names.index("commit"))) for batch in stream if len(batch))


def drain(opener):
    for _ in opener():
        pass


def built_in_rows():
    def interpret():
        return sum(len(piece.instructions) for piece in Interpreter(load_program("mixed"), None).run())

    untimed = timed(interpret, interpret())

    def row(interface, title, timing):
        return ROW("built-in simulator", interface, title, timing, "its interpreter, without timing", untimed)

    for workload, machine in (("mixed", "narrow"), ("mixed", "wide"), ("chase", "wide"), ("graph", "inorder")):
        opener = partial(builtin.simulate, workload, machine)
        yield row("API", f"{workload}, {machine}", timed(partial(drain, opener), commits(opener())))
    for count in (5_000_000, 50_000_000):
        command = [STREAMMINER, "simulate", "mixed", "--repeat", "100", "--max-instructions", str(count)]
        title = f"mixed, {count // 10**6}M instructions"
        with tempfile.TemporaryDirectory() as folder:
            recording = timed_command([*command, "--output", f"{folder}/run.smr"], count, repeats=1)
        yield row("command", f"{title}, recorded", recording)
    with tempfile.TemporaryDirectory() as folder, Subscriber(endpoint := f"ipc://{folder}/events") as miner:
        start = time.perf_counter()
        with subprocess.Popen([*command, "--endpoint", endpoint]):
            assert commits(miner.stream) == count
        yield row("live", f"{title}, wall time", Timing(count, time.perf_counter() - start, recording.peak_megabytes))


def run_core(program, endpoint):
    """The core's own counters, and its wall and CPU time from its first cycle until it has ended."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with rtl.Core(program, endpoint, subprocess.DEVNULL) as core:
        time.sleep(0.3)  # for the miner to connect
        start = time.perf_counter()
        core.start()
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{core.process.pid}/status").read_text())[1]) / 1024
        assert core.process.wait() == 0
        wall, totals = time.perf_counter() - start, core.totals()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    cycles = totals.pop("cycles")
    return totals, (Timing(cycles, wall, peak), Timing(cycles, cpu, peak))


def run_watched(program):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as lines:
        endpoint = f"ipc://{folder}/events"
        with subprocess.Popen([STREAMMINER, "watch", "--json", "--endpoint", endpoint], stdout=lines):
            time.sleep(2)  # the miner's start-up is not the simulator's time
            totals, timings = run_core(program, endpoint)
        lines.seek(0)
        assert json.loads(lines.readlines()[-1])["totals"] == totals
    return timings


def vexriscv_rows():
    program = load_program("mixed")
    runs = [(run_core(program, None)[1], run_watched(program)) for _ in range(3)]
    for clock, name in enumerate(("wall time", "CPU time")):
        alone, watched = (min((run[side][clock] for run in runs), key=lambda timing: timing.seconds) for side in (0, 1))
        yield Row("VexRiscv with `watch`", "live", f"mixed, {name}", watched, "VexRiscv alone", alone, 0.95, "cycles")


def write_traces(instructions):
    """One workload's instructions in each of the four formats."""
    paths = {
        name: scratch() / f"compress.{instructions}.{name}" for name in ("champsim", "spike", "lackey", "branches")
    }
    if all(path.exists() for path in paths.values()):
        return paths
    events = Batch.join(list(builtin.simulate("compress", max_instructions=instructions)))
    program = load_program("compress")
    words = program.memory.view("<u4")[:4096].tolist()
    rows = []
    for kind, pc, value in zip(events.types.tolist(), events.pcs.tolist(), events.values.tolist(), strict=True):
        if (name := events.names[kind]) == "commit":
            rows.append((pc, "", 0))
        elif name in ("load", "store") or name.startswith("branch"):
            rows[-1] = pc, name, value

    def champsim(pc, name, value):
        registers = (26, 0, 26, 25) if name.startswith("branch") else (0, 0, 0, 0)
        taken = name in ("branch_forward", "branch_backward")
        return struct.pack(
            "<Q2B4B2xQ8xQ24x", pc, 0, taken, *registers, value * (name == "store"), value * (name == "load")
        )

    def spike(pc, name, value):
        memory = {"load": f" x10 0x00000000 mem {value:#010x}", "store": f" mem {value:#010x} 0x00000000"}.get(name, "")
        return f"core   0: 3 {pc:#010x} ({words[(pc - program.base) // 4]:#010x}){memory}\n".encode()

    def lackey(pc, name, value):
        return (
            f"I  {pc:08x},4\n" + (f" {name[0].upper()} {value:08x},4\n" if name in ("load", "store") else "")
        ).encode()

    def branches(pc, name, value):
        return f"{pc:#x} {int(name != 'branch_not_taken')}\n".encode() if name.startswith("branch") else b""

    for line in (champsim, spike, lackey, branches):
        paths[line.__name__].write_bytes(b"".join(line(*row) for row in rows))
    return paths


LINES = {
    "spike": re.compile(rb"core +\d+: \d (\w+) \((\w+)\)(?:.* mem (\w+))?"),
    "lackey": re.compile(rb"(?:I | [LSM]) (\w+),(\d+)"),
    "branches": re.compile(rb"(\w+) ([01])"),
}


def plain_reader(name, path):
    """Only parses: it has no timing model. Gives the number of instructions."""
    if name == "champsim":
        return sum(record[0] != 0 for record in struct.iter_unpack("<Q8B6Q", path.read_bytes()))
    count, match = 0, LINES[name].match
    with path.open("rb") as file:
        for line in file:
            if [int(field, 16) for field in match(line).groups() if field]:
                count += not line.startswith(b" ")
    return count


def reader_rows():
    for instructions in (200_000, 2_000_000):
        for name, path in write_traces(instructions).items():
            count = commits(open_trace(path))
            assert count == plain_reader(name, path)
            ours = timed(partial(drain, partial(open_trace, path)), count)
            baseline = timed(partial(plain_reader, name, path), count, repeats=1)
            title = f"{count:,} instructions"
            yield ROW(f"read and time {name}", "API", title, ours, "Python loop, parsing only", baseline)


def rows():
    yield from built_in_rows()
    yield from reader_rows()
    yield from vexriscv_rows()
