"""The pages behind the overview: an episode, the rules, the phases, a phase, totals, alerts and help."""

from collections.abc import Sequence

from rich.text import Text

from streamminer.results.episodes import Detail, EpisodeRow
from streamminer.results.phases import Phase
from streamminer.results.run import Snapshot
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.dashboard import timeline
from streamminer.views.dashboard.keys import KEYS
from streamminer.views.dashboard.lines import heading, share_bar, titled_table, visible, wrapped
from streamminer.views.dashboard.overview import over_time, pattern_table, rule_table, scope
from streamminer.views.dashboard.view import PANELS, View, panel
from streamminer.views.text.cycles import diagram_lines

PLACES_SHOWN = 3


@panel("episode", "Esc back", "c count", "t time", "Space pause", asks=lambda episode: {"opened": episode})
def episode(view: View, width: int, height: int) -> list[Text]:
    run = view.opened or view.listed
    mined = view.result(run)
    lines = [heading("Episode", width, scope(run, mined))]
    lines += wrapped(wording.episode(view.page.subject, mined.measure, run.origins), width, "bold")
    row = next((row for row in mined.episodes if row.episode == view.page.subject), None)
    if row:
        lines += wrapped(_counts(row), width)
    if row and row.detail:
        lines += _detail(row.detail, run, width, height)
    if view.opened is None:
        return [*lines, Text(), *wrapped("Looking it up…", width, "dim")]
    if row is None:
        return [*lines, Text(), *wrapped("It does not meet the thresholds in this time range.", width)]
    return lines + (rule_table(mined.rules, mined.measure, run, width) if mined.rules else [])


def _counts(row: EpisodeRow) -> str:
    lift = "" if row.lift is None else f" · {wording.times(row.lift)} what its parts predict"
    occurrences = wording.occurrences(row.detail)
    return (
        f"{occurrences} occurrences · " * bool(occurrences)
        + f"count {wording.count(row)} · {wording.frequency(row)} of windows{lift}"
    )


