"""Phase models, forecasts and their scores as plain lines."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from string import ascii_letters, digits

from streamminer.results.evaluation import Evaluation, SimPoints, Sweep, SweepRow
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
    rows = [
        [
            *map(percent, (score.accuracy, score.change_accuracy, score.false_alarms)),
            *(decimal(score.vector_error), percent(score.ipc_error), score.predictor),
        ]
        for score in found.scores
    ]
    yield from columns(["next phase", "on changes", "false alarms", "vector error", "IPC error", "predictor"], rows, 5)
    ours = next(score for score in found.scores if score.predictor == "streamminer")
    yield "Vector error is relative to last value."
    yield f"streamminer's probabilities are off by {percent(ours.calibration_error)} on average" + (
        "." if ours.wait_error is None else f", and its waits for a change by a median of {ours.wait_error:g}."
    )
    if found.detections:
        yield f"\nIn phase or in transition, against {printable(found.reference)}"
        rows = [[percent(row.accuracy), percent(row.error_reduction), row.method] for row in found.detections]
        yield from columns(["accuracy", "error reduction", "method"], rows, 2)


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
            MISSING if mean.vector_error is None else "{:.2f} ± {:.2f}".format(*mean.vector_error),
            *(printable(mean.point.method), printable(mean.point.note)),
        ]
        for mean in found.means
    ]
    header = [*axes, "seeds", "accuracy", "error reduction", "vector error", "method", "note"]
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
