"""A study as plain lines, and its live runs on one screen."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from streamminer.results.study import Cell, Study
from streamminer.safe_text import printable
from streamminer.views import differences, wording
from streamminer.views.text import columns, section

MACHINES_ACROSS = 8


def study_lines(study: Study, top: int) -> Iterator[str]:
    """Everything but the notes. With more than `top` runs, only the baseline's stacks are listed."""
    yield f"Speed-up over {printable(study.baseline)}"
    matrix = [[printable(name), *map(differences.outcome, study.row(name))] for name in study.programs]
    matrix += [[title, *texts] for title, texts in differences.means(study)]
    for first in range(1, len(study.machines) + 1, MACHINES_ACROSS):
        across = slice(first, first + MACHINES_ACROSS)
        header = ["program", *map(printable, study.machines)]
        width = max(len(row[0]) for row in (header, *matrix))
        header, *rows = ([row[0].ljust(width), *row[across]] for row in (header, *matrix))
        yield from [""] * (first > 1) + list(columns(header, rows, len(header)))
    shown = [cell for cell in study.cells if len(study.cells) <= top or cell.machine == study.baseline]
    rows = [
        [wording.decimal(cell.ipc), wording.compact(cell.cycles), printable(cell.title), differences.stack(cell)]
        for cell in shown
        if cell.state == "complete"
    ]
    yield from section("Where the cycles go", ["IPC", "cycles", "run", "causes"], rows, 2)
    explained = [cell for cell in study.cells if differences.reasons(cell)]
    largest = sorted(explained, key=lambda cell: -max(cell.speedup or 1, 1 / (cell.speedup or 1)))[:top]
    rows = [
        [wording.times(cell.speedup), printable(cell.title), differences.reasons(cell)]
        for cell in explained
        if cell in largest
    ]
    some = f": the {top} largest of {len(explained)} differences" * (len(explained) > top)
    yield from section(f"Why{some}", ["speed-up", "run", "change, in shares of the baseline's cycles"], rows, 1)
    rows = [
        [wording.compact(rate), printable(name), printable(cell.title)]
        for cell in study.cells
        if cell.state == "complete"
        for name, rate in cell.rates.items()
    ]
    yield from section("Named patterns", ["per 1,000 cycles", "pattern", "run"], rows, 1)
    rows = [[printable(cause), printable(", ".join(programs))] for cause, programs in study.groups.items()]
    title = f"What holds each program back on {printable(study.baseline)}"
    yield from section(title, ["cause", "programs"], rows * (len(study.programs) > 2), 0)


def live_lines(cells: Sequence[Cell], height: int) -> list[str]:
    """A row for each run. If they do not all fit, those that are running come first."""
    shown = cells if len(cells) + 2 <= height else sorted(cells, key=lambda cell: cell.state != "running")
    rows = [
        [
            printable(cell.title if len(cell.title) <= 28 else f"…{cell.title[-27:]}"),
            wording.percent(cell.progress) + " done" if cell.progress else cell.state,
            *(wording.compact(cell.instructions).rjust(6), wording.decimal(cell.ipc)),
            differences.main_cause(cell),
            printable(cell.phase),
        ]
        for cell in shown[: max(height - 2, 1)]
    ]
    ended = sum(cell.state not in ("queued", "running") for cell in cells)
    header = ["run", "state", "instr.", "IPC", "main cause", "phase"]
    return [f"{ended} of {len(cells)} runs have ended; Ctrl-C stops the rest", *columns(header, rows, 0)]


@contextmanager
def live_screen(say: Callable[[list[str]], object]) -> Iterator[Callable[[Sequence[Cell]], None]]:
    """Gives a function that draws the rows on a terminal, and elsewhere has `say` tell of each run that ends."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console, told = Console(stderr=True), set[int]()
    screen = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)

    def update(cells: Sequence[Cell]) -> None:
        if sys.stderr.isatty():
            screen.start()
            lines = live_lines(cells, console.height - 1)
            screen.update(Text("\n".join(lines), no_wrap=True, overflow="ellipsis"), refresh=True)
            return
        ended = {index for index, cell in enumerate(cells) if cell.state not in ("queued", "running")} - told
        say([f"{cells[index].title}: {cells[index].state}" for index in sorted(ended)])
        told.update(ended)

    try:
        yield update
    finally:
        screen.stop()