def _detail(detail: Detail, run: Snapshot, width: int, height: int) -> list[Text]:
    lines = []
    sample = "" if detail.sampled_share >= 1 else f"from {wording.percent(detail.sampled_share)} of the run"
    if detail.cost:
        stake = f"{wording.stake(detail, run.cycles.total if run.cycles else None)} cycles at stake"
        lines += [
            heading("Cost", width, right=sample),
            *wrapped(f"{stake}  {wording.shared_place(detail.place)}", width),
        ]
    for example in detail.examples[: 1 if height < 40 else None]:
        title, *rows = diagram_lines(example, run.origins, width - 2)
        lines += [heading("Costliest", width, title), *(Text(" " + row) for row in rows)]
    if detail.history:
        lines += [heading("History", width, "occurrences per 1,000 cycles", sample)]
        lines += timeline.chart(detail.history, run, width, max(2, min(height // 10, 6)), "cyan")
        lines += [timeline.phase_strip(run.phases, run, width) if run.phases else timeline.cycle_axis(run, width)]
    shown = max(PLACES_SHOWN, height // 7)
    for title, places in (("Functions", detail.functions), ("Instructions", detail.pcs)):
        lines += _shares(title, [(wording.place(place), place.share) for place in places[:shown]], width)
    return lines


def _shares(title: str, shares: Sequence[tuple[str, float]], width: int) -> list[Text]:
    rows = [(name, wording.percent(share), share_bar(share, 16)) for name, share in shares]
    return titled_table((title, "share", ""), rows, width) if rows else []


@panel(
    "rules",
    *("Esc back", "↵ open", "c count", "k kind", "t time", "/ filter", "Space pause"),
    key="r",
    meaning="all rules",
    scrolls=True,
    rows=lambda view: [(rule.episode, rule.before, rule.bounds) for rule in view.mined.rules],
    opens=lambda rule: ("episode", rule[0]),
)
def rules(view: View, width: int, height: int) -> list[Text]:
    mined, cursor = view.mined, view.cursor()
    if not mined.rules:
        return [
            heading("Rules", width, scope(view.listed, mined)),
            Text(),
            *wrapped("No rule meets the thresholds.", width),
        ]
    part = visible(view.page, len(mined.rules), height - 2, cursor)
    lines = rule_table(mined.rules[part], mined.measure, view.listed, width, cursor - part.start)
    return [*wrapped(f"{cursor + 1}/{len(mined.rules)} · {scope(view.listed, mined)}", width, "dim")[:1], *lines]


@panel(
    "phases",
    *("Esc back", "↵ open", "Space pause"),
    key="p",
    meaning="phases",
    scrolls=True,
    rows=lambda view: [own.number for own in view.listed.phases.phases] if view.listed.phases else [],
    opens=lambda number: ("phase", number),
)
def phases(view: View, width: int, height: int) -> list[Text]:
    run = view.listed
    if not run.phases:
        advice = (
            "No phases so far. To follow them live, make a model with `streamminer phases train` and give it as "
            "--model. Without one, browse and --phases find them once the run ends, if it is long enough."
        )
        return [heading("Phases", width), Text(), *wrapped(advice, width)]
    lines = over_time(view, width, min(height // 6, 6), by_cause=False) if height >= 12 else []
    lines += wrapped(" · ".join(timeline.outlook(run.phases)), width)
    cursor = view.cursor()
    part = visible(view.page, len(run.phases.phases), height - len(lines) - 1, cursor)
    rows = [
        (
            f"{wording.phase(phase.number)}  {', '.join(printable(name) for name, _ in phase.functions[:2])}",
            wording.percent(phase.share if phase.cycle_share is None else phase.cycle_share),
            wording.causes(phase.cycles, run.origins, 1) if phase.cycles else "",
            "" if phase.ipc is None else wording.decimal(phase.ipc),
            "" if phase.mean_intervals is None else wording.decimal(phase.mean_intervals, 1),
        )
        for phase in run.phases.phases[part]
    ]
    return lines + titled_table(
        ("Phases", "cycles" if run.cycles else "share", "main cause", "IPC", "mean intervals"),
        rows,
        width,
        cursor - part.start,
    )


@panel("phase")
def phase(view: View, width: int, height: int) -> list[Text]:
    run, number = view.listed, view.page.subject
    lines = [heading(wording.phase(number).capitalize(), width)]
    if run.phases is None or not (found := [phase for phase in run.phases.phases if phase.number == number]):
        return lines
    lines += wrapped(wording.phase_summary(found[0], run.phases.unit), width)
    lines += (
        timeline.chart(run.ipc_history, run, width, max(2, min(height // 10, 6)), "green") if run.ipc_history else []
    )
    lines += [timeline.phase_strip(run.phases, run, width, only=number)]
    lines += _phase_tables(found[0], run, width)
    onward = run.phases.transitions[number] if 0 <= number < len(run.phases.transitions) else ()
    likeliest = sorted(enumerate(onward), key=lambda step: -step[1])[:PLACES_SHOWN]
    return lines + _shares("Next interval", [(wording.phase(to), share) for to, share in likeliest if share], width)


def _phase_tables(phase: Phase, run: Snapshot, width: int) -> list[Text]:
    lines = _shares("Functions", [(printable(name), share) for name, share in phase.functions], width)
    if phase.episodes:
        lines.append(heading("Episodes that set it apart", width))
        lines += [Text("  " + wording.phase_episode(names, run.origins)) for names in phase.episodes]
    if phase.rates:
        lines += [
            heading("Events", width, wording.rate_unit(run)),
            *wrapped(wording.rates(phase, run.origins), width),
        ]
    return lines


@panel("events", key="e", meaning="event totals", scrolls=True)
def events(view: View, width: int, height: int) -> list[Text]:
    run = view.listed
    mined = sum(run.totals.values())
    totals = sorted(run.totals.items(), key=lambda total: -total[1])
    rows = [
        (
            wording.type_name(name, run.origins),
            f"{total:,}",
            wording.percent(total / mined),
            wording.decimal(1000 * total / run.instructions) if run.instructions else "",
        )
        for name, total in totals[visible(view.page, len(totals), height - 1)]
    ]
    return titled_table(
        ("Events" if view.mined.core is None else "Events of all cores", "total", "share", "per 1,000 instructions"),
        rows,
        width,
    )


@panel("alerts", key="a", meaning="alerts, named patterns and notes")
def alerts(view: View, width: int, height: int) -> list[Text]:
    run, lines = view.live, pattern_table(view, width)
    groups = {
        "Notes": [printable(note) for note in wording.notes(run)],
        "Alerts": [wording.alert(alert) for alert in reversed(run.alerts)],
    }
    for title, texts in groups.items():
        lines += [heading(title, width), *(line for text in texts or ["none"] for line in wrapped(text, width))]
    return lines


@panel("help", key="?", meaning="this help")
def help_page(view: View, width: int, height: int) -> list[Text]:
    rows = [(key.label, key.meaning) for key in KEYS if key.meaning]
    rows += [(own.key, own.meaning) for own in PANELS.values() if own.key] + [
        ("q", "quit and print the results; Ctrl-C too")
    ]
    lines = [heading("Keys", width), *(Text.assemble((f" {label:>6}  ", "bold"), meaning) for label, meaning in rows)]
    lines.append(heading("Terms", width))
    for term, meaning in wording.TERMS.items():
        lines += wrapped(f"{term}: {meaning}", width)
    return lines
