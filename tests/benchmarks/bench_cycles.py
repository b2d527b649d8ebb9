"""The cycle stack and re-timing, each beside the simpler job that it adds to."""

import numpy as np

from replay_tools.recording import Recording, read_recording, write_recording
from simulator_adapters.builtin.catalogue import load_machine
from simulator_adapters.builtin.interpreter import Interpreter
from simulator_adapters.builtin.program import load_program
from streamminer.cycles.retiming.outcomes import OutcomeModel
from streamminer.cycles.retiming.scheduling import Scheduler
from streamminer.cycles.stack import CycleStack
from streamminer.events import Batch, Stream
from streamminer.events.operands import Executed
from tests.benchmarks.bench_comparison import recording
from tests.benchmarks.harness import STREAMMINER, Row, scratch, timed, timed_command

INSTRUCTIONS = 3_000_000
QUEUES = {"core.issue_queue": 64, "core.load_queue": 32, "core.store_queue": 32, "core.fetch_queue": 32}
LIKE_GEM5 = QUEUES | {"core.squash_width": 8, "core.late_stores": True, "core.store_sets": True, "core.dividers": 2}


def scheduling_row(workload):
    def run():
        return Interpreter(load_program(workload, 1, 1000, 1, INSTRUCTIONS), None).run()

    executed = Executed.join([Executed(*(part.copy() for part in piece)) for piece in run()])
    machine = load_machine("wide") | LIKE_GEM5
    outcomes = OutcomeModel(machine).update(executed)
    ours, running = (
        timed(lambda: Scheduler(machine).update(executed, outcomes), INSTRUCTIONS),
        timed(lambda: list(run()), INSTRUCTIONS),
    )
    return Row("re-time one question", "API", workload, ours, "interpreting them", running, unit="instructions")


def charge(batches):
    stack = CycleStack()
    for batch in batches:
        stack.update(batch)


def many_pcs(pcs):
    path, cycles = scratch() / f"cycles-{pcs}-pcs.smr", np.arange(10_000_000)
    if not path.exists():
        batch = Batch(cycles, 0 * cycles, ("commit",), 0x1000 + 4 * (cycles % pcs))
        write_recording(Stream(batch[start : start + 100_000] for start in range(0, len(batch), 100_000)), path)
    return timed_command([STREAMMINER, "mine", path], len(cycles))


def rows():
    yield from map(scheduling_row, ("mixed", "stream", "primes"))
    for instructions in (INSTRUCTIONS, 60_000_000):
        path = recording("mixed", "wide", instructions)
        events = Recording(path).events
        described, mining = f"mixed, {events / 1e6:.0f}M events", timed_command([STREAMMINER, "mine", path], events)
        reading = timed(lambda path=path: sum(map(len, read_recording(path))), events, repeats=2)
        charging = timed(lambda path=path: charge(read_recording(path)), events, repeats=2)
        yield Row("read and charge every cycle", "API", described, charging, "reading alone", reading)
        for feature, words in (
            ("mine --what-if, a latency", ["mine", path, "--what-if", "memory.cycles=40"]),
            ("mine --what-if, a cache", ["mine", path, "--what-if", "l2.bytes=1048576"]),
            ("estimate --target", ["estimate", path, "--target", "narrow"]),
        ):
            yield Row(feature, "command", described, timed_command([STREAMMINER, *words], events, 1), "mine", mining)
    yield Row("mine", "command", "10M commits at a million PCs", many_pcs(1_000_000), "at a thousand", many_pcs(1000))
