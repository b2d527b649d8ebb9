"""Describes phases by their share, IPC, events, functions and episodes: as a run goes, and for a new model."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamminer.cycles.symbols import demangled
from streamminer.events import Functions
from streamminer.events.vocabulary import is_cause, role
from streamminer.options import LEVELS, Measure
from streamminer.phases.clustering import spread_rows
from streamminer.phases.hmm import move_counts
from streamminer.phases.hmm.emissions import SymbolEmissions, normalised
from streamminer.phases.labelling import hindsight_labels
from streamminer.phases.model import PhaseModel
from streamminer.phases.vectors import WIDTH, Columns, Vectors
from streamminer.results.episodes import Episode
from streamminer.results.phases import UNKNOWN, Phase, Phases

_SLOTS = 2048
_RECENT_INTERVALS = 256
_LISTED_FUNCTIONS = 5
_LISTED_RATES = 24

_EMISSION_COLUMNS = 12
_FAINTEST_EMISSION = 0.005
_LANDMARKS = 8
_FAINTEST_LANDMARK = 0.01
_SNIPPETS, _COMMON_TYPES = 48, 12
_LISTED_EPISODES, _LEAST_LIFT = 3, 1.5
_CLOCKS = {"matrix": "rows", "blocks": "instructions"}


class _PhaseVotes:
    """The commonest phase in each of at most `_SLOTS` equal stretches of intervals."""

    def __init__(self, rows: int) -> None:
        self._votes = np.zeros((_SLOTS, rows), np.int64)
        self._edges = np.zeros(_SLOTS + 1, np.int64)
        self._slot_intervals, self._intervals = 1, 0

    def update(self, labels: np.ndarray, cycle_edges: np.ndarray) -> None:
        while self._intervals + len(labels) > _SLOTS * self._slot_intervals:
            self._votes[: _SLOTS // 2] = self._votes[::2] + self._votes[1::2]
            self._votes[_SLOTS // 2 :] = 0
            self._edges[: _SLOTS // 2 + 1] = self._edges[::2]
            self._slot_intervals *= 2
        slots, offsets = np.divmod(self._intervals + np.arange(len(labels)), self._slot_intervals)
        np.add.at(self._votes, (slots, labels), 1)
        self._edges[slots[offsets == 0]] = cycle_edges[:-1][offsets == 0]
        self._edges[slots[-1] + 1] = cycle_edges[-1]
        self._intervals += len(labels)

    def stretches(self) -> tuple[tuple[int, int, int], ...]:
        slots = -(-self._intervals // self._slot_intervals)
        labels = self._votes[:slots].argmax(axis=1)
        labels[labels == self._votes.shape[1] - 1] = UNKNOWN
        starts = np.flatnonzero(np.diff(labels, prepend=UNKNOWN - 1))
        firsts = self._edges[starts]
        lasts = np.maximum(self._edges[np.append(starts, slots)[1:]] - 1, firsts)
        return tuple(zip(firsts.tolist(), lasts.tolist(), labels[starts].tolist(), strict=True))


class PhaseTotals:
    """Describes the phases from labelled intervals, in constant memory. Each table's last row is the unknown phase."""

    def __init__(self, phases: int) -> None:
        rows = phases + 1
        self.sizes = np.zeros(rows, np.int64)
        self.functions: Functions = []
        self.function_counts = np.zeros((rows, 1))  # the last column is code outside any function
        self._function_starts = self._function_ends = np.empty(0, np.uint64)
        self._visits, self._cycles, self._instructions = np.zeros((3, rows))
        self._type_counts = np.zeros((rows, 0))
        self._type_labels: tuple[str, ...] = ()
        self._timed = False
        self._timeline = _PhaseVotes(rows)
        self._recent: deque[int] = deque(maxlen=_RECENT_INTERVALS)

    def update(self, vectors: Vectors, labels: np.ndarray) -> None:
        if not len(labels):
            return
        self._timed, self._type_labels = vectors.timed, vectors.type_labels
        self._timeline.update(labels, vectors.cycle_edges)
        np.add.at(self.sizes, labels, 1)
        before = self._recent[-1] if self._recent else UNKNOWN - 1
        np.add.at(self._visits, labels[np.diff(labels, prepend=before) != 0], 1)
        self._recent.extend(labels[-_RECENT_INTERVALS:].tolist())
        np.add.at(self._cycles, labels, np.diff(vectors.cycle_edges))
        np.add.at(self._instructions, labels, np.diff(vectors.instruction_edges))
        named = len(self._type_labels)
        if named > self._type_counts.shape[1]:
            self._type_counts = np.pad(self._type_counts, ((0, 0), (0, named - self._type_counts.shape[1])))
        np.add.at(self._type_counts[:, :named], labels, vectors.type_counts[:, :named])
        if vectors.pcs.size and vectors.source.functions:
            self._count_functions(vectors, labels)

    def cycles_an_interval(self, phase: int) -> float:
        return float(self._cycles[phase] / max(self.sizes[phase], 1))

    def snapshot(self, trained: Phases) -> Phases:
        """The run so far. What it has not shown yet is as in `trained`."""
        rows = [*trained.phases, *[Phase(UNKNOWN, 0.0, name="unknown")] * bool(self.sizes[UNKNOWN])]
        intervals = int(self.sizes.sum())
        return replace(
            trained,
            phases=tuple(self._phase(phase) for phase in rows),
            intervals=intervals,
            timeline=self._timeline.stretches(),
            recent=tuple(self._recent),
            unknown_share=float(self.sizes[UNKNOWN] / max(intervals, 1)),
            awaited=tuple(
                (own.number, own.share) for own in trained.phases if own.share and not self.sizes[own.number]
            ),
        )

    def _count_functions(self, vectors: Vectors, labels: np.ndarray) -> None:
        if not self.functions:
            self.functions = sorted(vectors.source.functions)
            self._function_starts = np.array([start for start, _, _ in self.functions], np.uint64)
            self._function_ends = self._function_starts + np.array([size for _, size, _ in self.functions], np.uint64)
            self.function_counts = np.zeros((len(self.sizes), len(self.functions) + 1))
        cells = np.flatnonzero(vectors.counts != 0)
        pcs = vectors.pcs.ravel()[cells]
        slots = np.searchsorted(self._function_starts, pcs, side="right") - 1
        slots[pcs >= self._function_ends[slots]] = -1
        np.add.at(self.function_counts, (labels[cells // vectors.features.width], slots), vectors.counts.ravel()[cells])

    def _phase(self, trained: Phase) -> Phase:
        row = trained.number
        if not self.sizes[row]:
            return replace(trained, share=0.0)
        counts, code = self._type_counts[row], self.function_counts[row]
        thousands = max(self._instructions[row] or counts.sum(), 1e-9) / 1000
        # Causes such as misses are rare and matter most, so they are listed before any frequent type.
        columns = sorted(np.flatnonzero(counts), key=lambda at: (not is_cause(self._type_labels[at]), -counts[at]))
        rates = [(self._type_labels[column], float(counts[column] / thousands)) for column in columns]
        busy = np.flatnonzero(code[:-1] > 0.01 * code.sum())
        busy = busy[np.argsort(-code[busy], kind="stable")[:_LISTED_FUNCTIONS]]
        functions = tuple((demangled(self.functions[slot][2]), float(code[slot] / code.sum())) for slot in busy)
        timed = self._timed and self._instructions[row] and self._cycles[row]
        return replace(
            trained,
            share=float(self.sizes[row] / self.sizes.sum()),
            ipc=float(self._instructions[row] / self._cycles[row]) if timed else None,
            mean_intervals=float(self.sizes[row] / self._visits[row]),
            rates=tuple(rate for rate in rates if role(rate[0]) not in ("commit", "count"))[:_LISTED_RATES],
            functions=functions or trained.functions,
            name=trained.name or (functions[0][0] if functions else ""),
        )


def described(model: PhaseModel, runs: Sequence[Vectors]) -> PhaseModel:
    """`model` with its `descriptions` and `landmarks`. Several runs are laid end to end."""
    states = [hindsight_labels(model.at("states"), run.trusted_counts(), known=True) for run in runs]
    joined, descriptions = _end_to_end(runs), {}
    for level in LEVELS:
        phases, paths = model.phase_count(level), [model.groups[level][path] for path in states]
        labels, totals = np.concatenate(paths), PhaseTotals(phases)
        totals.update(joined, labels)
        columns, emissions = _emission_table(model, level, joined, labels, totals)
        episodes = [() if level == "states" else _episodes(joined, labels, phase) for phase in range(phases)]
        outline = Phases(
            tuple(Phase(phase, 0.0, episodes=episodes[phase]) for phase in range(phases)),
            transitions=_rows(normalised(move_counts(paths, phases), np.eye(phases))),
            emission_labels=columns,
            emissions=_rows(emissions),
            window=model.features.window,
            unit=model.features.unit,
            clock="cycles" if model.features.unit != "rows" else _CLOCKS.get(model.features.kind, "cycles"),
        )
        descriptions[level] = totals.snapshot(outline)
    code = totals.function_counts.sum(axis=0)
    busiest = _leading(code[:-1] - _FAINTEST_LANDMARK * code.sum(), _LANDMARKS)
    landmarks = tuple((int(totals.functions[slot][0]), totals.functions[slot][2]) for slot in busiest)
    return replace(model, descriptions=descriptions, landmarks=landmarks)


def _end_to_end(runs: Sequence[Vectors]) -> Vectors:
    """The runs as one, with a common table of event types."""
    columns, parts = Columns(runs[0].type_labels), [runs[0]]
    for run in runs[1:]:
        renaming = np.arange(run.type_counts.shape[1], dtype=np.uint8)
        renaming[: len(run.type_labels)] = columns.of(run.type_labels)
        type_counts = np.zeros_like(run.type_counts)
        np.add.at(type_counts.T, renaming, run.type_counts.T)
        parts.append(
            replace(
                run,
                cycle_edges=run.cycle_edges - run.cycle_edges[0] + parts[-1].cycle_edges[-1],
                instruction_edges=run.instruction_edges - run.instruction_edges[0] + parts[-1].instruction_edges[-1],
                type_counts=type_counts,
                snippet_types=renaming[run.snippet_types],
                type_labels=columns.labels,
                source=runs[0].source,
            )
        )
    return Vectors.join(parts)


def _emission_table(
    model: PhaseModel, level: str, run: Vectors, labels: np.ndarray, totals: PhaseTotals
) -> tuple[tuple[str, ...], np.ndarray]:
    """The share of each phase that goes to the leading symbols, functions or features."""
    phases, features = model.phase_count(level), model.features
    if isinstance(model.hmm.emissions, SymbolEmissions):
        table = np.eye(phases)[model.groups[level]].T @ model.hmm.emissions.probabilities
        names = [f"symbol {symbol}" for symbol in range(table.shape[1])]
    elif totals.function_counts[:, :-1].sum() > totals.function_counts[:, -1].sum():
        table, names = (
            totals.function_counts[:-1],
            [*(demangled(name) for _, _, name in totals.functions), "(no function)"],
        )
    else:
        table = np.stack([run.counts[labels == phase].sum(axis=0, dtype=np.float64) for phase in range(phases)])
        names = features.column_names()
        if run.pcs.size:
            names = [f"{pc:#x}" for pc in run.pcs[run.counts.argmax(axis=0), np.arange(features.width)].tolist()]
    table = normalised(table, 0 * table)
    shown = _leading(table.max(axis=0) - _FAINTEST_EMISSION, max(_EMISSION_COLUMNS, min(phases, 2 * _EMISSION_COLUMNS)))
    shown.sort(key=lambda column: table[:, column].argmax())
    return tuple(names[column] for column in shown), table[:, shown]


def _leading(weights: np.ndarray, count: int) -> list[int]:
    return [slot for slot in np.argsort(-weights, kind="stable")[:count].tolist() if weights[slot] > 0]


def _rows(table: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))


def _episodes(vectors: Vectors, labels: np.ndarray, phase: int) -> tuple[Episode, ...]:
    """A few serial episodes that fill many of this phase's windows and few of the others', judged on snippets."""
    if not vectors.snippet_cycles.size:
        return ()
    from streamminer.episodes.counting import Search, count_episodes, mine_arrays  # a series needs no counter

    inside, outside = (np.flatnonzero(rows) for rows in (labels == phase, labels != phase))
    if not len(outside):
        return ()
    gaps = np.diff(vectors.snippet_cycles[spread_rows(len(vectors), _SNIPPETS)].astype(np.int64))
    measure = Measure("winepi", "serial", max(16, 4 * int(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 0))
    times, types, windows = _joined_snippets(vectors, inside, measure)
    common = np.isin(types, np.argsort(-np.bincount(types), kind="stable")[:_COMMON_TYPES])
    found = mine_arrays(times[common], types[common], Search(measure, 3, min_count=max(windows // 50, 1)), windows)
    found = found[found.episodes[:, 1] >= 0]
    if not len(found):
        return ()
    other_times, other_types, other_windows = _joined_snippets(vectors, outside, measure)
    here = found.counts / windows
    lifts = (here + 0.01) / (count_episodes(other_times, other_types, measure, found.episodes) / other_windows + 0.01)
    scores = here * np.log(lifts) * np.where(found.episodes[:, 2] < 0, 1.0, 0.8)  # a third event must earn its place
    chosen: list[Episode] = []
    for row in np.lexsort((*found.episodes.T, -scores)):
        episode = tuple(vectors.type_labels[own] for own in found.episodes[row].tolist() if own >= 0)
        if lifts[row] >= _LEAST_LIFT and not set(episode) <= set().union(*chosen):
            chosen.append(episode)
        if len(chosen) == _LISTED_EPISODES:
            break
    return tuple(chosen)


def _joined_snippets(vectors: Vectors, rows: np.ndarray, measure: Measure) -> tuple[np.ndarray, np.ndarray, int]:
    """The snippets of some of `rows` as one trace, with a window's silence between them, and its windows."""
    rows = rows[spread_rows(len(rows), _SNIPPETS)]
    cycles, types = vectors.snippet_cycles[rows].astype(np.int64), vectors.snippet_types[rows]
    lengths = cycles.max(axis=1) + (measure.window or 0)
    telling = np.array([role(name) != "commit" for name in vectors.type_labels] + [False] * WIDTH)
    kept = (cycles > 0) & telling[types]
    return (cycles + (lengths.cumsum() - lengths)[:, None])[kept], types[kept].astype(np.uint16), int(lengths.sum())
