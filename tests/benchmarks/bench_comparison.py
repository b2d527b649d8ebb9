"""Blocks, compare, estimate and export. No peer does these jobs, so most rows stand beside plain mining."""

import subprocess
from collections import Counter

import streamminer
from replay_tools.recording import Recording, read_recording
from streamminer.comparison import compare, estimate, learn
from streamminer.episodes.blocks import BlockTable
from streamminer.episodes.blocks.splitting import BOUNDARIES, MAX_BLOCK_EVENTS
from tests.benchmarks.harness import STREAMMINER, Row, scratch, timed, timed_command

MACHINES = ("narrow", "wide")


def recording(workload, machine, instructions):
    path = scratch() / f"comparison-{workload}-{machine}-{instructions}.smr"
    if not path.exists():
        options = ["--machine", machine, "--repeat", "1000", "--max-instructions", str(instructions), "--output", path]
        subprocess.run([STREAMMINER, "simulate", workload, *options], check=True, capture_output=True)
    return path


def split_in_python(batches):
    runs, block = Counter(), []
    for batch in batches:
        for name in map(batch.names.__getitem__, batch.types.tolist()):
            block.append(name)
            if name in BOUNDARIES or len(block) == MAX_BLOCK_EVENTS:
                runs[tuple(block)] += 1
                block = []
    return runs + Counter([tuple(block)] if block else [])


def split(batches):
    table = BlockTable(gap_cycles=2**62)
    for batch in batches:
        table.update(batch)
    table.finish()
    return table


def mined(path):
    return streamminer.mine(read_recording(path), count="minepi", top=10)


def rows_for(workload, instructions, model, model_file):
    paths = [recording(workload, machine, instructions) for machine in MACHINES]
    events, both = Recording(paths[0]).events, sum(Recording(path).events for path in paths)
    one, two = (f"{workload}, {size / 1e6:.0f}M events" for size in (events, both))

    def compared():
        return compare([map(read_recording, paths)]).pairs[0].overall

    overall = compared()
    assert overall.instructions == instructions
    assert abs(overall.after_ipc / mined(paths[1]).ipc - 1) < 1e-3
    mining = timed(lambda: [mined(path) for path in paths], both, repeats=1)
    yield Row("compare", "API", two, timed(compared, both, repeats=1), "mine both runs", mining)
    estimating = timed(lambda: estimate(read_recording(paths[0]), model), events, repeats=2)
    yield Row("estimate", "API", one, estimating, "mine", mining)

    mining = timed_command([STREAMMINER, "mine", paths[0]], events, repeats=1)
    for feature, arguments, described, size in (
        ("compare", paths, two, both),
        ("estimate", [paths[0], "--model", model_file], one, events),
        ("blocks", [paths[0]], one, events),
        ("export", [paths[0], "--output", scratch() / "timeline.json"], one, events),
    ):
        ours = timed_command([STREAMMINER, feature, *arguments], size, repeats=1)
        yield Row(feature, "command", described, ours, "mine", mining)
    watch = [STREAMMINER, "watch", "--", STREAMMINER, "replay", paths[0]]
    with_blocks = timed_command([*watch[:2], "--blocks", *watch[2:]], events, repeats=1)
    yield Row("blocks", "live", one, with_blocks, "watch", timed_command(watch, events, repeats=1))


def splitting_row():
    batches = list(read_recording(recording("graph", "narrow", 2_000_000)))
    events = sum(map(len, batches))
    assert {block.events: block.runs for block in split(batches).snapshot().blocks} == split_in_python(batches)
    ours, python = timed(lambda: split(batches), events), timed(lambda: split_in_python(batches), events, repeats=1)
    return Row("split into blocks", "API", f"graph, {events / 1e6:.0f}M events", ours, "a Python dictionary", python)


def rows():
    yield splitting_row()
    training = (
        [read_recording(recording(own, machine, 500_000)) for machine in MACHINES] for own in ("hash", "matmul")
    )
    model, model_file = learn(training), scratch() / "speed-model.json"
    model.save(model_file)
    for instructions in (2_000_000, 20_000_000):
        yield from rows_for("graph", instructions, model, model_file)
