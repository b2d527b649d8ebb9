"""A study as plain lines, and its live runs on one screen."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from streamminer.results.study import Cell, Study
from streamminer.safe_text import printable
from streamminer.views import differences, wording
from streamminer.views.text import columns, section

if TYPE_CHECKING:
    from rich.live import Live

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


class LiveScreen:
    """Draws the rows on a terminal until it is closed. Elsewhere it has `say` tell of each run that ends."""

    def __init__(self, say: Callable[[list[str]], object]) -> None:
        self._say, self._told = say, set[int]()
        self._live: Live | None = None

    def update(self, cells: Sequence[Cell]) -> None:
        if not sys.stderr.isatty():
            ended = {index for index, cell in enumerate(cells) if cell.state not in ("queued", "running")}
            self._say([f"{cells[index].title}: {cells[index].state}" for index in sorted(ended - self._told)])
            self._told = ended
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            self._live = Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
            self._live.start()
        lines = live_lines(cells, self._live.console.height - 1)
        self._live.update(Text("\n".join(lines), no_wrap=True, overflow="ellipsis"), refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
