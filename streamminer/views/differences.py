"""Differences between runs in words, the same in text and in a report."""

from collections.abc import Iterator, Sequence

from streamminer.results.comparison import OTHER_ROWS, Change, Difference, Pair
from streamminer.results.cycles import Stack
from streamminer.results.study import Cell, Study
from streamminer.safe_text import printable
from streamminer.views import wording

HEADER = ("change", "cycles", "events", "cycles each")
FAINTEST_SHARE = 0.001


def signed(cycles: float) -> str:
    return "+" * (round(cycles) > 0) + wording.cycles(cycles)


def work(whole: Change) -> str:
    """The instructions that were compared."""
    if whole.after_instructions in (None, whole.instructions):
        return wording.plural(whole.instructions, "instruction")
    return f"{whole.instructions:,} → {whole.after_instructions:,} instructions"


def tables(pair: Pair, top: int | None) -> Iterator[tuple[str, list[Difference]]]:
    """What each split is by, and its rows that matter. A last row sums the rest, so the changes still add up."""
    least = FAINTEST_SHARE * max(pair.overall.before_cycles, pair.overall.after_cycles)
    finest = "line" if any(row.line for row in pair.line_causes) else "instruction"
    for noun, rows in (("cause", pair.causes), ("function", pair.function_causes), (finest, pair.line_causes)):
        shown = [row for row in rows if row.cause != OTHER_ROWS and abs(row.change) >= least * (noun != "cause")][:top]
        before = sum(row.before_cycles for row in rows) - sum(row.before_cycles for row in shown)
        after = sum(row.after_cycles for row in rows) - sum(row.after_cycles for row in shown)
        if shown:
            yield noun, shown + [Difference(OTHER_ROWS, after - before, before, after)] * bool(before or after)


def figures(row: Difference) -> list[str]:
    """Under `HEADER`."""
    events, waits = (row.before_events, row.after_events), (row.before_wait, row.after_wait)
    return [signed(row.change), both((row.before_cycles, row.after_cycles)), both(events), both(waits)]


def both(numbers: Sequence[float | None]) -> str:
    """Before and after; one number if it stayed the same."""
    return " → ".join(dict.fromkeys(map(wording.compact, numbers))) if any(numbers) else ""


def place(row: Difference, builds: bool, noun: str) -> str:
    if row.cause == OTHER_ROWS or noun == "cause":
        return ""
    spot = row.line or row.before_line or ("" if row.pc is None else f"{row.pc:#x}")
    if builds and spot and row.line != row.before_line:
        spot += " (gone)" if not row.line else f" (was {row.before_line})" if row.before_line else " (new)"
    function = wording.function(row.function) if row.function or not spot else ""
    return " in ".join(filter(None, [printable(spot), function]))


def outcome(cell: Cell) -> str:
    """A run's speed-up, or why it has none."""
    if cell.speedup:
        return wording.times(cell.speedup)
    return cell.state if cell.state != "complete" else "other work" if cell.problem else "no baseline"


def means(study: Study) -> Iterator[tuple[str, list[str]]]:
    """A mean over fewer than all programs says so, and then a row follows over those that every machine has."""
    whole, common = len(study.programs), study.means[0].common_programs
    if whole > 1:
        parts = [f" ({mean.programs} of {whole})" * (0 < mean.programs < whole) for mean in study.means]
        yield (
            "geometric mean",
            [wording.times(mean.speedup) + own for mean, own in zip(study.means, parts, strict=True)],
        )
    if 0 < common < max(mean.programs for mean in study.means) and len(study.machines) > 2:
        yield f"over the {common} that all have", [wording.times(mean.common_speedup) for mean in study.means]


def stack(cell: Cell, most: int = 4) -> str:
    return wording.causes(Stack(cell.cycles or 0, cell.causes), {}, most)


def main_cause(cell: Cell) -> str:
    """The costliest that is not the program's own work."""
    lost = [(name, own) for name, own in cell.causes.items() if name not in ("retiring", "idle")]
    return "".join(f"{printable(name)} {wording.percent(own / (cell.cycles or 1))}" for name, own in lost[:1])


def reasons(cell: Cell) -> str:
    """The causes that changed most, each by a share of the baseline's cycles."""
    whole = sum(row.before_cycles for row in cell.changes) or 1
    least = max(FAINTEST_SHARE, 0.1 * max((abs(row.change) / whole for row in cell.changes), default=0))
    return ", ".join(
        f"{printable(row.cause)} {'+' * (row.change > 0)}{wording.percent(row.change / whole)}"
        + (f" ({wording.function(row.function)})" if row.function and len(cell.functions) > 1 else "")
        for row in cell.changes[:3]
        if abs(row.change) / whole >= least
    )
