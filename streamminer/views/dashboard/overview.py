"""The first page: the cycles and phases over time, the costliest lines, the top episodes, and their rules."""

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from streamminer.options import Measure
from streamminer.results.episodes import EpisodeRow, Mined, Rule
from streamminer.results.run import Snapshot
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.dashboard import timeline
from streamminer.views.dashboard.cycles import costliest_lines, line_table
from streamminer.views.dashboard.lines import (
    NAME_SHARE,
    ROOMY_NAME_CELLS,
    fit,
    heading,
    padded,
    table,
    titled_table,
    visible,
    wrapped,
)
from streamminer.views.dashboard.view import View, panel

WHERE_CELLS = 28
SORT_COLUMNS = {"cost": "stake"}


@panel(
    "overview",
    *("↵ open", "w where", "c count", "k kind", "t time", "s sort", "/ filter", "p phases", "Space pause", "r rules"),
    scrolls=True,
    rows=lambda view: [row.episode for row in view.mined.episodes],
)
def overview(view: View, width: int, height: int) -> list[Text]:
    run, mined = view.listed, view.mined
    if not run.events:
        return [Text(), *wrapped(_why_no_events(view.live), width)]
    top = over_time(view, width, min(height // 6, 6)) if height >= 12 else []
    top += line_table("Lines", costliest_lines(run)[: height // 7], run, width) if height >= 16 else []
    named = pattern_table(view, width)[: height // 5] if height >= 16 else []
    room = height - len(top) - len(named)
    rules = rule_table(mined.rules[: max(room // 4, room - 3 - max(len(mined.episodes), 1))], mined.measure, run, width)
    if room < 10 or not mined.rules:
        rules = []
    return [*top, *padded(_episodes(view, width, room - len(rules)), room - len(rules)), *named, *rules]


def over_time(view: View, width: int, chart_height: int, by_cause: bool = True) -> list[Text]:
    """The cycle stack, or else IPC, and phases over the chosen time range."""
    run, mined, lines = view.listed, view.mined, []
    if mined.span != "run" and mined.first_cycle is not None:
        run = replace(run, first_cycle=mined.first_cycle, last_cycle=mined.last_cycle)
    if run.ipc_history:
        remark = f"{wording.decimal(run.ipc)} {'overall' if mined.core is None else 'over all cores'}"
        if not run.final:
            remark += f", {wording.decimal(run.ipc_history[-1][1])} lately"
        cycles = f"cycles {wording.compact(run.first_cycle)} to {wording.compact(run.last_cycle)}"
        if run.cycles and by_cause:
            lines += [heading("Cycles", width, f"IPC {remark}", cycles)]
            lines += timeline.stack_chart(run.cycles, run, width, chart_height + 1)
        else:
            lines += [heading("IPC", width, remark, cycles)]
            lines += timeline.chart(run.ipc_history, run, width, chart_height, "green")
    if run.phases:
        below = timeline.phase_key if run.final and run.phases.forecast is None else timeline.forecast_line
        lines += [timeline.phase_strip(run.phases, run, width), below(run.phases, width)]
        lines += timeline.record_lines(run.phases)
    return lines


def rule_table(
    rules: Sequence[Rule], measure: Measure, run: Snapshot, width: int, cursor: int | None = None
) -> list[Text]:
    rows = [
        (
            wording.rule(rule, measure, run.origins, short=True),
            wording.percent(rule.confidence),
            wording.times(rule.lift) if rule.lift is not None else "",
            wording.compact(rule.count),
        )
        for rule in rules
    ]
    return titled_table(("Rules", "confidence", "lift", "count"), rows, width, cursor)


def scope(run: Snapshot, mined: Mined) -> str:
    """The measure and the cycles that the lists cover."""
    span = wording.SPANS[mined.span]
    if mined.span == "run" and mined.first_cycle is not None and mined.first_cycle > (run.first_cycle or 0):
        span = f"since cycle {wording.compact(mined.first_cycle)}"
    return f"{wording.result(mined)} · {span}"


def _episodes(view: View, width: int, height: int) -> list[Text]:
    mined, query = view.mined, view.listed.query or view.query
    order = f"{mined.order} {'▲' if query.ascending else '▼'}"
    lines = [heading("Episodes", width, scope(view.listed, mined), "updating" if view.pending else "by " + order)]
    choices = (
        ["costly" if (query.show, mined.order) == ("surprising", "cost") else query.show]
        + ["no repeats"] * query.distinct
        + [f"/{printable(view.filter)}"] * bool(view.filter)
    )
    if not mined.episodes:
        return [*lines, Text(), *wrapped(_why_no_episodes(view), width)]
    cursor = view.cursor()
    part = visible(view.page, len(mined.episodes), height - 2, cursor)
    position = f"{cursor + 1}/{len(mined.episodes)} of {wording.compact(mined.found)} found: {', '.join(choices)}"
    position = position.ljust(min(int(width * NAME_SHARE), ROOMY_NAME_CELLS))  # so columns stay as rows change
    header = (position, "stake", "count", "lift", "trend", "windows", "where", "change", "surprise")
    rows = [_episode_cells(row, mined.measure, view.listed, 8 if width < 110 else 16) for row in mined.episodes[part]]
    sorted_by = SORT_COLUMNS.get(mined.order, mined.order) if mined.order != "surprise" else ""
    return lines + table(header, rows, width, cursor - part.start, sorted_by)


def _episode_cells(row: EpisodeRow, measure: Measure, run: Snapshot, trend_cells: int) -> tuple[str, ...]:
    place = wording.leading_place(row.detail)
    return (
        wording.episode(row.episode, measure, run.origins),
        wording.stake(row.detail, run.cycles.total if run.cycles else None),
        wording.count(row, short=True),
        "" if row.lift is None or len(row.episode) == 1 else wording.times(row.lift),
        wording.sparkline(row.trend, trend_cells),
        wording.frequency(row),
        fit(wording.place(place), WHERE_CELLS).rstrip() if place else "",
        "" if row.change is None else ("+" if row.change > 0 else "") + wording.compact(round(row.change, 2)),
        "" if row.surprise is None else wording.compact(round(row.surprise, 2)),
    )


def pattern_table(view: View, width: int) -> list[Text]:
    rows = [
        (wording.pattern(row), wording.compact(row.count), wording.percent(row.frequency))
        for row in view.mined.patterns
    ]
    rows += [
        (f"{wording.named_rule(rule)}: {wording.percent(rule.confidence)}", wording.compact(rule.count), "")
        for rule in view.mined.pattern_rules
    ]
    return titled_table(("Named patterns", "count", "windows"), rows, width) if rows else []


def _why_no_events(run: Snapshot) -> str:
    if run.final:
        return "The run ended without any events."
    return "Waiting for the first events."


def _why_no_episodes(view: View) -> str:
    if view.filter or view.query.distinct:
        return "No episode matches. Esc clears the filter, and d allows repeated types."
    if view.mined.found and view.query.show != "all":
        return f"Nothing stands out among {wording.plural(view.mined.found, 'episode')}. Press f to list them all."
    return "No episode meets the thresholds" + ("." if view.listed.final else " yet.")
