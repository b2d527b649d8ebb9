"""Results as flat rows, for data frames and table files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from streamminer.errors import UsageError
from streamminer.snapshots.episodes import Detail, Mined

if TYPE_CHECKING:
    import polars

_RESULT = {"counter": str, "kind": str, "window": int, "core": int, "first_cycle": int, "last_cycle": int}
_DETAIL = {"ipc_with": float, "ipc_without": float, "cycles_at_stake": float, "pc": str, "function": str}
_COUNT = {"count": int, "frequency": float}
_RANK = {"at_least": int, "at_most": int, "lift": float, "surprise": float, "change": float}
COLUMNS: dict[str, dict[str, type]] = {
    "episodes": {"episode": str, "length": int, **_COUNT, **_RANK, **_DETAIL, **_RESULT},
    "rules": {
        "if": str,
        "then": str,
        "confidence": float,
        "count": int,
        "lift": float,
        "if_bound": int,
        "then_bound": int,
        **_RESULT,
    },
    "patterns": {"name": str, "pattern": str, **_COUNT, **_DETAIL, **_RESULT},
}


def records(results: Iterable[Mined], table: str) -> Iterator[tuple[Any, ...]]:
    """The rows of one of the tables in `COLUMNS`. A count that is not exact is None, and has bounds instead."""
    for mined in results:
        measure = mined.measure
        result = measure.count, measure.kind, measure.window, mined.core, mined.first_cycle, mined.last_cycle
        if table == "episodes":
            for row in mined.episodes:
                counts = (
                    (row.count, row.frequency, None, None) if row.upper is None else (None, None, row.count, row.upper)
                )
                rank = row.lift, row.surprise, row.change
                yield measure.spell(row.episode), len(row.episode), *counts, *rank, *_detail(row.detail), *result
        elif table == "rules":
            for rule in mined.pattern_rules + mined.rules:
                sides = measure.spell(rule.before), measure.spell(rule.episode)
                yield *sides, rule.confidence, rule.count, rule.lift, *(rule.bounds or (None, None)), *result
        else:
            for named in mined.patterns:
                yield named.name, named.pattern, named.count, named.frequency, *_detail(named.detail), *result


def frame(results: Iterable[Mined], table: str) -> polars.DataFrame:
    import polars

    if table not in COLUMNS:
        raise UsageError(f"the table must be one of {', '.join(COLUMNS)}, not {table!r}")
    return polars.DataFrame(list(records(results, table)), schema=COLUMNS[table], orient="row")


def _detail(detail: Detail | None) -> tuple[Any, ...]:
    detail = detail or Detail()
    cost = (detail.cost.ipc_with, detail.cost.ipc_without, detail.cost.cycles_at_stake) if detail.cost else (None,) * 3
    return (
        *cost,
        f"{detail.pcs[0].pc:#x}" if detail.pcs else None,
        detail.functions[0].function if detail.functions else None,
    )
