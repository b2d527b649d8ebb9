"""Comparisons as plain lines."""

from collections.abc import Iterator

from streamminer.options import Measure
from streamminer.results.comparison import Change, Comparison, EpisodeChange, Pair
from streamminer.results.episodes import Rule
from streamminer.safe_text import printable
from streamminer.views import wording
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
        f"Rules, and the change in their blocks' IPC{levels}", ["blocks", "confidence", "change", "rule"], rows, 3
    )


def _pair_lines(pair: Pair, measure: Measure, top: int | None) -> Iterator[str]:
    whole = pair.overall
    runs = [
        " on ".join(filter(None, run)) for run in ((pair.before, pair.before_machine), (pair.after, pair.after_machine))
    ]
    size = f" over {wording.plural(whole.instructions, 'instruction')}" if whole.instructions else ""
    yield printable(f"{runs[0]} → {runs[1]}")
    yield f"IPC {_ipcs(whole)}{size}" + (f": {wording.speedup(whole.speedup)}" if whole.speedup else "")
    share = "instructions" if whole.instructions else "runs"
    for title, parts in (("phase", pair.phases), ("function", pair.functions[:top]), ("block", pair.blocks[:top])):
        rows = [
            [
                wording.percent(part.share),
                _cycles(part.before_cycles, part.after_cycles) if part.instructions else "",
                *(_ipcs(part), wording.times(part.speedup or None), printable(f"{part.name} {part.where}")),
            ]
            for part in parts
        ]
        yield from section(f"By {title}", [share, "cycles", "IPC", "speed-up", title], rows, 4)
    for title, changes in (
        ("Costliest episodes on the second machine", pair.costliest),
        ("Episodes whose cost changed most", pair.by_cost),
        ("Episodes whose rate changed most", pair.by_rate),
    ):
        header = ["cycles at stake", "per 1,000 instructions", "episode", "where"]
        yield from section(title, header, [_episode_cells(change, measure) for change in changes[:top]], 2)
    if pair.costliest or pair.by_cost:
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
