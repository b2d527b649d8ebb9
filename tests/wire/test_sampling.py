"""`watch --sample` with real simulators, and the sampler on made-up runs."""

import json
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from replay_tools.recording import read_recording
from simulator_adapters.builtin import simulate
from streamminer import mine, watch
from streamminer.api import phases
from streamminer.api.steering import NEVER_ASKED, steered
from streamminer.events import Batch, Stream
from streamminer.phases.sampling.sampler import Sampler
from streamminer.wire.advice import ASK, SKIP
from tests.wire import runs
from tests.wire.runs import assert_same, looping_run, until
from tests.wire.test_advice import c_steered as c_steered
from tests.wire.test_watch import recorded_events

NAMES = ("commit", ASK, SKIP)


def made_up(share, intervals, cpi, pc, seed=0, cores=lambda number: 0):
    """Steers a run whose interval `number` has `cpi(number)` at `pc(number)`. Gives its events and its true IPC."""
    sampler, rng, cycle, total, sent = Sampler(share), np.random.default_rng(seed), 0, 0, []
    for number in range(intervals):
        list(sampler.update(ask := Batch([cycle], [1], NAMES)))
        advice, cycles = sampler.advice(), round(5000 * cpi(number) * rng.lognormal(0, 0.1))
        if advice.detail:
            times, zeros = cycle + np.arange(1, 5001) * cycles // 5000, np.zeros(5000, int)
            events = Batch(times, zeros, NAMES, zeros + pc(number), cores=zeros + cores(number))
        else:
            events = Batch([cycle], [2], NAMES, [pc(number)], [5000])
        list(sampler.update(events))
        cycle, total = cycle + (cycles if advice.detail else 123_456), total + cycles
        sent += [ask, events]
    list(sampler.update(Batch([cycle], [1], NAMES)))
    return sampler, Batch.join(sent), 5000 * intervals / total


def test_a_rare_slow_phase_in_time_with_the_budget_is_found_and_the_bounds_hold():
    slow, held = lambda number: number % 50 >= 45, 0
    for seed in range(4):
        sampler, _, ipc = made_up(0.02, 2000, lambda own: 1 + 9 * slow(own), lambda own: 64 + 64 * slow(own), seed)
        found = sampler.estimate()
        assert (found.ipc, found.detailed_share) == (pytest.approx(ipc, rel=0.06), pytest.approx(0.02, rel=0.15))
        held += found.low <= ipc <= found.high < 1.15 * ipc
    assert held == 4


