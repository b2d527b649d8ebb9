"""Describes the phases of a new model from the runs it was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamminer.phases.emissions import Symbols, normalised
from streamminer.phases.features import Columns
from streamminer.phases.grouping import move_counts
from streamminer.phases.labelling import hindsight_labels
from streamminer.phases.model import PhaseModel
from streamminer.phases.profile import Profile
from streamminer.phases.settings import LEVELS
from streamminer.phases.vectors import Vectors
from streamminer.results.episodes import Episode
from streamminer.results.phases import Phase, Phases

_EMISSION_COLUMNS = 12
_FAINTEST_EMISSION = 0.005
_LANDMARKS = 8
_FAINTEST_LANDMARK = 0.01
_CLOCKS = {"matrix": "rows", "blocks": "instructions"}


def described(model: PhaseModel, runs: Sequence[Vectors]) -> PhaseModel:
    """`model` with its `descriptions` and `landmarks`. Several runs are laid end to end."""
    states = [hindsight_labels(model.at("states"), run.trusted_counts(), known=True) for run in runs]
    whole, descriptions = _end_to_end(runs), {}
    for level in LEVELS:
        phases, paths = model.phase_count(level), [model.groups[level][path] for path in states]
        labels, profile = np.concatenate(paths), Profile(phases)
        profile.update(whole, labels)
        columns, emissions = _emission_table(model, level, whole, labels, profile)
        episodes = [() if level == "states" else _episodes(whole, labels, phase) for phase in range(phases)]
        outline = Phases(
            tuple(Phase(phase, 0.0, episodes=episodes[phase]) for phase in range(phases)),
            transitions=_rows(normalised(move_counts(paths, phases), np.eye(phases))),
            emission_labels=columns,
            emissions=_rows(emissions),
            window=model.features.window,
            unit=model.features.unit,
            clock="cycles" if model.features.unit != "rows" else _CLOCKS.get(model.features.kind, "cycles"),
        )
        descriptions[level] = profile.snapshot(outline)
    code = profile.function_counts.sum(axis=0)
    busiest = _leading(code[:-1] - _FAINTEST_LANDMARK * code.sum(), _LANDMARKS)
    landmarks = tuple((int(profile.functions[slot][0]), profile.functions[slot][2]) for slot in busiest)
    return replace(model, descriptions=descriptions, landmarks=landmarks)


def _episodes(run: Vectors, labels: np.ndarray, phase: int) -> tuple[Episode, ...]:
    if not run.snippet_cycles.size:
        return ()
    from streamminer.phases.episode_counts import distinguishing_episodes  # a series needs no episode counter

    return distinguishing_episodes(run, labels, phase)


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
    model: PhaseModel, level: str, run: Vectors, labels: np.ndarray, profile: Profile
) -> tuple[tuple[str, ...], np.ndarray]:
    """The share of each phase that goes to the leading symbols, functions or features."""
    phases, features = model.phase_count(level), model.features
    if isinstance(model.hmm.emissions, Symbols):
        table = np.eye(phases)[model.groups[level]].T @ model.hmm.emissions.probabilities
        names = [f"symbol {symbol}" for symbol in range(table.shape[1])]
    elif profile.function_counts[:, :-1].sum() > profile.function_counts[:, -1].sum():
        table, names = profile.function_counts[:-1], [*(name for _, _, name in profile.functions), "(no function)"]
    else:
        table = np.stack([run.counts[labels == phase].sum(axis=0, dtype=np.float64) for phase in range(phases)])
        names = [*features.labels, *(f"column {column}" for column in range(len(features.labels), features.width))]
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
