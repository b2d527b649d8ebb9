"""Names the phase of each interval: from the past alone, or with hindsight."""

from dataclasses import dataclass

import numpy as np

from streamminer.phases.clustering import products
from streamminer.phases.hmm import Filter
from streamminer.phases.mismatch import Repertoire
from streamminer.phases.model import PhaseModel
from streamminer.phases.vectors import root_shares
from streamminer.results.phases import UNKNOWN


@dataclass(frozen=True)
class Seen:
    """What is known of each of some intervals once it is over.

    Attributes:
        phases: the likeliest phase. The unknown phase has the number after the last known one.
        states: the likeliest state, or the number after the last for the unknown phase.
        expected: the hidden Markov model's probability of each phase in the next interval.
    """

    roots: np.ndarray
    coordinates: np.ndarray
    phases: np.ndarray
    states: np.ndarray
    expected: np.ndarray


class Labeller:
    """Filters intervals as they come. None may be empty."""

    def __init__(self, model: PhaseModel) -> None:
        self._model, self._filter = model, Filter(model.hmm)
        self._repertoire = Repertoire(model.exemplars)
        self._members = np.eye(model.phase_count() + 1)[model.groups[model.level]].T
        self._arrivals = products(self._members, model.hmm.transitions)

    def update(self, roots: np.ndarray) -> Seen:
        model = self._model
        coordinates = model.encoder.coordinates(roots)
        beliefs = self._filter.update(model.encoder.observations(coordinates))
        strange = self._repertoire.strangeness(roots) > model.strangeness_limit
        phases = np.where(strange, len(self._members) - 1, products(beliefs, self._members).argmax(axis=1))
        states = np.where(strange, len(model.hmm.start), beliefs.argmax(axis=1))
        return Seen(roots, coordinates, phases, states, products(beliefs, self._arrivals))


def hindsight_labels(model: PhaseModel, counts: np.ndarray, known: bool = False) -> np.ndarray:
    """The phase of each interval on the Viterbi path, or `UNKNOWN` unless all is `known`.

    An empty interval continues the phase before it.
    """
    roots = root_shares(counts)
    filled = roots.any(axis=1)
    if not filled.any():
        return np.full(len(counts), 0 if known else UNKNOWN)
    roots = roots[filled]
    states = model.hmm.viterbi(model.encoder.observations(model.encoder.coordinates(roots)))
    labels = model.groups[model.level][states]
    if not known:
        labels[Repertoire(model.exemplars).strangeness(roots) > model.strangeness_limit] = UNKNOWN
    return labels[np.maximum(np.cumsum(filled) - 1, 0)]
