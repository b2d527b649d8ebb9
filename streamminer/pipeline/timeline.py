"""Lays a run out in time: its IPC, its phases, and where chosen episodes occur."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamminer.cycles.ranges import RangeCutter
from streamminer.episodes.occurrences import Occurrences
from streamminer.errors import StreamMinerError
from streamminer.events import Stream
from streamminer.events.selection import one_core
from streamminer.events.together import members_of
from streamminer.options import Episodes, Query
from streamminer.phases import VectorCollector, analyse
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.plan import NO_ANALYSES, Plan, known_phases
from streamminer.results.phases import UNKNOWN, Phases
from streamminer.results.timeline import Timeline, Track

MAX_SLICES = 20_000


class Slices:
    """One episode's occurrences. Past `limit`, neighbours are merged, so none is lost and a viewer still copes."""

    def __init__(self, limit: int = MAX_SLICES) -> None:
        self._limit, self._shift = limit, 0
        self._rows = np.empty((3, 0), np.int64)

    def update(self, found: Occurrences) -> None:
        new = np.stack([found.starts, found.ends, np.ones(len(found), np.int64)])
        rows = np.hstack([self._rows, new])
        self._rows = self._merged(rows[:, np.argsort(rows[0], kind="stable")])
        while self._rows.shape[1] > self._limit:
            self._shift += 1
            self._rows = self._merged(self._rows)

    def track(self, name: str) -> Track:
        return Track(name, tuple(zip(*self._rows.tolist(), strict=True)), 2**self._shift)

    def _merged(self, rows: np.ndarray) -> np.ndarray:
        stretches = rows[0] >> self._shift
        firsts = np.flatnonzero(np.diff(stretches, prepend=stretches[:1] - 1))
        return np.stack([rows[0, firsts], np.maximum.reduceat(rows[1], firsts), np.add.reduceat(rows[2], firsts)])


def lay_out(open_run: Callable[[], Stream], chosen: Episodes, query: Query) -> Timeline:
    """Read a run twice: once for its IPC, phases and the episodes that `query` lists, then for their occurrences.

    The patterns that were `chosen` get tracks too. Without a phase model, the phases are found in the run itself.
    """
    stream, measure, phase_model = open_run(), chosen.only_measure(), known_phases(chosen)
    settings = chosen.part(Plan, **NO_ANALYSES)
    miner = Miner(**settings.keywords(), source=stream.source)
    collector = VectorCollector(stream.source, phase_model.features if phase_model else None)
    cutter = RangeCutter(settings.start, settings.end, stream.source)
    for batch in one_core(stream, settings.core):
        miner.update(batch)
        collector.update(cutter.update(batch))
    miner.finish()
    if mistakes := miner.mistakes(query):
        raise StreamMinerError(mistakes[0])
    snapshot = miner.freeze(query, stream.status)()
    if snapshot.first_cycle is None or snapshot.last_cycle is None:
        return Timeline(snapshot.name, 0, 0, notes=snapshot.notes)

    titles = {named.name: named.name for named in settings.named if named.before is None}
    quoted = {
        measure.spell(tuple(" & ".join(f'"{own}"' for own in members_of(name)) for name in row.episode)): measure.spell(
            row.episode
        )
        for row in snapshot.episodes
        if all(name and '"' not in name for name in row.episode)
    }
    settings = replace(settings, window=snapshot.results[0].measure.window)
    tracks = _tracks(open_run, settings, (*settings.patterns, *quoted), titles | quoted)
    analysis = analyse(collector.finish(), phase_model)
    phases = analysis.phases if analysis else Phases(notes=("too short to find phases in",))
    notes = [*snapshot.notes, *phases.notes, *["cycles and IPC are modelled"] * snapshot.modelled_time]
    if len(quoted) < len(snapshot.episodes):
        notes.append("episodes whose type names hold a double quote have no track: give them others with --rename")
    notes += [
        f"{track.name}: occurrences within {track.merged_cycles:,} cycles are merged; --from and --to show each"
        for track in tracks
        if track.merged_cycles > 1
    ]
    names = {phase.number: f"phase {phase.number} {phase.name}".strip() for phase in phases.phases}
    spans = tuple(
        (first, last, "unknown phase" if own == UNKNOWN else names[own]) for first, last, own in phases.timeline
    )
    title = " on ".join(filter(None, (snapshot.name, snapshot.machine)))
    return Timeline(
        title,
        snapshot.first_cycle,
        snapshot.last_cycle,
        snapshot.ipc_history,
        spans,
        tracks,
        tuple(notes),
        snapshot.cycles.history if snapshot.cycles else (),
    )


def _tracks(
    open_run: Callable[[], Stream], settings: Plan, patterns: tuple[str, ...], titles: dict[str, str]
) -> tuple[Track, ...]:
    if not titles:
        return ()
    settings = replace(settings, patterns=patterns, max_length=0)
    stream, slices = open_run(), {name: Slices() for name in titles}
    miner = Miner(
        **settings.keywords(), source=stream.source, on_occurrences=lambda name, found: slices[name].update(found)
    )
    for batch in stream:
        miner.update(batch)
    miner.finish()
    return tuple(slices[name].track(title) for name, title in titles.items())
