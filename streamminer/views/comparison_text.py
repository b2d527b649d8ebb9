"""Comparisons and estimates as plain lines, as JSON and as table files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from streamminer.errors import StreamMinerError
from streamminer.snapshots.comparison import Change, Comparison, EpisodeChange, Estimate, Estimated, Pair
from streamminer.snapshots.episodes import Measure, Rule
from streamminer.views import wording
from streamminer.views.json import VERSION
from streamminer.views.safe import printable
from streamminer.views.tables import row_writer
from streamminer.views.text import columns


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
    yield from _section(
        f"Rules, and the change in their blocks' IPC{levels}", ["blocks", "confidence", "change", "rule"], rows, 3
    )


def estimate_lines(estimate: Estimate) -> Iterator[str]:
    """Everything but the notes."""
    whole, machines = (
        estimate.overall,
        (estimate.before_machine or "the first machine", estimate.after_machine or "the second"),
    )
    yield printable(
        f"{estimate.name}: IPC {wording.decimal(whole.before_ipc)} on {machines[0]}, "
        f"about {wording.decimal(whole.ipc)} on {machines[1]} ({estimate.level:.0%} interval {_interval(whole)})"
    )
    rows = [
        [
            *(
                wording.percent(part.share),
                wording.decimal(part.before_ipc),
                wording.decimal(part.ipc),
                _interval(part),
            ),
            wording.percent(part.unfamiliar_share),
            printable(f"{part.name} {part.where}"),
        ]
        for part in estimate.phases
    ]
    yield from _section("By phase", ["instructions", "IPC", "estimate", "interval", "unfamiliar", "phase"], rows, 5)


def comparison_json(comparison: Comparison) -> str:
    """One line. Rules have the `if` and `then` that they have everywhere."""
    rules = [
        {
            "if": row.before,
            "then": row.episode,
            "change": row.change,
            "frequency": row.frequency,
            "confidence": row.confidence,
        }
        for row in comparison.rules
    ]
    return msgspec.json.encode({"version": VERSION, **vars(comparison), "rules": rules}).decode()


def estimate_json(estimate: Estimate) -> str:
    """One line. The whole run's figures, such as `ipc`, stand at the top."""
    own = {name: value for name, value in vars(estimate).items() if name != "overall"}
    whole = {name: value for name, value in vars(estimate.overall).items() if name not in ("name", "share", "where")}
    return msgspec.json.encode({"version": VERSION, **whole, **own}).decode()


def write_rows(rows: Iterable[dict[str, Any]], path: Path) -> None:
    """One table with the columns of all the rows. Those that a row lacks are empty."""
    rows = list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    with row_writer(path, names) as write:
        for row in rows:
            write([row.get(name) for name in names])


def load_comparison(data: dict[str, Any]) -> Comparison:
    """Read back what `comparison_json` gave, once it has been parsed."""
    try:
        if data["version"] != VERSION:
            raise StreamMinerError(f"a comparison of version {data['version']}; this release reads {VERSION}")
        rules = [rule | {"before": rule["if"], "episode": rule["then"]} for rule in data["rules"]]
        return msgspec.convert(data | {"rules": rules}, Comparison)
    except (msgspec.MsgspecError, KeyError, TypeError) as error:
        raise StreamMinerError(f"not a comparison saved by streamminer ({error})") from error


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
        yield from _section(f"By {title}", [share, "cycles", "IPC", "speed-up", title], rows, 4)
    for title, changes in (
        ("Costliest episodes on the second machine", pair.costliest),
        ("Episodes whose cost changed most", pair.by_cost),
        ("Episodes whose rate changed most", pair.by_rate),
    ):
        header = ["cycles at stake", "per 1,000 instructions", "episode", "where"]
        yield from _section(title, header, [_episode_cells(change, measure) for change in changes[:top]], 2)
    if pair.costliest or pair.by_cost:
        yield f"at stake: {wording.TERMS['at stake']}"


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], numbers: int) -> list[str]:
    return ["", title, *columns(header, rows, numbers)] if rows else []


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


def _interval(part: Estimated) -> str:
    return f"{wording.decimal(part.low)} to {wording.decimal(part.high)}"
