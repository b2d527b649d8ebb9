"""A run, or a comparison, in plain words. Episodes and functions are set as code."""

from collections.abc import Iterator

from markupsafe import Markup

from streamminer.results.comparison import OTHER_ROWS, Pair
from streamminer.results.cycles import NO_CAUSE, Cycles
from streamminer.results.episodes import EpisodeRow
from streamminer.results.phases import Phase, Phases
from streamminer.results.run import Snapshot
from streamminer.results.study import Study
from streamminer.safe_text import printable
from streamminer.views import differences, wording
from streamminer.views.report.selection import Run, Selection


def of_run(run: Run) -> Iterator[Markup]:
    snapshot = run.snapshot
    if not snapshot.events:
        yield _say("The trace has no events.")
        return
    cycles = (snapshot.last_cycle or 0) - (snapshot.first_cycle or 0) + 1
    size = f"{wording.plural(snapshot.events, 'event')} of {wording.plural(len(snapshot.totals), 'type')}"
    if snapshot.ipc is not None and snapshot.instructions:
        work = f"{wording.plural(snapshot.instructions, 'instruction')} in {wording.plural(cycles, 'cycle')}"
        yield _say("The run retired {}, an IPC of {}, and has {}.", work, wording.decimal(snapshot.ipc), size)
    elif snapshot.time_unit:
        period = wording.period(snapshot.first_cycle or 0, snapshot.last_cycle or 0, snapshot.time_unit)
        yield _say("The trace has {}, from {}.", size, period)
    else:
        yield _say("The trace has {} over {}.", size, wording.plural(cycles, "cycle"))
    if snapshot.cycles:
        yield from _of_cycles(snapshot.cycles, snapshot)
    if run.selections:
        yield from _of_episodes(run.selections[0], snapshot)
    if snapshot.phases:
        yield from _of_phases(snapshot.phases)
    if snapshot.alerts:
        raised = wording.plural(len(snapshot.alerts), "alert")
        yield _say("Named patterns raised {}. The first: {}.", raised, wording.alert(snapshot.alerts[0]))


def _of_episodes(selection: Selection, snapshot: Snapshot) -> Iterator[Markup]:
    def spelled(row: EpisodeRow) -> Markup:
        return _code(wording.episode(row.episode, selection.mined.measure, snapshot.origins))

    if not selection.leading:
        yield _say("No episode meets the thresholds.")
        return
    first = selection.leading[0]
    if selection.order == "surprise":
        lift = f"{wording.times(first.lift)} what its parts predict, with " if first.lift else ""
        yield _say(
            "The episode that stands out most is {}: {}a count of {}.", spelled(first), lift, wording.count(first)
        )
    elif selection.order == "nothing":
        yield _say("No episode stands out from its parts. The most frequent is {}.", spelled(first))
    elif selection.order == "cost":
        for row in [row for row in selection.leading if len(row.episode) > 1][:1]:
            stake = wording.stake(row.detail, snapshot.cycles.total if snapshot.cycles else None)
            yield _say("Of the causes that come together, {} costs most: {} cycles.", spelled(row), stake)
    else:
        yield _say("The first episode by {} is {}.", selection.order, spelled(first))


def _of_cycles(cycles: Cycles, snapshot: Snapshot) -> Iterator[Markup]:
    yield _say("The cycles go to {}.", wording.causes(cycles, snapshot.origins, 4))
    for row in [row for row in cycles.lines if row.pc][:1]:
        share, causes = wording.percent(row.cycles / cycles.total), wording.causes(row, snapshot.origins, 2)
        yield _say("The costliest line is {}, with {} of them: {}.", _code(wording.place(row)), share, causes)


