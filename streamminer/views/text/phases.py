"""Phase models, forecasts and their scores as plain lines."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from string import ascii_letters, digits

from streamminer.results.evaluation import STEPS_AHEAD, Evaluation, SimPoints, Sweep, SweepRow
from streamminer.results.phases import UNKNOWN, ModelSummary, Phase, PhaseReport, Phases
from streamminer.safe_text import printable
from streamminer.views.text import columns
from streamminer.views.wording import (
    MISSING,
    compact,
    cycles,
    decimal,
    forecast,
    percent,
    phase,
    phase_episode,
    phase_summary,
    plural,
    rates,
)

_TIMELINE_COLUMNS = 72
_TIMELINE_ROWS = 4
_FAINTEST_ARROW = 0.05


def training_lines(report: PhaseReport) -> list[str]:
    return [model_line(report.model), "", *phase_lines(report.phases)]


def prediction_lines(report: PhaseReport) -> list[str]:
    return [*phase_lines(report.phases), "", *timeline_lines(report.phases), *forecast_lines(report.phases)]


def overview_lines(report: PhaseReport) -> list[str]:
    parts = (phase_lines, diagram_lines, emission_lines, timeline_lines)
    return [model_line(report.model), *(line for part in parts for line in ("", *part(report.phases)))]


def model_line(model: ModelSummary) -> str:
    skip = "" if model.skip == model.window else f", every {model.skip:,}"
    return (
        f"{model.kind.upper()}-HMM of {printable(model.trained_on) or 'one run'}: {model.features} in windows of "
        f"{plural(model.window, model.unit[:-1])}{skip}; {plural(model.states, 'state')} merged into "
        f"{model.fine_phases} fine and {model.coarse_phases} coarse phases"
    )


def phase_lines(phases: Phases) -> Iterator[str]:
    yield plural(phases.intervals, "interval")
    for described in phases.phases:
        yield f"{_title(described)}: {phase_summary(described) if described.share else 'not seen'}"
        if described.share:
            functions = ", ".join(f"{printable(name)} {percent(share)}" for name, share in described.functions)
            episodes = "; ".join(phase_episode(names, {}) for names in described.episodes)
            parts = {"functions": functions, "per 1,000": rates(described, {}), "episodes": episodes}
            yield from (f"  {name:9}  {text}" for name, text in parts.items() if text)


def forecast_lines(phases: Phases) -> Iterator[str]:
    if not (coming := phases.forecast):
        return
    yield f"\nAt the end: {forecast(coming)}" + ("" if coming.ipc is None else f", at IPC {decimal(coming.ipc)}")
    target = "" if coming.after_change is None else f" to {phase(coming.after_change)}"
    likely = " (likely {:,.0f} to {:,.0f})".format(*coming.wait_range) if coming.wait_range else ""
    yield f"Next change{target} in about {plural(round(coming.intervals_to_change or 1), 'interval')}{likely}"
    yield from record_lines(phases)
    yield f"No new behaviour in the last {cycles(phases.cycles_since_new_behaviour)} {printable(phases.clock)}"


def record_lines(phases: Phases) -> Iterator[str]:
    """How the forecasts have fared, and what the model still expects."""
    yield from (f"{printable(record.predictor)} {record}" for record in phases.records if record.forecasts)
    if phases.awaited:
        listed = ", ".join(f"{_title(phases.phases[number])} {percent(share)}" for number, share in phases.awaited)
        yield f"Not come yet, with {percent(sum(share for _, share in phases.awaited))} of the training run: {listed}"


def diagram_lines(phases: Phases) -> Iterator[str]:
    """Each phase, with an arrow to those that follow it."""
    yield "Transitions in training: how often a phase goes on, and where it leads when it ends"
    for described, row in zip(phases.phases, phases.transitions, strict=False):
        yield f"({_title(described)}) ⟲ {percent(row[described.number])}"
        arrows = _arrows(described.number, row)
        for place, (share, target) in enumerate(arrows, start=1):
            yield f"  {'└' if place == len(arrows) else '├'}─{percent(share):─>5}─▶ ({_title(phases.phases[target])})"


def graphviz(phases: Phases) -> str:
    lines = ["digraph phases {"]
    for described, row in zip(phases.phases, phases.transitions, strict=False):
        number, title = described.number, _title(described).replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'  {number} [label="{title}\\nstays {percent(row[number])}"];')
        lines += [f'  {number} -> {target} [label="{percent(share)}"];' for share, target in _arrows(number, row)]
    return "\n".join([*lines, "}\n"])


def emission_lines(phases: Phases) -> Iterator[str]:
    yield "Emissions in training: the share of each phase (column) that goes to each of the leading features"
    rows = [
        [*(percent(row[column]) if row[column] >= 0.005 else "." for row in phases.emissions), printable(label)]
        for column, label in enumerate(phases.emission_labels)
    ]
    yield from columns([*map(str, range(len(phases.emissions))), ""], rows, len(phases.emissions))


def timeline_lines(phases: Phases) -> Iterator[str]:
    """One character for the phase at each of some evenly spaced moments."""
    if not phases.timeline:
        return
    first, last = phases.timeline[0][0], phases.timeline[-1][1]
    cells = min(_TIMELINE_COLUMNS * _TIMELINE_ROWS, last - first + 1)
    moments = [first + (last - first + 1) * cell // cells for cell in range(cells)]
    marks, stretches = [], iter(phases.timeline)
    stretch = next(stretches)
    for moment in moments:
        while stretch[1] < moment:
            stretch = next(stretches)
        marks.append("?" if stretch[2] == UNKNOWN else (digits + ascii_letters)[stretch[2] : stretch[2] + 1] or "+")
    key = "; a is phase 10" * (len(phases.transitions) > 10) + "; ? is unknown" * ("?" in marks)
    yield f"Timeline, by {printable(phases.clock)}{key}"
    for start in range(0, cells, _TIMELINE_COLUMNS):
        yield f"{compact(moments[start]):>6}  {''.join(marks[start : start + _TIMELINE_COLUMNS])}"


def evaluation_lines(found: Evaluation) -> Iterator[str]:
    unknown = f", {percent(found.unknown_share)} unknown" * bool(found.unknown_share)
    sizes = {"interval": found.intervals, "phase": found.phases, "change": found.changes}
    yield ", ".join(plural(size, noun) for noun, size in sizes.items()) + unknown
    yield '\nThe next phase. Wrong forecasts are over those of "the same again", and 95% intervals are in brackets.'
    yield f"Precision and recall allow a change to be {plural(found.within, 'interval')} off."
    rows = [
        [
            _ranged(score.relative_error, score.relative_error_range, ".3f"),
            *(_figure(score.change_accuracy, ".1%"), _figure(score.false_alarms, ".2%")),
            *(_ranged(score.precision, score.precision_range), _ranged(score.recall, score.recall_range)),
            printable(score.predictor),
        ]
        for score in found.scores
    ]
    yield from columns(["wrong", "caught", "false alarms", "precision", "recall", "predictor"], rows, 5)
    yield '\nFurther ahead, and beyond the phase. The waits of last value are "as long again".'
    rows = [
        [
            *(_figure(error, ".3f") for error in score.errors_ahead or [None] * len(STEPS_AHEAD)),
            *(decimal(score.lead), _figure(score.close_waits, ".1%"), decimal(score.vector_error, 3)),
            *(_figure(score.ipc_error, ".2%"), printable(score.predictor)),
        ]
        for score in found.scores
    ]
    header = [*(f"wrong in {steps}" for steps in STEPS_AHEAD), "lead", "close waits", "vector error", "IPC error"]
    yield from columns([*header, "predictor"], rows, len(header))
    ours = next(score for score in found.scores if score.predictor == "streamminer")
    yield f"streamminer's probabilities are off by {percent(ours.calibration_error)} on average" + (
        "." if ours.waits_in_range is None else f", and {percent(ours.waits_in_range)} of its ranges held the wait."
    )
    if found.detections:
        yield f"\nIn phase or in transition, against {printable(found.reference)}"
        rows = [[f"{row.accuracy:.2%}", _figure(row.error_reduction, ".1%"), row.method] for row in found.detections]
        yield from columns(["accuracy", "error reduction", "method"], rows, 2)


def _figure(value: float | None, form: str) -> str:
    return MISSING if value is None else format(value, form)


def _ranged(value: float | None, ends: tuple[float, float] | None, form: str = ".1%") -> str:
    return _figure(value, form) + (f" [{ends[0]:{form}}, {ends[1]:{form}}]".replace("%", "") if ends else "")


def sweep_lines(found: Sweep) -> Iterator[str]:
    """The mean and standard deviation over seeds."""
    axes = [field.name for field in fields(SweepRow) if field.type == "int | None"]  # empty ones are left out
    rows = [
        [
            *(MISSING if (value := getattr(mean.point, axis)) is None else f"{value:,}" for axis in axes),
            str(mean.seeds),
            *(
                MISSING if pair is None else f"{pair[0]:.1%} ± {pair[1]:.1%}"
                for pair in (mean.accuracy, mean.reduction)
            ),
            _figure(mean.best_reduction, ".1%"),
            *(
                MISSING if pair is None else f"{pair[0]:.3f} ± {pair[1]:.3f}"
                for pair in (mean.relative_error, mean.vector_error)
            ),
            *(printable(mean.point.method), printable(mean.point.note)),
        ]
        for mean in found.means
    ]
    header = [*axes, "seeds", "accuracy", "error reduction", "best", "wrong", "vector error", "method", "note"]
    yield from columns(header, rows, len(header) - 2)


def simpoint_lines(found: SimPoints) -> Iterator[str]:
    length = plural(found.window, found.unit[:-1])
    if found.instructions and found.unit != "instructions":
        length += f" ({plural(found.instructions, 'instruction')})"
    yield f"{len(found.points)} of {plural(found.intervals, 'interval')} of {length}"
    yield from columns(["interval", "weight"], [[str(at.interval), percent(at.weight)] for at in found.points], 2)
    yield f"Weighted, they rebuild the run's mean vector to within {percent(found.vector_error)}"
    if found.error is not None:
        estimate, true = decimal(found.weighted_ipc, 4), decimal(found.ipc, 4)
        yield f"Weighted IPC {estimate}, whole run {true}: off by {found.error:.2%}"


def _title(described: Phase) -> str:
    named = described.name and described.number != UNKNOWN
    return phase(described.number) + (f" {printable(described.name)}" if named else "")


def _arrows(number: int, row: Sequence[float]) -> list[tuple[float, int]]:
    """The share of a phase's endings that lead to each other phase, the largest first."""
    leaving = sum(chance for to, chance in enumerate(row) if to != number)
    shares = [(chance / leaving, to) for to, chance in enumerate(row) if to != number and chance > 0]
    return sorted((arrow for arrow in shares if arrow[0] >= _FAINTEST_ARROW), reverse=True)
