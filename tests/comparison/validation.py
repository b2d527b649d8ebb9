"""Leaves one program out, and prints the errors in docs/whatif.md: `python -m tests.comparison.validation`."""

from functools import partial
from statistics import fmean, geometric_mean

from simulator_adapters import open_trace
from simulator_adapters.builtin import WORKLOADS, simulate
from streamminer.comparison import compare, estimate
from streamminer.comparison.model import model_of, read_lesson
from tests.benchmarks.harness import SHARED

GEM5_PROGRAMS = ("mixed", "second", "third")


def gem5_run(folder, program, machine):
    return open_trace(folder / "traces" / "gem5" / f"{program}.{machine}.log.xz")


def without_operands(open_run, *run):
    (stream := open_run(*run)).source.operands = False
    return stream


def left_out(programs, open_run, machines=("narrow", "wide")):
    """For each program: its estimate from the others, their mean speed-up, and its true IPC on the second machine."""
    open_run = partial(without_operands, open_run)
    lessons = [read_lesson(*(open_run(program, machine) for machine in machines)) for program in programs]
    speedups = [lesson.rows[:, 1:5].sum() / lesson.rows[:, -1].sum() for lesson in lessons]
    for index, (program, own) in enumerate(zip(programs, lessons, strict=True)):
        model = model_of(lessons[:index] + lessons[index + 1 :])
        constant = geometric_mean(speedups[:index] + speedups[index + 1 :])
        yield estimate(open_run(program, machines[0]), model), constant, own.rows[:, 0].sum() / own.rows[:, -1].sum()


def errors(cases):
    """The relative errors of the estimate and of the constant speed-up, and how many intervals held."""
    ours = [abs(guess.ipc / truth - 1) for guess, _, truth in cases]
    constant = [abs(guess.before_ipc * speedup / truth - 1) for guess, speedup, truth in cases]
    return ours, constant, sum(guess.low <= truth <= guess.high for guess, _, truth in cases)


def print_rows(title, programs, open_run, machines=("narrow", "wide")):
    runs, phases = [], []
    for program, (guess, constant, truth) in zip(programs, left_out(programs, open_run, machines), strict=True):
        runs.append((guess.overall, constant, truth))
        pair = compare([[open_run(program, machine) for machine in machines]], top=1).pairs[0]
        true_ipc = {phase.name: phase.after_ipc for phase in pair.phases}
        phases += [(phase, constant, true_ipc[phase.name]) for phase in guess.phases]
    for what, cases in (("whole runs", runs), ("phases", phases)):
        ours, constant, held = errors(cases)
        worst = f"{max(ours):.0%}" + (f" (`{programs[ours.index(max(ours))]}`)" if cases is runs else "")
        margin = geometric_mean(guess.high / guess.ipc for guess, _, _ in cases)
        cells = [
            f"{title}, {machines[0]} to {machines[1]}",
            what,
            f"{fmean(ours):.1%}",
            f"{fmean(constant):.1%}",
            worst,
        ]
        print(f"| {' | '.join(cells)} | {held} of {len(cases)} | {margin:.2f}x |", flush=True)


if __name__ == "__main__":
    print(
        "| Programs and machines | Over | Mean error | Constant speed-up | Worst | Interval held | Interval's factor |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    if SHARED.is_dir():
        print_rows("gem5 O3", GEM5_PROGRAMS, partial(gem5_run, SHARED))
    for pair_of_machines in (("narrow", "wide"), ("wide", "narrow"), ("inorder", "narrow")):
        print_rows("built-in", list(WORKLOADS), simulate, pair_of_machines)
