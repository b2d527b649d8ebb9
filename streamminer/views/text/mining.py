"""A mined run, and its program blocks, as plain lines."""

import textwrap
from collections.abc import Iterator, Mapping

from streamminer.options import Measure, Query
from streamminer.results.blocks import Blocks, spell_events
from streamminer.results.cycles import Stack
from streamminer.results.episodes import Mined, Rule
from streamminer.results.run import Snapshot
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.text import columns
from streamminer.views.text.cycles import cycle_lines, diagram_lines, stack_line
from streamminer.views.text.phases import record_lines

_LISTED_BLOCKS = 8


def result_lines(snapshot: Snapshot, width: int | None = None) -> Iterator[str]:
    """Everything in a snapshot. With the `width` of a terminal, the least needed columns make way."""
    yield f"{wording.title(snapshot) or 'run'}: {_extent(snapshot)}" + ("" if snapshot.complete else " (incomplete)")
    if snapshot.sampling:
        yield str(snapshot.sampling)
    if snapshot.cycles:
        yield from cycle_lines(snapshot.cycles, snapshot.origins, snapshot.query or Query(), width)
        yield ""
    yield from _total_lines(snapshot, width)
    yield from filter(None, [wording.legend(snapshot)])
    for mined in snapshot.results if snapshot.events else ():
        yield ""
        yield from mined_lines(mined, snapshot.origins, snapshot.query or Query(), width, snapshot.cycles)
    if snapshot.phases:
        yield ""
        yield from _phase_lines(snapshot)
    if snapshot.blocks:
        yield ""
        yield from blocks_lines(snapshot.blocks)
    yield from (f"alert: {wording.alert(alert)}" for alert in snapshot.alerts)


def mined_lines(
    mined: Mined, origins: Mapping[str, str], query: Query, width: int | None = None, run: Stack | None = None
) -> Iterator[str]:
    """`run` is the whole run's stack, which the caller shows."""
    measure, total = mined.measure, run.total if run else None
    yield from _heading(mined, query)
    if mined.cycles and (mined.span != "run" or mined.core is not None):
        yield stack_line(mined.cycles, origins)
    rows = [
        [
            *(
                wording.stake(row.detail, total),
                wording.occurrences(row.detail),
                wording.count(row),
                wording.frequency(row),
            ),
            "" if row.support is None else f"{row.support:,}",
            wording.times(row.lift) if len(row.episode) > 1 or row.lift not in (1, None) else "",
            f"{row.change:+.3g}" if query.sort == "change" and row.change is not None else "",
            *(wording.episode(row.episode, measure, origins), wording.shared_place(wording.leading_place(row.detail))),
        ]
        for row in mined.episodes
    ]
    rows += [
        [
            *(
                wording.stake(row.detail, total),
                wording.occurrences(row.detail),
                f"{row.count:,}",
                wording.percent(row.frequency),
            ),
            "" if row.support is None else f"{row.support:,}",
            *("", "", wording.pattern(row), wording.shared_place(wording.leading_place(row.detail))),
        ]
        for row in mined.patterns
    ]
    yield from _episode_table(
        [[cell if index != 1 or measure.count != "minepi" else "" for index, cell in enumerate(row)] for row in rows],
        width,
    )
    details = [row.detail for row in mined.episodes if row.detail]
    details += [row.detail for row in mined.patterns if row.detail]
    if costs := [detail.cost for detail in details if detail.cost]:
        methods = " or ".join(sorted({cost.method or "" for cost in costs if cost.cycles_at_stake})) or "charged"
        yield from textwrap.wrap(f"at stake ({methods}): {wording.TERMS['at stake']}", width or 110)
    if any(detail.sampled_share < 1 for detail in details):
        yield "Occurrences marked ~, and their costs and places, rest on a sample of the events."
    for example in (example for detail in details for example in detail.examples if query.opened):
        yield from ("", *diagram_lines(example, origins, width or 110))
    if rules := mined.pattern_rules + mined.rules:
        yield ""
        cells = [
            [
                wording.percent(rule.confidence),
                wording.times(rule.lift),
                wording.rule(rule, measure, origins, bool(width)),
            ]
            for rule in rules
        ]
        yield from columns(["confidence", "lift", "rule"], cells, 2)


def status_line(snapshot: Snapshot) -> str:
    """One line on a run in progress."""
    parts = [f"{snapshot.state}: {_extent(snapshot)}", f"{wording.compact(snapshot.events_per_second)} events/s"]
    parts += [f"lag {snapshot.lag_events:,}", f"lost {snapshot.lost_events:,}"]
    if snapshot.phases and snapshot.phases.forecast:
        parts.append(wording.forecast(snapshot.phases.forecast))
    if snapshot.cycles:
        parts.append(wording.causes(snapshot.cycles, snapshot.origins))
        parts += [wording.place(row) for row in snapshot.cycles.lines if row.pc][:1]
    elif snapshot.episodes:
        top = snapshot.episodes[0]
        parts.append(
            f"{wording.episode(top.episode, snapshot.results[0].measure, snapshot.origins)} {wording.count(top)}"
        )
    return " | ".join(parts)


