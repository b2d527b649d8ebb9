"""Comparisons as plain lines."""

from collections.abc import Iterator

from streamminer.options import Measure
from streamminer.results.comparison import Change, Comparison, EpisodeChange, Pair
from streamminer.results.episodes import Rule
from streamminer.safe_text import printable
from streamminer.views import differences, wording
from streamminer.views.text import section


def comparison_lines(comparison: Comparison, top: int | None = None) -> Iterator[str]:
    """Everything but the notes, with every phase and `top` rows of the other tables."""
    for index, pair in enumerate(comparison.pairs):
        yield from [""] * (index > 0)
        yield from _pair_lines(pair, comparison.measure, top)
    rows = [
        [
            *(f"{row.frequency:,}", wording.percent(row.confidence), row.change),
            wording.rule(Rule(row.before, row.episode, row.confidence, 0), comparison.measure, {}),
        ]
        for row in comparison.rules[:top]
    ]
    levels = "" if comparison.level_width is None else f", in levels of {comparison.level_width:g}"
    yield from section(
        f"Rules, and the change in their blocks' IPC{levels}", ["count", "confidence", "change", "rule"], rows, 3
    )


def _pair_lines(pair: Pair, measure: Measure, top: int | None) -> Iterator[str]:
    whole = pair.overall
    runs = [
        " on ".join(filter(None, run)) for run in ((pair.before, pair.before_machine), (pair.after, pair.after_machine))
    ]
    size = f" over {differences.work(whole)}" if whole.instructions else ""
    yield printable(f"{runs[0]} → {runs[1]}")
    yield f"IPC {_ipcs(whole)}{size}" + (f": {wording.speedup(whole.speedup)}" if whole.speedup else "")
    for noun, changes in differences.tables(pair, top):
        rows = [
            [*differences.figures(row), printable(row.cause), differences.place(row, pair.builds, noun)]
            for row in changes
        ]
        title = f"The change of {differences.signed(whole.after_cycles - whole.before_cycles)} cycles, by {noun}"
        yield from section(title, [*differences.HEADER, "cause", noun], rows, 4)
    rows = [[differences.both(rates) or "0", printable(name)] for name, rates in pair.rates.items()]
    yield from section("Named patterns", ["per 1,000 cycles", "pattern"], rows, 1)
    share = "instructions" if whole.instructions else "runs"
    for title, parts in (("function", pair.functions[:top]), ("phase", pair.phases), ("block", pair.blocks[:top])):
        rows = [
            [
                wording.percent(part.share),
                _cycles(part.before_cycles, part.after_cycles) if part.instructions else "",
                *(_ipcs(part), wording.times(part.speedup or None), printable(f"{part.name} {part.where}")),
            ]
            for part in parts
        ]
        yield from section(f"By {title}", [share, "cycles", "IPC", "speed-up", title], rows, 4)
    header = ["cycles at stake", "per 1,000 instructions", "episode", "where"]
    rows = [_episode_cells(change, measure) for change in pair.costliest[:top]]
    yield from section("Costliest episodes in the second run", header, rows, 2)
    if rows:
        yield f"at stake: {wording.TERMS['at stake']}"


def _episode_cells(change: EpisodeChange, measure: Measure) -> list[str]:
    return [
        _cycles(change.before_cost, change.after_cost),
        f"{wording.compact(change.before_rate)} → {wording.compact(change.after_rate)}",
        wording.episode(change.episode, measure, {}),
        f"{printable(change.function)} {wording.percent(change.function_share)}" if change.function else "",
    ]


def _cycles(before: float | None, after: float | None) -> str:
    return f"{wording.cycles(before)} → {wording.cycles(after)}"


def _ipcs(change: Change) -> str:
    return f"{wording.decimal(change.before_ipc)} → {wording.decimal(change.after_ipc)}"
