"""Re-timing, against running the changed machine, and against programs whose answers follow from their code."""

import json
import random
from dataclasses import replace

import pytest
from pytest import approx

import streamminer
from simulator_adapters.builtin import simulate
from simulator_adapters.builtin.catalogue import load_machine
from simulator_adapters.builtin.timing import TimingModel
from streamminer import Batch, Miner, StreamMinerError
from streamminer.comparison import learn
from streamminer.cycles.retiming.outcomes import Outcomes
from streamminer.cycles.retiming.scheduling import Scheduler
from streamminer.events import Source, Stream, operands
from streamminer.views.text.mining import result_lines
from tests.builtin.test_timing import code, cycles_each, machine_file, random_code


def short(workload, machine="narrow", instructions=300_000):
    return simulate(workload, machine, max_instructions=instructions)


def gains(stream, *questions):
    return streamminer.mine(stream, what_if=questions, max_length=1).cycles.what_if.gains


def cycles_of(stream):
    return Batch.join(list(stream)).times[-1]


@pytest.mark.parametrize("seed", range(4))
def test_the_scheduler_equals_a_core_stepped_cycle_by_cycle(seed):
    """Registers, latencies, the width and the reorder buffer, on a core that issues its oldest ready instructions."""
    chance = random.Random(seed)
    width, entries = chance.randint(1, 4), chance.randint(2, 24)
    rows = [(chance.randrange(6), chance.randrange(6), chance.choice([0, 0, operands.MULTIPLY])) for _ in range(400)]
    machine = load_machine("narrow") | {"core.width": width, "core.reorder_buffer": entries}
    piece = code(len(rows), **dict(zip(("reads", "writes", "kind"), zip(*rows, strict=True), strict=True)))
    needs = [max((n for n in range(own) if rows[n][1] == row[0] != 0), default=None) for own, row in enumerate(rows)]
    dispatched, done, commits, cycle = 0, {}, [], machine["core.front_end_cycles"]
    while len(commits) < len(rows):
        for _ in range(width):
            commits += [cycle] * (done.get(len(commits), cycle) < cycle)
        waiting = (own for own in range(len(commits), dispatched) if own not in done)
        for own in [own for own in waiting if needs[own] is None or done.get(needs[own], cycle + 1) <= cycle][:width]:
            done[own] = cycle + (3 if rows[own][2] else 1)
        dispatched, cycle = min(dispatched + width, len(commits) + entries, len(rows)), cycle + 1
    assert Scheduler(machine).update(piece, Outcomes.blank(piece)).tolist() == commits


def test_a_ready_division_passes_one_that_waits():
    chains = code(600, kind=[operands.DIVIDE, *[operands.MULTIPLY] * 5] * 100, reads=([5] * 6 + [6] * 6) * 50)
    chains.instructions["writes"] = chains.instructions["reads"]
    assert cycles_each(chains, "wide") == approx((12 + 5 * 3) / 12, rel=0.02)


@pytest.mark.parametrize(("setting", "loads"), [("issue_queue", 2), ("load_queue", 2), ("reorder_buffer", 4)])
def test_a_small_queue_limits_the_misses_that_overlap(tmp_path, setting, loads):
    piece = code(2000, 2000, address=[64 * (1024 + own) for own in range(2000)])
    assert cycles_each(piece, machine_file(tmp_path, f"core.{setting} = {loads}")) == approx(96 / loads, rel=0.02)


def test_ordered_stores_miss_one_at_a_time(tmp_path):
    piece = code(2000, 2000, address=[64 * (1024 + own) for own in range(2000)], is_store=1)
    text = "[core]\nlate_stores = true\nstore_queue = 8\nordered_stores = "
    cycles = [cycles_each(piece, machine_file(tmp_path, text + own)) for own in ("false", "true")]
    assert cycles == approx([94 / 4, 94], rel=0.02)


@pytest.mark.parametrize(
    ("workload", "setting"),
    [
        ("chase", "memory.cycles=10"),
        ("stream", "core.reorder_buffer=128"),
        ("matmul", "core.width=4"),
        ("primes", "core.divide_cycles=3"),
        ("hash", "l1d.bytes=65536"),
        ("sort", "predictor.counters=4"),
    ],
)
def test_an_answer_equals_running_that_machine(tmp_path, workload, setting):
    (gain,) = gains(short(workload), setting)
    saved = cycles_of(short(workload)) - cycles_of(short(workload, machine_file(tmp_path, setting)))
    assert gain.cycles == approx(saved, rel=0.01) and abs(saved) > 1000
    assert gain.modelled == setting.startswith(("l1d", "predictor"))


