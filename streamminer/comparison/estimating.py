"""Estimates a program's IPC on a second machine from its trace on the first: by re-timing, or from a speed model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import exp

import numpy as np

from streamminer.comparison.alignment import countable, no_instructions
from streamminer.comparison.model import SHORTEST_INTERVAL, SpeedModel, check_detail, retiming_stack
from streamminer.comparison.phasing import PhaseFinder, Phasing
from streamminer.comparison.regression import LEVEL
from streamminer.comparison.usage import CYCLES, FLUSH, INSTRUCTIONS, MISS, even_edges, usage
from streamminer.cycles.retiming.gains import NO_OPERANDS, doubt, misfit_words
from streamminer.cycles.retiming.questions import Question, difference
from streamminer.cycles.retiming.retimer import Retimer
from streamminer.cycles.stack import CoreCycles
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Source, Stream
from streamminer.phases import PhaseModel
from streamminer.results.estimate import Estimate, Estimated

MAX_INTERVALS = 2048
FLAGGED_SHARE = 0.1
FEWEST_PROGRAMS = 8
"""With fewer, leaving one out says too little of how a model does on a new program."""

Figures = Callable[[np.ndarray, np.ndarray], tuple[float, float, float]]
"""From some intervals' usage and a mask of them: the cycles on the second machine, the factor of the interval around
those, and the unfamiliar share."""


def estimate(
    stream: Stream,
    model: SpeedModel | None = None,
    *,
    target: Mapping[str, int] | None = None,
    target_name: str = "",
    phase_model: PhaseModel | None = None,
    core: int | str | None = None,
) -> Estimate:
    """Read `stream` to its end, in bounded memory. `target` has the settings in which the second machine differs.

    Raises `StreamMinerError` if the run is from another machine than the model's, or neither method can be used.
    """
    if model is None and target is None:
        raise UsageError("give the second machine as `target`, or a speed model as `model`")
    source, settings = stream.source, dict(model.after_settings if model and target is None else target or {})
    stack, finder = retiming_stack(source, Source(machine_settings=settings)), PhaseFinder(source, phase_model)
    for batch in countable(stream, core):
        _check_machine(source, model)
        stack.update(batch)
        finder.update(batch)
    if not (cores := stack.finish()):
        raise no_instructions(source.name or "the run", stream, core)
    total, retimer = float(cores[0].marks[-1, 0]), stack.log().retimer
    check_detail(source, int(cores[0].totals.sum()))
    edges, phasing = even_edges(cores[0], total, MAX_INTERVALS, SHORTEST_INTERVAL), finder.finish(total)
    before, after = source.machine, target_name or (model.after_machine if model else "")
    result = Estimate(source.name, Estimated("", 1, 0, 0, 0, 0, 0), LEVEL, before, after)
    if retimer and retimer.fits and (settings or target is not None):
        question = difference(retimer.machine, settings)
        refining = model if model and question == difference(retimer.machine, model.after_settings) else None
        figures, notes = _retimed(retimer, question, edges, refining)
        result = replace(result, method="re-timed", misfit=retimer.misfit)
        notes += ["the model is of another second machine, so it was not used"] * bool(model and not refining)
        model = refining
    elif model is None or target is not None:
        reason = misfit_words(retimer.misfit) if retimer else NO_OPERANDS
        raise StreamMinerError(f"{source.name}: {reason}: learn a `model` from pairs of runs, and give no `target`")
    else:
        figures, notes = lambda rows, chosen: model.regression.predict(rows, bool(chosen.all())), []
        result = replace(result, before_machine=model.before_machine, trusted=not _distrust(model))
    overall, *phases = _parts(usage(cores[0], edges), phasing.at((edges[:-1] + edges[1:]) / 2), phasing, figures)
    if model and result.method == "learned":
        notes += _distrust(model) + _cautions(overall, cores[0], model)
    programs = tuple(program.name for program in model.programs) if model else ()
    notes = [*stream.status.notes, *phasing.notes, *notes]
    return replace(result, overall=overall, trained_on=programs, phases=tuple(phases), notes=tuple(notes))


def _parts(rows: np.ndarray, labels: np.ndarray, phasing: Phasing, figures: Figures) -> list[Estimated]:
    """The whole run, then each phase."""
    parts, total = [], float(rows[:, INSTRUCTIONS].sum())
    phases = [(name, labels == number, where) for number, name, where in phasing.phases if number in labels]
    for name, chosen, where in [("whole run", np.ones(len(rows), bool), ""), *phases]:
        instructions, (cycles, factor, unfamiliar) = (
            float(rows[chosen, INSTRUCTIONS].sum()),
            figures(rows[chosen], chosen),
        )
        before, ipc = instructions / max(float(rows[chosen, CYCLES].sum()), 1e-9), instructions / max(cycles, 1e-9)
        parts.append(Estimated(name, instructions / total, before, ipc, ipc / factor, ipc * factor, unfamiliar, where))
    return parts


def _retimed(
    retimer: Retimer, question: Question, edges: np.ndarray, model: SpeedModel | None
) -> tuple[Figures, list[str]]:
    """Each part's observed cycles change as the model's do. Pairs of runs correct what it gets wrong in all of them."""
    answer = retimer.ask(question)
    intervals = np.searchsorted(edges[1:-1], retimer.piece.retired["number"], side="right")
    errors = np.array([own.retiming_error for own in model.programs if own.retiming_error is not None] if model else [])
    correction = exp(errors.sum() / (len(errors) + 1))

    def figures(rows: np.ndarray, chosen: np.ndarray) -> tuple[float, float, float]:
        own = np.flatnonzero(chosen[intervals])
        own, unsampled = (own, 0.0) if len(own) else (np.arange(len(intervals)), 1.0)
        ratio = max(float(answer.after[own].sum()), 1) / max(float(answer.before[own].sum()), 1)
        margin = max(doubt(retimer, answer, own) / ratio, 2 * float(errors.std()) if len(errors) > 2 else 0)
        return float(rows[:, CYCLES].sum()) * ratio * correction, 1 + margin + unsampled, unsampled

    notes = ["the second machine's misses or mispredictions come from the built-in models"] * answer.is_modelled
    return figures, notes + [f"{len(errors)} pairs of runs corrected the cycles by {correction - 1:+.1%}"] * bool(
        len(errors)
    )


def _check_machine(source: Source, model: SpeedModel | None) -> None:
    if model and source.machine and model.before_machine and source.machine != model.before_machine:
        raise StreamMinerError(
            f"{source.name}: ran on {source.machine}, but the model starts from {model.before_machine}: "
            f"give a trace from {model.before_machine}"
        )


def _distrust(model: SpeedModel) -> list[str]:
    opening, (error, constant) = "this estimate cannot be trusted", model.regression.left_out_errors
    if len(model.programs) < FEWEST_PROGRAMS:
        return [
            f"{opening}: the model knows {len(model.programs)} programs, and needs {FEWEST_PROGRAMS} unrelated ones"
        ]
    if error > constant / 2:
        return [
            f"{opening}: on programs left out, the model is {error:.0%} off, and one constant speed-up {constant:.0%}"
        ]
    return []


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
    return notes
