"""Forecasts the next phase by pooling several opinions, with weights learned online under log loss.

Log loss is least when probabilities are true, which is what keeps them calibrated.
"""

import numpy as np

from streamminer.jit import kernel
from streamminer.phases.analogues import DECAYS, Matches
from streamminer.phases.labelling import Seen
from streamminer.phases.model import MEMORY_INTERVALS

_MODEL, _DURATIONS, _COUNTED, _ANALOGUES = range(4)
_OPINIONS = _ANALOGUES + len(DECAYS)
_STEP_SIZE = 0.02


class NextPhase:
    """Pools the hidden Markov model, the phase's earlier visits, counted moves and the analogues."""

    def __init__(self, states: int, phases: int) -> None:
        self._moves = np.zeros((states + 1, phases))  # the last row is the unknown phase's
        self._remembered = np.zeros(MEMORY_INTERVALS, np.int64)
        self._weights = np.append(np.tile([1.0 / _OPINIONS, 0.0], _OPINIONS), 0.0)
        self._squares = np.full(len(self._weights), 0.1)
        self._clues = np.zeros((phases, len(self._weights)))
        self._chances = np.zeros(phases)
        self._state = np.full(1, -1, np.int64)

    def restart(self) -> None:
        self._state[0] = -1

    def update(self, seen: Seen, by_duration: np.ndarray, matches: Matches, learn: bool) -> np.ndarray:
        """The probability of each phase in the interval after each of `seen`."""
        opinions = np.zeros((len(by_duration), _OPINIONS, len(self._chances)))
        opinions[:, _MODEL], opinions[:, _DURATIONS] = seen.expected, by_duration
        chances = np.empty_like(by_duration)
        learned = (self._moves, self._remembered, self._weights, self._squares, self._clues, self._chances, self._state)
        _pool(seen.phases, seen.states, matches.own, matches.slots, matches.pulls, opinions, learn, *learned, chances)
        return chances


@kernel
def _pool(
    phases: np.ndarray,
    states: np.ndarray,
    own: np.ndarray,
    slots: np.ndarray,
    pulls: np.ndarray,
    opinions: np.ndarray,
    learn: bool,
    moves: np.ndarray,
    remembered: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    clues: np.ndarray,
    chances: np.ndarray,
    last_state: np.ndarray,
    forecasts: np.ndarray,
) -> None:
    count = len(chances)
    for step in range(len(phases)):
        phase, state = phases[step], states[step]
        if learn:
            remembered[own[step]] = phase
        if learn and last_state[0] >= 0:
            for other in range(count):
                moves[last_state[0], other] = 0.99 * moves[last_state[0], other] + (1.0 if other == phase else 1e-30)
            for clue in range(len(weights)):
                slope = clues[phase, clue]
                for other in range(count):
                    slope -= chances[other] * clues[other, clue]
                squares[clue] = 0.998 * squares[clue] + 0.002 * slope * slope + 1e-9
                weights[clue] += _STEP_SIZE * slope / np.sqrt(squares[clue] + slope * slope)
        last_state[0] = state
        total = 0.5
        for other in range(count):
            total += moves[state, other]
        for other in range(count):
            opinions[step, _COUNTED, other] = (moves[state, other] + (0.5 if other == phase else 0.0)) / total
        for kind in range(slots.shape[1]):
            for rank in range(slots.shape[2]):
                if slots[step, kind, rank] >= 0:
                    opinions[step, _ANALOGUES + kind, remembered[slots[step, kind, rank]]] += pulls[step, kind, rank]
        highest = -1e300
        for other in range(count):
            clues[other, -1] = 1.0 if other == phase else 0.0
            for opinion in range(_OPINIONS):
                chance = opinions[step, opinion, other]
                clues[other, 2 * opinion] = np.log1p(chance * 300.0) if chance > 1e-6 else 0.0
                clues[other, 2 * opinion + 1] = 2.0 * chance
            chances[other] = 0.0
            for clue in range(len(weights)):
                chances[other] += weights[clue] * clues[other, clue]
            highest = max(highest, chances[other])
        total = 0.0
        for other in range(count):
            chances[other] = np.exp(max(chances[other] - highest, -30.0))
            total += chances[other]
        for other in range(count):
            chances[other] /= total
            forecasts[step, other] = chances[other]
