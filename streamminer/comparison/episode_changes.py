"""The episodes whose rate or cost differs most between two machines."""

from collections.abc import Callable, Sequence
from itertools import chain

from streamminer.events.vocabulary import is_cause, is_program
from streamminer.pipeline.miner import Miner
from streamminer.results.comparison import EpisodeChange
from streamminer.results.episodes import Episode, EpisodeRow
from streamminer.results.run import Snapshot

CANDIDATES = 20

Ranked = tuple[EpisodeChange, ...]


def episode_changes(
    miners: Sequence[Miner], snapshots: Sequence[Snapshot], instructions: Sequence[float], top: int | None
) -> tuple[Ranked, Ranked, Ranked]:
    """The episodes by change in rate, by change in cost, and by cost on the second machine.

    The candidates are single types, and the episodes that stand out on either machine. Those made only of the
    program's own events are left out: they differ only in how many of them a machine retires in one cycle.
    """
    most = max(top or 0, CANDIDATES)
    totals = [snapshot.totals for snapshot in snapshots]
    types = sorted(totals[0] | totals[1], key=lambda name: -abs(totals[1].get(name, 0) - totals[0].get(name, 0)))
    lists: list[list[Episode]] = [
        [(name,) for name in types],
        *([row.episode for row in own.episodes] for own in snapshots),
    ]
    telling = ([episode for episode in own if not all(map(is_program, episode))][:most] for own in lists)
    candidates = list(dict.fromkeys(chain.from_iterable(telling)))
    examined = [{row.episode: row for row in miner.examine(candidates)} for miner in miners]

    def change(episode: Episode) -> EpisodeChange:
        rows = [own.get(episode) for own in examined]
        # A counter sees the events of one cycle as one occurrence, so a single type is rated by its events.
        counts = (
            [own.get(episode[0], 0) for own in totals]
            if len(episode) == 1
            else [row.count if row else 0 for row in rows]
        )
        places = [place for row in rows[::-1] if row and row.detail for place in row.detail.functions + row.detail.pcs]
        where = (places[0].function or f"{places[0].pc:#x}", places[0].share) if places else (None, None)
        rates = [1000 * count / own for count, own in zip(counts, instructions, strict=True)]
        return EpisodeChange(episode, rates[0], rates[1], _cost(rows[0]), _cost(rows[1]), *where)

    changes = list(map(change, candidates))

    def largest(size: Callable[[EpisodeChange], float]) -> Ranked:
        # A bare stall is a symptom. It is listed only where no episode that names a cause is half as large.
        symptoms = [change for change in changes if not any(map(is_cause, change.episode))]
        explained = 2 * max((size(change) for change in changes if change not in symptoms), default=0)
        listed = (change for change in changes if size(change) > (max(explained, 0) if change in symptoms else 0))
        return tuple(sorted(listed, key=size, reverse=True)[:top])

    return (
        largest(lambda change: abs(change.after_rate - change.before_rate)),
        largest(_cost_difference),
        largest(lambda change: change.after_cost or 0),
    )


def _cost(row: EpisodeRow | None) -> float | None:
    """0 for an episode that never occurs, and None for one whose cost cannot be told."""
    if row is None or not row.count:
        return 0.0
    return row.detail.cost.cycles_at_stake if row.detail and row.detail.cost else None


def _cost_difference(change: EpisodeChange) -> float:
    if change.before_cost is None or change.after_cost is None:
        return 0.0
    return abs(max(change.after_cost, 0) - max(change.before_cost, 0))
