"""Estimates a program's IPC on the second machine from its trace on the first."""

import numpy as np

from streamminer.comparison.alignment import countable, no_instructions
from streamminer.comparison.model import SHORTEST_INTERVAL, SpeedModel, check_detail
from streamminer.comparison.phasing import PhaseFinder
from streamminer.comparison.regression import LEVEL
from streamminer.comparison.usage import CYCLES, FLUSH, INSTRUCTIONS, MISS, even_edges, usage
from streamminer.cycles.stack import CoreCycles, CycleStack
from streamminer.errors import StreamMinerError
from streamminer.events import Source, Stream
from streamminer.phases import PhaseModel
from streamminer.results.estimate import Estimate, Estimated

MAX_INTERVALS = 2048
FLAGGED_SHARE = 0.1
FEW_PROGRAMS = 5


def estimate(
    stream: Stream, model: SpeedModel, *, phase_model: PhaseModel | None = None, core: int | str | None = None
) -> Estimate:
    """Read `stream` to its end, in bounded memory. Raises `StreamMinerError` if it is from another machine."""
    source = stream.source
    stack, finder = CycleStack(series=source.series), PhaseFinder(source, phase_model)
    for batch in countable(stream, core):
        _check_machine(source, model)
        stack.update(batch)
        finder.update(batch)
    if not (cores := stack.finish()):
        raise no_instructions(source.name or "the run", stream, core)
    total = float(cores[0].marks[-1, 0])
    check_detail(source, int(cores[0].totals.sum()))
    phasing = finder.finish(total)
    edges = even_edges(cores[0], total, MAX_INTERVALS, SHORTEST_INTERVAL)
    rows, labels = usage(cores[0], edges), phasing.at((edges[:-1] + edges[1:]) / 2)
    overall = estimated("whole run", rows, total, model)
    phases = tuple(
        estimated(name, rows[labels == number], total, model, functions)
        for number, name, functions in phasing.phases
        if number in labels
    )
    notes = (*stream.status.notes, *phasing.notes, *_cautions(overall, cores[0], model))
    programs = tuple(program.name for program in model.programs)
    return Estimate(source.name, overall, LEVEL, model.before_machine, model.after_machine, programs, phases, notes)


def estimated(name: str, usage: np.ndarray, total: float, model: SpeedModel, where: str = "") -> Estimated:
    """For the intervals with these rows of usage, in a run of `total` instructions."""
    instructions, predicted = float(usage[:, INSTRUCTIONS].sum()), model.regression.predict(usage)
    before_ipc, ipc = instructions / max(float(usage[:, CYCLES].sum()), 1e-9), instructions / predicted.cycles
    interval = ipc / predicted.margin, ipc * predicted.margin
    return Estimated(name, instructions / total, before_ipc, ipc, *interval, predicted.unfamiliar_share, where)


def _check_machine(source: Source, model: SpeedModel) -> None:
    if source.machine and model.before_machine and source.machine != model.before_machine:
        raise StreamMinerError(
            f"{source.name}: ran on {source.machine}, but the model starts from {model.before_machine}: "
            f"give a trace from {model.before_machine}"
        )


def _cautions(overall: Estimated, core: CoreCycles, model: SpeedModel) -> list[str]:
    notes = []
    if overall.unfamiliar_share >= FLAGGED_SHARE:
        notes.append(
            f"{overall.unfamiliar_share:.0%} of the cycles are in behaviour outside what the model was trained on"
        )
    if core.width > model.width:
        notes.append(
            f"this run retires up to {core.width:g} instructions a cycle, and the model's first machine "
            f"{model.width:g}: it may be from another machine"
        )
    for column, events in ((FLUSH, "mispredict"), (MISS, "l1d_miss")):
        trained = [any(row[column] for row in program.rows) for program in model.programs]
        if all(trained) and not dict(zip(core.causes, core.counts, strict=True)).get(events):
            notes.append(f"every training run has {events} events and this run has none: was it traced the same way?")
    if len(model.programs) < FEW_PROGRAMS:
        notes.append(f"the interval rests on few programs ({len(model.programs)}): compare more pairs to narrow it")
    return notes
