"""The cycle stack, the costliest functions and lines, and pipeline diagrams, as plain lines."""

import math
from collections.abc import Iterator, Mapping

from streamminer.options import Query
from streamminer.results.cycles import IDLE_ROW, Charged, Cycles, Example, Stack
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.text import columns, section

FUNCTIONS, LINES, CAUSES = 5, 8, 10
FAINTEST_SHARE = 0.005
_GLOSSES = {"no l1d_miss": "nor the L2 misses behind it", "no execution": "all arithmetic in one cycle"}


def cycle_lines(cycles: Cycles, origins: Mapping[str, str], query: Query, width: int | None) -> Iterator[str]:
    """Rows under half a percent of the cycles are left out, unless a cause or a function was asked for."""
    least = 0 if query.cause or query.function else FAINTEST_SHARE * cycles.active
    rows = [
        [
            *(wording.percent(own / cycles.total), wording.compact(own), wording.compact(cycles.events.get(name))),
            *(wording.type_name(name, origins), wording.shared_place(cycles.places.get(name))),
        ]
        for name, own in list(cycles.causes.items())[:CAUSES]
        if own >= FAINTEST_SHARE * cycles.total or name == query.cause
    ]
    cores = f" of {len(cycles.cores)} cores" if cycles.cores else ""
    title = f"Where the {wording.compact(cycles.total)} cycles{cores} go"
    yield from section(title, ["share", "cycles", "events", "cause", "where, and its share of the cause"], rows, 3)
    rows = [[str(core), wording.causes(own, origins, 4)] for core, own in list(cycles.cores.items())[:16]]
    yield from section("By core", ["core", "causes"], rows, 1)

    def listed(charged: tuple[Charged, ...], most: int) -> list[Charged]:
        known = (row for row in charged if row.function != IDLE_ROW and (row.function or row.pc))
        return [row for row in known if row.cycles >= least][: most if least else None]

    def figures(row: Charged) -> list[str]:
        own = row.causes[query.cause] if query.cause else row.cycles
        return [wording.percent(own / cycles.total), wording.compact(own)]

    scope = f" by {printable(query.cause)}" if query.cause else ""
    functions = [] if query.function else listed(cycles.functions, FUNCTIONS)
    rows = [[*figures(row), wording.function(row.function), wording.causes(row, origins)] for row in functions]
    yield from section(f"Costliest functions{scope}", ["share", "cycles", "function", "causes"], rows, 2)
    if lines := listed(cycles.lines, LINES):
        rows = [
            [*figures(row), wording.place(row), wording.causes(row, origins, 2), printable(row.text or "")]
            for row in lines
        ]
        header = ["share", "cycles", "line", "causes", "instruction"]
        table = list(columns(header, rows, 2))
        if width and max(map(len, table)) > width:
            table = list(columns(header[:-1], rows, 2))
        yield from ("", f"Costliest {'lines' if any(row.line for row in lines) else 'instructions'}{scope}", table[0])
        for row, text in zip(lines, table[1:], strict=True):
            yield text
            yield from (" " * table[0].index("line") + "  " + remark for remark in wording.remarks(row))
    yield from gain_lines(cycles)


def gain_lines(cycles: Cycles) -> Iterator[str]:
    if cycles.what_if and cycles.what_if.declined:
        yield from ("", f"No answer to what a change would save: {cycles.what_if.declined}")
    title, rows = gain_table(cycles)
    yield from section(title, ["saves", "likely", "speed-up", "what if"], rows, 3)


def gain_table(cycles: Cycles) -> tuple[str, list[list[str]]]:
    """A title that says how far the answers can be trusted, and for each its share, interval, speed-up and question."""
    if not (answers := cycles.what_if) or not answers.gains:
        return "", []

    def share(own: int) -> str:
        return f"{round(100 * own / cycles.total)}%"

    rows = []
    for own in answers.gains:
        interval = f"{share(own.low)} to {share(own.high)}" if share(own.low) != share(own.high) else ""
        words = own.question + f"; alone {' and '.join(map(share, own.alone))}" * bool(own.alone)
        words += next((f" ({gloss})" for start, gloss in _GLOSSES.items() if own.question.startswith(start)), "") * (
            not own.alone
        )
        words += "; by the built-in caches and predictor" * own.modelled + f": {own.remark}" * bool(own.remark)
        rows.append(
            [*(["-"] * 3 if own.remark else [share(own.cycles), interval, f"{own.speedup:.2f}x"]), printable(words)]
        )
    basis = "the run" if answers.sampled_share == 1 else f"1/{round(1 / answers.sampled_share):,} of the run"
    fit = f"within {max(math.ceil(100 * (answers.misfit or 0)), 1)}% of its cycles"
    return f"What a change would save, by re-timing {basis} (the model is {fit})", rows


def stack_line(stack: Stack, origins: Mapping[str, str]) -> str:
    return f"{wording.compact(stack.total)} cycles: {wording.causes(stack, origins, 5)}"


def diagram_lines(example: Example, origins: Mapping[str, str], width: int) -> Iterator[str]:
    """A row for each instruction. It is `━` while it is the oldest, `●` as it retires, and a digit at each event."""
    steps = example.steps
    events = sorted((cycle, name, cost) for step in steps for name, cycle, cost in step.events)
    first, last = min(steps[0].oldest_from, events[0][0]), max(steps[-1].commit, events[-1][0])
    labels = [f"{printable(step.line or hex(step.pc))}  {printable(step.text or '')}"[:38] for step in steps]
    margin = max(map(len, labels)) + 2
    scale = -(-(last + 1 - first) // max(width - margin - 1, 10))
    place = f" in {wording.function(example.function)}" if example.function else ""
    yield (
        f"Cycles {first:,} to {last:,}{place}: {example.cycles_at_stake:,} at stake"
        + f"; a mark is {scale} cycles" * (scale > 1)
    )
    for step, label in zip(steps, labels, strict=True):
        if step.skipped:
            yield f"  … {step.skipped} more"
        marks = [" "] * ((last - first) // scale + 1)
        begun = min([step.oldest_from, *(cycle for _, cycle, _ in step.events)])
        for column in range((begun - first) // scale, (step.commit - first) // scale + 1):
            marks[column] = "━" if column >= (step.oldest_from - first) // scale else "·"
        marks[(step.commit - first) // scale] = "●"
        for name, cycle, cost in step.events:
            column = (cycle - first) // scale
            while column < len(marks) and marks[column] not in " ·━":
                column += 1
            marks[column : column + 1] = str(events.index((cycle, name, cost)) + 1)
        yield f"{label.ljust(margin)}{''.join(marks)}".rstrip()
    yield "  " + ", ".join(
        f"{number} {wording.type_name(name, origins)} ({cost:,})" for number, (_, name, cost) in enumerate(events, 1)
    )
