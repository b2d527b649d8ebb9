"""The episodes whose rate or cost differs most between two machines."""

from collections.abc import Callable

from streamminer.pipeline.miner import Miner
from streamminer.snapshots.comparison import EpisodeChange
from streamminer.snapshots.episodes import Episode, EpisodeRow

CANDIDATES = 20
_PROGRAM_TYPES = ("commit", "load", "store", "call", "return", "branch_forward", "branch_backward", "branch_not_taken")

Ranked = tuple[EpisodeChange, ...]


def episode_changes(before: Miner, after: Miner, instructions: float, top: int | None) -> tuple[Ranked, Ranked, Ranked]:
    """The episodes by change in rate, by change in cost, and by cost on the second machine.

    The candidates are the episodes that stand out on either machine, and single types other than the program's
    own. The rest only echo these, or follow from how many instructions a machine retires in one cycle.
    """
    most = max(top or 0, CANDIDATES)
    snapshots = [miner.snapshot(show="surprising", top=most) for miner in (before, after)]
    totals = [snapshot.totals for snapshot in snapshots]
    types = sorted(totals[0] | totals[1], key=lambda name: -abs(totals[1].get(name, 0) - totals[0].get(name, 0)))
    singles = [(name,) for name in types if name not in _PROGRAM_TYPES][:most]
    candidates = list(dict.fromkeys([*singles, *(row.episode for own in snapshots for row in own.episodes)]))
    examined = [{row.episode: row for row in miner.examine(candidates)} for miner in (before, after)]

    def change(episode: Episode) -> EpisodeChange:
        rows = [own.get(episode) for own in examined]
        # A counter sees the events of one cycle as one occurrence, so a single type is rated by its events.
        counts = (
            [own.get(episode[0], 0) for own in totals]
            if len(episode) == 1
            else [row.count if row else 0 for row in rows]
        )
        places = [row.detail.functions[0] for row in reversed(rows) if row and row.detail and row.detail.functions]
        where = (places[0].function, places[0].share) if places else (None, None)
        rates = [1000 * count / instructions for count in counts]
        return EpisodeChange(episode, rates[0], rates[1], _cost(rows[0]), _cost(rows[1]), *where)

    changes = list(map(change, candidates))

    def largest(size: Callable[[EpisodeChange], float]) -> Ranked:
        return tuple(sorted((change for change in changes if size(change) > 0), key=size, reverse=True)[:top])

    return (
        largest(lambda change: abs(change.after_rate - change.before_rate)),
        largest(lambda change: abs(max(change.after_cost or 0, 0) - max(change.before_cost or 0, 0))),
        largest(lambda change: change.after_cost or 0),
    )


def _cost(row: EpisodeRow | None) -> float | None:
    return row.detail.cost.cycles_at_stake if row and row.detail and row.detail.cost else None