def _of_phases(phases: Phases) -> Iterator[Markup]:
    def described(phase: Phase) -> Markup:
        code = [_say(", mostly in {}", _code(printable(name))) for name, _ in phase.functions[:1]]
        about = f"IPC {wording.decimal(phase.ipc)}, {wording.phase_share(phase, phases.unit)}"
        return _say("{} ({}{})", wording.phase(phase.number), about, Markup().join(code))

    seen = [phase for phase in phases.phases if phase.share]
    timed = sorted((phase for phase in seen if phase.ipc is not None), key=lambda phase: phase.ipc or 0)
    if len(seen) == 1:
        yield _say("It stays in one phase.")
    elif len(timed) > 1:
        text = "It moves through {} phases. The slowest is {}, and the fastest {}."
        yield _say(text, len(seen), described(timed[0]), described(timed[-1]))
    elif seen:
        yield _say("It moves through {} phases.", len(seen))


def of_pair(pair: Pair) -> Iterator[Markup]:
    before, after = machines(pair)
    whole = pair.overall
    work = differences.work(whole) if whole.instructions else "blocks"
    yield _say(
        "Over {}, IPC goes from {} on {} to {} on {}: {}.",
        work if pair.builds else f"the same {work}",
        *(wording.decimal(whole.before_ipc), before, wording.decimal(whole.after_ipc), after),
        wording.speedup(whole.speedup),
    )
    slowest = pair.functions[0] if pair.functions else None
    if slowest:
        share = wording.percent(slowest.after_cycles / (whole.after_cycles or 1))
        text = "On {}, {} takes the most time ({} of the cycles), and is {} there."
        yield _say(text, after, _code(printable(slowest.name)), share, wording.speedup(slowest.speedup))
    for noun, rows in list(differences.tables(pair, None))[:2][-1:]:
        for word, sign in (("saving", -1), ("loss", 1)):
            for row in [row for row in rows if sign * row.change > 0 and row.cause != OTHER_ROWS][:1]:
                place = _say(" in {}", _code(differences.place(row, False, noun))) if row.function else ""
                change, _, events, waits = differences.figures(row)
                counts = f": {events} events, {waits} cycles each" if waits and row.cause not in NO_CAUSE else ""
                text = "The largest {} is {} cycles of {}{}{}."
                yield _say(text, word, change.lstrip("+-"), _code(printable(row.cause)), place, counts)


def of_study(study: Study) -> Iterator[Markup]:
    compared = [cell for cell in study.cells if cell.speedup and cell.machine != study.baseline]
    means = [mean for mean in study.means[1:] if mean.common_speedup and mean.common_programs > 1]
    if best := max(means, key=lambda mean: mean.common_speedup or 0, default=None):
        name = printable(best.machine) + ", the fastest of the others," * (len(means) > 1)
        speed, baseline = wording.speedup(best.common_speedup), printable(study.baseline)
        yield _say("Over {} programs, {} is {} as {}.", best.common_programs, name, speed, baseline)
    ranked = sorted(compared, key=lambda cell: cell.speedup or 0)
    for word, cell in zip(("highest", "lowest"), ranked[-1:] + ranked[:-1][:1], strict=False):
        reasons = _say(": {}", _code(differences.reasons(cell))) if differences.reasons(cell) else ""
        text = "The {} speed-up is {}, of {}{}."
        yield _say(text, word, wording.times(cell.speedup), printable(cell.title), reasons)
    if lacking := sum(not cell.speedup for cell in study.cells):
        yield _say("The means leave out {} of the {} runs.", lacking, len(study.cells))


def study_title(study: Study) -> str:
    return f"{wording.plural(len(study.programs), 'program')} on {wording.plural(len(study.machines), 'machine')}"


def pair_title(pair: Pair) -> str:
    before, after = machines(pair)
    return f"{printable(pair.before)}: " * (pair.before == pair.after) + f"{before} against {after}"


def machines(pair: Pair) -> tuple[str, str]:
    """The first names that tell the two sides apart."""
    choices = (
        (pair.before_machine, pair.after_machine),
        (pair.before, pair.after),
        ("the first run", "the second run"),
    )
    before, after = next(names for names in choices if all(names) and names[0] != names[1])
    return printable(before), printable(after)


def _code(text: str) -> Markup:
    return _say("<code>{}</code>", text)


def _say(template: str, *parts: object) -> Markup:
    """`template` is trusted; the parts are escaped."""
    return Markup(template).format(*parts)
