"""The pages of the cycle stack: its causes, the functions of a cause, and the lines of a function."""

from collections.abc import Sequence

from rich.text import Text

from streamminer.results.cycles import IDLE_ROW, Charged
from streamminer.results.run import Snapshot
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.dashboard import timeline
from streamminer.views.dashboard.lines import heading, share_bar, titled_table, visible, wrapped
from streamminer.views.dashboard.view import View, panel
from streamminer.views.text.cycles import gain_table

_HINTS = ("Esc back", "↵ open", "Space pause")


def line_table(
    title: str, rows: Sequence[Charged], run: Snapshot, width: int, cause: str | None = None, cursor: int | None = None
) -> list[Text]:
    total = run.cycles.total if run.cycles else 1
    cells = [
        (
            wording.place(row) if row.pc else wording.function(row.function),
            wording.percent((row.causes.get(cause, 0) if cause else row.cycles) / total),
            wording.causes(row, run.origins, 1 if width < 110 else 2),
            printable(row.text or ""),
        )
        for row in rows
    ]
    return (
        titled_table(
            (title, printable(cause or "cycles"), "main cause" if cause else "cause", "instruction"),
            cells,
            width,
            cursor,
        )
        if rows
        else []
    )


def costliest_lines(run: Snapshot) -> list[Charged]:
    return [row for row in run.cycles.lines if row.pc] if run.cycles else []


@panel(
    "causes",
    *_HINTS,
    key="w",
    meaning="where the cycles go: from a cause to its functions to its lines",
    scrolls=True,
    rows=lambda view: list(view.listed.cycles.causes) if view.listed.cycles else [],
    opens=lambda cause: ("functions", cause),
)
def causes(view: View, width: int, height: int) -> list[Text]:
    run = view.listed
    if not (cycles := run.cycles):
        return [heading("Cycles", width), Text(), *wrapped("Cycles are charged to commits, and there are none.", width)]
    lines = [heading("Cycles", width, wording.compact(cycles.total))]
    lines += timeline.stack_chart(cycles, run, width, max(min(height // 3, 10), 1))
    cursor = view.cursor()
    part = visible(view.page, len(cycles.causes), height - len(lines) - 1, cursor)
    rows = [
        (
            f"{wording.type_name(name, run.origins):19} {wording.shared_place(cycles.places.get(name))}",
            *(wording.percent(own / cycles.total), wording.compact(own)),
            wording.compact(cycles.events[name]) if name in cycles.events else "",
            share_bar(own / cycles.total, 16),
        )
        for name, own in list(cycles.causes.items())[part]
    ]
    lines += titled_table(("Causes", "share", "cycles", "events", ""), rows, width, cursor - part.start)
    title, gains = gain_table(cycles)
    if gains:
        lines += titled_table(("What if", "saves", "likely", "speed-up"), [(row[3], *row[:3]) for row in gains], width)
        lines += wrapped(title, width, "dim")
    cores = [(f"core {core}", wording.causes(own, run.origins)) for core, own in cycles.cores.items()]
    return lines + (titled_table(("Cores", "causes"), cores, width) if cores else [])


def _functions(view: View) -> list[Charged]:
    return (
        [row for row in view.opened.cycles.functions if row.function != IDLE_ROW]
        if view.opened and view.opened.cycles
        else []
    )


@panel(
    "functions",
    *_HINTS,
    scrolls=True,
    asks=lambda cause: {"cause": cause},
    rows=lambda view: [(view.page.subject, row.function) for row in _functions(view)],
    opens=lambda chosen: ("lines", chosen),
)
def functions(view: View, width: int, height: int) -> list[Text]:
    return _listing(
        view, f"Functions by {printable(view.page.subject)}", _functions(view), view.page.subject, width, height
    )


@panel(
    "lines",
    "Esc back",
    "Space pause",
    scrolls=True,
    asks=lambda chosen: {"cause": chosen[0], "function": chosen[1]},
    rows=lambda view: [row.pc for row in costliest_lines(view.opened)] if view.opened else [],
    opens=None,
)
def lines(view: View, width: int, height: int) -> list[Text]:
    (cause, function), rows = view.page.subject, costliest_lines(view.opened) if view.opened else []
    below: list[Text] = []
    for row in rows[view.cursor() :][:1]:
        events = ", ".join(f"{count:,} {printable(name)}" for name, count in row.events.items())
        about = [
            f"{row.pc:#x}  {printable(row.text or '')}",
            f"{row.instructions:,} instructions retired; {events or 'no events'}",
        ]
        about += [wording.causes(row, view.listed.origins, 5), *wording.remarks(row)]
        below = [heading(wording.place(row), width), *(line for text in about for line in wrapped(text, width))]
    title = f"Lines of {wording.function(function)[:24]} by {printable(cause)}"
    return _listing(view, title, rows, cause, width, height - len(below)) + below


def _listing(view: View, title: str, rows: list[Charged], cause: str, width: int, height: int) -> list[Text]:
    if view.opened is None or not rows:
        return [heading(title, width), Text(), *wrapped("None." if view.opened else "Looking it up…", width, "dim")]
    cursor = view.cursor()
    part = visible(view.page, len(rows), height - 1, cursor)
    return line_table(title, rows[part], view.opened, width, cause, cursor - part.start)