def _heading(mined: Mined, query: Query) -> Iterator[str]:
    title = wording.result(mined)
    if mined.span != "run" and mined.first_cycle is not None and mined.last_cycle is not None:
        title += f", {wording.period(mined.first_cycle, mined.last_cycle, mined.time_unit)}"
    if mined.instructions:
        title += f", {wording.plural(mined.instructions, 'instruction')}, IPC {wording.decimal(mined.ipc)}"
    if not mined.found and (mined.patterns or mined.pattern_rules):
        yield title
        return
    found = wording.plural(mined.found, "frequent episode") if mined.exhaustive else f"{mined.found:,} episodes kept"
    one = mined.matching == 1
    if query.show == "surprising" and mined.order == "cost":
        chosen = f"{mined.matching:,} {'costs' if one else 'cost'} cycles"
    elif query.show == "surprising":
        chosen = f"{mined.matching:,} {'stands' if one else 'stand'} out" if mined.matching else "none stands out"
    elif query.show in ("default", "all"):
        chosen = f"{mined.matching:,} {'matches' if one else 'match'}" if mined.matching < mined.found else ""
    else:
        chosen = f"{mined.matching:,} {query.show}"
    parts = [f"{found}, {chosen}" if chosen and mined.found else found]
    if mined.episodes and not mined.matching and not query.opened:
        parts.append("the most frequent follow")
    elif len(mined.episodes) < mined.matching:
        parts.append(f"{'bottom' if query.ascending else 'top'} {len(mined.episodes):,} by {mined.order}")
    elif mined.matching > 1:
        parts.append(f"by {mined.order}")
    yield f"{title}: {'; '.join(parts)}"
    if not mined.exhaustive and query.show != "surprising" and len(mined.episodes) < (query.top or 0):
        yield "Only the most frequent episodes were kept: --min-count or --pattern reaches rarer ones."


def _extent(snapshot: Snapshot) -> str:
    text = wording.plural(snapshot.events, "event")
    if snapshot.first_cycle is not None and snapshot.last_cycle is not None:
        text += f", {wording.period(snapshot.first_cycle, snapshot.last_cycle, snapshot.time_unit)}"
    return text + ("" if snapshot.ipc is None else f", IPC {wording.decimal(snapshot.ipc)}")


def _episode_table(rows: list[list[str]], width: int | None) -> list[str]:
    header = ["at stake", "occurrences", "count", "windows", "support", "lift", "change", "episode", "where"]
    for spare in ("windows", "lift", None):
        lines = list(columns(header, rows, header.index("episode")))
        if width is None or max(map(len, lines), default=0) <= width:
            return lines
        if spare:
            rows = [[cell for cell, name in zip(row, header, strict=True) if name != spare] for row in rows]
            header.remove(spare)
    # The place goes under its episode.
    stacked = []
    for *cells, place in rows:
        stacked += [cells, [""] * (len(cells) - 1) + [f"  in {place}"]] if place else [cells]
    return list(columns(header[:-1], stacked, header.index("episode")))


def _phase_lines(snapshot: Snapshot) -> Iterator[str]:
    phases = snapshot.phases
    assert phases is not None
    yield wording.plural(phases.intervals, "phase interval")
    yield from record_lines(phases)
    for phase in phases.phases:
        if phase.share:
            summary = wording.phase_summary(phase, phases.unit)
            yield f"  {wording.phase(phase.number)} {printable(phase.name)}: {summary}"


def blocks_lines(blocks: Blocks) -> list[str]:
    lines = [f"{wording.plural(blocks.found, 'program block')} in {wording.plural(blocks.runs, 'run')}"]
    rows = [
        [str(block.number), f"{block.runs:,}", wording.decimal(block.ipc), printable(spell_events(block.events))]
        for block in blocks.blocks
    ]
    lines += columns(["block", "runs", "IPC", "events"], rows, 3)
    measure = Measure(kind=blocks.kind)
    rows = [
        [
            wording.percent(rule.confidence),
            ", ".join([*map(str, rule.blocks[:_LISTED_BLOCKS]), *["…"] * (len(rule.blocks) > _LISTED_BLOCKS)]),
            wording.rule(Rule(rule.before, rule.episode, rule.confidence, 0), measure, {}),
        ]
        for rule in blocks.rules
    ]
    lines += ["", *columns(["confidence", "block", "rule"], rows, 2)] if rows else []
    return lines + [f"note: {printable(note)}" for note in blocks.notes]


def _total_lines(snapshot: Snapshot, width: int | None) -> Iterator[str]:
    if snapshot.totals:
        leading = sorted((snapshot.sums or snapshot.totals).items(), key=lambda item: -item[1])
        totals = [f"{wording.type_name(name, snapshot.origins)}: {total:,}" for name, total in leading[:16]]
        totals += [f"and {len(leading) - 16:,} more types"] * (len(leading) > 16)
        opening = (
            f"over {wording.plural(max(snapshot.totals.values()), 'interval')}, "
            if snapshot.sums
            else "intervals with "
        )
        unbroken = opening * snapshot.series + ", ".join(total.replace(" ", "\0") for total in totals)
        yield from (line.replace("\0", " ") for line in textwrap.wrap(unbroken, width or 110, break_long_words=False))