def test_batch_boundaries_change_nothing_and_every_instruction_is_rebuilt():
    _, run, _ = made_up(0.1, 60, lambda number: 1 + number // 20, lambda number: 64 * (1 + number // 20))
    cuts = np.sort(np.random.default_rng(1).integers(0, len(run), 40)).tolist()
    whole, cut = (
        steered(Stream([run])),
        steered(Stream([run[a:b] for a, b in zip([0, *cuts], [*cuts, len(run)], strict=True)])),
    )
    rebuilt = Batch.join([own for own in whole if len(own)])
    assert_same(cut, rebuilt)
    assert (len(rebuilt), cut.status.sampling) == (300_000, whole.status.sampling)
    assert (np.diff(rebuilt.times) >= 0).all()
    assert len(rebuilt) / rebuilt.times[-1] == pytest.approx(whole.status.sampling.ipc, rel=0.03)


def test_warm_up_and_the_time_after_a_region_are_left_out_of_the_estimate_too():
    _, run, _ = made_up(0.3, 90, lambda number: 1 + number // 30, lambda number: 64 * (1 + number // 30))
    run, asks = replace(run, names=(*NAMES, "region_begin", "region_end")), np.flatnonzero(run.has_type(ASK))
    begin, end = (Batch([run.times[asks[at]]], [kind], run.names) for at, kind in ((30, 3), (60, 4)))
    found = mine(Stream([run[: asks[30]], begin, run[asks[30] : asks[60]], end, run[asks[60] :]]), max_length=1)
    assert (found.sampling.ipc, found.ipc, found.instructions) == pytest.approx((0.5, 0.5, 150_000), rel=0.08)


def test_a_run_in_full_detail_passes_unchanged_and_several_cores_are_not_sampled():
    sampler, run, ipc = made_up(1.0, 8, lambda number: 2, lambda number: 64)
    assert_same(steered(Stream([run])), run[run.has_type("commit")])
    assert sampler.estimate().low == sampler.estimate().high == pytest.approx(ipc, rel=1e-4)
    sampler, _, _ = made_up(0.02, 40, lambda number: 1, lambda number: 64, cores=lambda number: np.arange(5000) % 2)
    assert sampler.estimate().detailed_share == 1


def test_a_simulator_that_never_asks_is_named(c_program, folder):
    snapshot = watch(runs.simulator_command(c_program, runs.write_rows(looping_run(100), folder / "rows")), sample=0.1)
    assert (snapshot.sampling, NEVER_ASKED in snapshot.notes) == (None, True)


def printing(command, instructions, path):
    return ["sh", "-c", f"{command[0]} {instructions} > {path}"]


def test_equal_runs_get_equal_advice_also_after_a_kill(c_steered, folder, started):
    plain = watch(printing(c_steered, 3_000_000, folder / "plain"), sample=0.05, record=folder / "plain.smr")
    assert plain.sampling.low <= 0.5 <= plain.sampling.high
    assert plain.cycles.causes["l1d_miss"] == pytest.approx(3_000_000, rel=0.02)
    assert mine(folder / "plain.smr", jobs=2).sampling == plain.sampling
    # The phases last 40 and 20 intervals, and the last change is forecast.
    advice = [line.split() for line in (folder / "plain").read_text().splitlines()]
    assert [advice[-21][1:3], advice[-20][1:3], advice[-10][4]] == [["0", "0"], ["0", "1"], "50000"]

    record, command = folder / "killed.smr", printing(c_steered, 3_000_000, folder / "killed")
    arguments = ["streamminer", "watch", "--json", "--sample", "0.05", "--record", record, "--", *command]
    first = started(subprocess.Popen(arguments, stdout=subprocess.DEVNULL))
    until(lambda: recorded_events(record) > 20_000)
    first.send_signal(signal.SIGKILL)
    first.wait()
    report = json.loads(subprocess.check_output(arguments).splitlines()[-1])
    assert (folder / "killed").read_text() == (folder / "plain").read_text()
    assert report["sampling"] == vars(plain.sampling)
    assert_same(read_recording(record), Batch.join(list(read_recording(folder / "plain.smr"))))


def test_a_model_names_the_phases_in_the_advice(c_steered, folder):
    watch(printing(c_steered, 900_000, folder / "advice"), record=folder / "run.smr")
    phases.train(folder / "run.smr", output=folder / "model", window=10_000)
    snapshot = watch(printing(c_steered, 900_000, folder / "advice"), sample=0.2, phase_model=folder / "model")
    named = [int(line.split()[1]) for line in (folder / "advice").read_text().splitlines()]
    assert named[0] == -1 and named[100] == named[160] != named[115] == named[175]
    assert len(snapshot.phases.phases) >= 2


def test_the_built_in_fast_mode_keeps_the_caches_warm():
    command = ["streamminer", "simulate", "hash", "--max-instructions", "2000000"]
    found, true = (
        watch(command, sample=0.1, max_length=1),
        mine(simulate("hash", max_instructions=2_000_000), max_length=1),
    )
    assert (found.instructions, found.sampling.ipc) == (2_000_000, pytest.approx(true.ipc, rel=0.03))
    assert found.totals["l1d_miss"] == pytest.approx(true.totals["l1d_miss"], rel=0.1)