def test_a_sample_is_close_to_the_whole_run_and_says_so(tmp_path):
    result = streamminer.mine(simulate("mixed", repeat=2), what_if="memory.cycles=0", patterns="l2_miss")
    (gain,), answers = result.cycles.what_if.gains, result.cycles.what_if
    saved = result.last_cycle - cycles_of(simulate("mixed", machine_file(tmp_path, "memory.cycles=0"), repeat=2))
    assert answers.sampled_share == 1 / 8 and gain.low < saved < gain.high < gain.low + result.last_cycle / 6
    cost = result.results[0].patterns[0].detail.cost
    assert (cost.method, cost.cycles_at_stake) == ("re-timed", approx(gain.cycles, rel=0.01))


def test_places_part_a_cause():
    whole, function, line, nowhere = gains(
        short("sort"), *(f"no mispredict{place}" for place in ("", " in quicksort", " at sort.c:12", " at x.c:1"))
    )
    assert whole.cycles >= function.cycles > 1.5 * line.cycles > 0
    assert (nowhere.cycles, nowhere.remark) == (0, "no instruction of the run is at x.c:1")


def test_two_chains_that_hide_each_other_are_listed_together():
    """A pointer chase through the L2 beside a chain of divisions that takes about as long."""
    piece = code(40_000, 20_000, address=[64 * (1024 + own % 1024) for own in range(20_000)])
    piece.instructions["accesses"] = [1, 0] * 20_000
    for name in ("reads", "address_reads", "writes"):
        piece.instructions[name] = [5, 6] * 20_000
    piece.instructions[1::2][["pc", "kind"]] = 0x1004, operands.DIVIDE
    (model := TimingModel("wide")).describe(source := Source())
    result = streamminer.mine(Stream(model.run([piece]), source))
    pair = result.cycles.what_if.gains[0]
    assert set(pair.question.split(" and ")) == {"no l1d_miss", "no execution"}
    assert pair.cycles > 0.8 * result.cycles.total > 2 * sum(pair.alone)
    assert any("; alone " in line for line in result_lines(result))
    assert result.frame("gains")["cycles"][0] == json.loads(result.to_json())["cycles"]["what_if"]["gains"][0]["cycles"]


def test_batches_and_looks_change_no_answer():
    (model := TimingModel("narrow")).describe(source := Source())
    batch = Batch.join(list(model.run([random_code(20_000, seed=2)])))
    miner = Miner(source=source, what_if=["no mispredict", "l2.ways=1"], max_length=1)
    for start in range(0, len(batch), 9001):
        miner.update(batch[start : start + 9001])
        miner.snapshot()
    miner.finish()
    assert miner.snapshot().cycles.what_if.gains == gains(Stream([batch], source), "no mispredict", "l2.ways=1") != ()


def test_it_declines_without_registers_or_with_a_wrong_machine():
    def mined(**changes):
        stream = short("sort")
        return streamminer.mine(Stream(stream, replace(stream.source, **changes)), what_if="no mispredict")

    wrong = mined(machine_settings=load_machine("narrow") | {"core.front_end_cycles": 40})
    assert "too far to be trusted" in wrong.cycles.what_if.declined
    bare = mined(operands=False)
    assert "lacks them" in bare.cycles.what_if.declined
    for result in (wrong, bare):
        assert not result.cycles.what_if.gains and result.episodes[0].detail.cost.method == "charged"


@pytest.mark.parametrize(
    ("question", "words"),
    [("no commit", "cannot remove"), ("faster", "not like"), ("core.widht=4", "unknown"), ("core.width=0", "1 to 64")],
)
def test_a_bad_question_is_refused(question, words):
    with pytest.raises(StreamMinerError, match=words):
        Miner(what_if=question)


def test_an_estimate_from_one_run_equals_the_second_machine(tmp_path):
    found = streamminer.estimate(short("mixed", instructions=900_000), target="wide")
    truth = 900_000 / cycles_of(short("mixed", "wide", 900_000))
    assert (found.method, found.overall.ipc) == ("re-timed", approx(truth, rel=0.01))
    assert sum(phase.share / phase.ipc for phase in found.phases) == approx(1 / truth, rel=0.01)
    assert streamminer.estimate(short("sort", "wide"), target=machine_file(tmp_path, "")).overall.ipc == approx(
        300_000 / cycles_of(short("sort", "wide")), rel=0.001
    )


def test_pairs_of_runs_correct_what_retiming_gets_wrong(tmp_path):
    """The second machine is slower than its description says."""

    def second(workload):
        stream = short(workload, machine_file(tmp_path, "core.width = 4\ncore.front_end_cycles = 8"), 100_000)
        stream.source.machine_settings["core.front_end_cycles"] = 4
        return stream

    model = learn((short(own, instructions=100_000), second(own)) for own in ("sort", "interpret", "queens"))
    truth = 100_000 / cycles_of(second("compress"))
    target = machine_file(tmp_path, "core.width = 4")
    plain, refined = (
        streamminer.estimate(short("compress", instructions=100_000), **own)
        for own in ({"target": target}, {"model": model})
    )
    assert abs(refined.overall.ipc - truth) < abs(plain.overall.ipc - truth) and len(refined.trained_on) == 3
