"""Sets each run of a study against the same program on the baseline machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import geometric_mean

from streamminer.comparison.differences import Spent, differences, largest
from streamminer.comparison.gate import Subject, pattern_rates, run_figures
from streamminer.comparison.grouping import bottleneck
from streamminer.comparison.labels import NUMBER, value_of
from streamminer.results.comparison import Difference
from streamminer.results.run import Snapshot
from streamminer.results.study import Cell, Curve, Mean, State, Study

SAME_WORK = 0.01
"""The share by which the instructions of one program's runs may differ."""
_LEAST_FUNCTION = 0.001
_FEWEST_POINTS = 3


def cell_of(run: Snapshot, problem: str = "") -> Cell:
    """What a study keeps of a run, under the names that the run gives itself."""
    state: State = "running" if not run.final else "complete" if run.complete and not run.lost_events else "incomplete"
    if state == "incomplete":
        problem = problem or next(iter(run.notes), "events were lost")
    elif run.final and not (run.instructions and run.ipc):
        problem = problem or "it has no instructions or no cycles"
    cell = Cell(
        run.name.removesuffix(".elf"),
        run.machine,
        state=state,
        problem=problem,
        progress=None if run.final else run.progress,
    )
    if not (run.instructions and run.ipc) or (problem and state == "complete"):
        return replace(cell, state="failed" if run.final else state)
    cycles, stack = round(run.instructions / run.ipc), run.cycles
    notes = [note for note in run.notes if note != problem] + ["cycles and IPC are modelled"] * run.modelled_time
    cell = replace(cell, instructions=run.instructions, ipc=run.ipc, rates=pattern_rates(run), notes=tuple(notes))
    if stack is None:
        return replace(cell, cycles=cycles)
    cores = len(stack.cores) or 1
    cycles = stack.total // cores if stack.cores else stack.active  # a core that waits for another takes time
    causes = {name: own // cores for name, own in stack.causes.items() if stack.cores or name != "idle"}
    causes[next(iter(causes))] += cycles - sum(causes.values())
    functions = {
        row.function: {name: own // cores for name, own in row.causes.items()}
        for row in stack.functions
        if row.function and row.instructions and row.cycles >= _LEAST_FUNCTION * stack.total
    }
    return replace(cell, cycles=cycles, causes=causes, events=stack.events, functions=functions)


def assemble(runs: Sequence[Cell], baseline: str, builds: bool = False) -> Study:
    """`runs` have labels of their own. With `builds`, those of one program need not retire the same instructions."""
    found, settings = {(run.program, run.machine): run for run in runs}, dict[str, dict[str, float | str]]()
    for run in runs:
        settings[run.machine] = run.settings | settings.get(run.machine, {})
    programs = sorted({run.program for run in runs}, key=_naturally)
    machines = sorted(settings, key=lambda name: (name != baseline, _naturally(name)))
    rows = [
        [replace(found.get((own, name)) or Cell(own, name), settings=settings[name]) for name in machines]
        for own in programs
    ]
    rows = [[_against(cell, row[0], builds) for cell in row] for row in rows]
    common, means = [row for row in rows if all(cell.speedup for cell in row)], []
    for column, name in enumerate(machines):
        own, shared = ([speedup for row in part if (speedup := row[column].speedup)] for part in (rows, common))
        means.append(Mean(name, _mean(own), len(own), _mean(shared), len(shared)))
    groups = defaultdict(list)
    for first, *_ in rows:
        if first.state == "complete" and first.causes:
            groups[bottleneck(first.causes)].append(first.program)
    are_told = len({frozenset(own.items()) for own in settings.values() if own}) > 1
    cells = tuple(cell for row in rows for cell in row)
    return Study(
        *(baseline, tuple(programs), tuple(machines), cells, tuple(means)),
        curves=tuple(_curves(_by_setting(settings) if are_told else _by_name(machines))),
        groups={cause: tuple(own) for cause, own in sorted(groups.items(), key=lambda group: -len(group[1]))},
        notes=tuple(_notes(cells)),
    )


def subjects(study: Study) -> Iterator[Subject]:
    """What a gate tests: each run, and each machine's mean. The baseline has no speed-up, unless it stands alone."""
    compared = study.machines[1:]
    for cell in study.cells:
        figures: dict[str, float | None] = {"ipc": cell.ipc, "cycles": cell.cycles, "instructions": cell.instructions}
        figures |= run_figures(cell.causes, cell.events, cell.instructions or 0)
        figures |= {f"rate({name})": rate for name, rate in cell.rates.items()}
        if cell.machine != study.baseline or not compared:
            figures["speedup"] = cell.speedup if compared else None
        doubt = (
            ""
            if cell.state == "complete"
            else "the run failed"
            if cell.state == "failed"
            else f"the run is {cell.state}"
        )
        yield Subject(cell.title, figures, {*cell.causes, *cell.events} or None, doubt)
    for mean in study.means[bool(compared) :]:
        partial = f"only {mean.programs} of its {len(study.programs)} programs have a speed-up"
        figures = {"mean_speedup": mean.speedup if compared else None}
        yield Subject(mean.machine, figures, None, partial * (mean.programs < len(study.programs)))


def _mean(speedups: Sequence[float]) -> float | None:
    return geometric_mean(speedups) if speedups else None


def _against(cell: Cell, baseline: Cell, builds: bool) -> Cell:
    if cell.state != "complete" or baseline.state != "complete":
        return cell
    counts = baseline.instructions or 0, cell.instructions or 0
    if not builds and abs(counts[0] - counts[1]) > SAME_WORK * max(counts):
        problem = (
            f"it retires {counts[1]:,} instructions, and {counts[0]:,} on {baseline.machine}: "
            "give `builds` if both do one job, or `end` to compare a part"
        )
        return replace(cell, problem=problem)
    changes = _changes(baseline, cell) if cell is not baseline and cell.causes and baseline.causes else ()
    return replace(cell, speedup=(baseline.cycles or 0) / (cell.cycles or 1), changes=changes)


def _changes(before: Cell, after: Cell) -> tuple[Difference, ...]:
    def placed(row: Difference) -> Difference:
        def share(name: str) -> float:
            first, second = (cell.functions.get(name, {}).get(row.cause, 0) for cell in (before, after))
            return (second - first) / row.change

        names = before.functions | after.functions if before.functions and after.functions and row.change else {}
        best = max(names, key=share, default=None)
        return replace(row, function=best) if best and share(best) >= 0.5 else row

    sides = (Spent.of(cell.instructions or 0, cell.causes, cell.events) for cell in (before, after))
    return tuple(map(placed, largest(differences(*sides), None)))


Point = tuple[str, Hashable, str, float]
"""A setting, all else that is known of a machine, the machine, and its value of the setting."""


def _curves(points: Iterable[Point]) -> Iterator[Curve]:
    families: dict[tuple[str, Hashable], dict[str, float]] = defaultdict(dict)
    for setting, rest, machine, value in points:
        families[setting, rest][machine] = value
    for (setting, _), family in families.items():
        if len(set(family.values())) == len(family) >= _FEWEST_POINTS:
            machines = tuple(sorted(family, key=family.__getitem__))
            yield Curve(setting, machines, tuple(family[name] for name in machines))


def _by_setting(settings: Mapping[str, Mapping[str, float | str]]) -> Iterator[Point]:
    for machine, own in settings.items():
        for name, value in own.items():
            if not isinstance(value, str):
                yield name, frozenset(own.items()) - {(name, value)}, machine, value


def _by_name(machines: Sequence[str]) -> Iterator[Point]:
    """Each number in a name such as `l2-256k` is a setting, which is called by the rest: `l2-N`."""
    for name in machines:
        for own in NUMBER.finditer(name):
            yield f"{name[: own.start()]}N{name[own.end() :]}", None, name, value_of(own)


def _naturally(name: str) -> list[tuple[str, float]]:
    """Puts rob32 before rob128, and l2-512k before l2-1M."""
    texts = NUMBER.split(name)[::3]
    return [*zip(texts, [*map(value_of, NUMBER.finditer(name)), -1], strict=True), (name, 0)]


def _notes(cells: Sequence[Cell]) -> Iterator[str]:
    """A note that several runs have is said once."""
    titles = defaultdict(list)
    for cell in cells:
        for note in filter(None, (cell.problem, *cell.notes)):
            titles[note].append(cell.title)
    for note, own in titles.items():
        yield f"{own[0]}{f' and {len(own) - 1} more' * (len(own) > 1)}: {note}"
