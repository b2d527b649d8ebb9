"""Forecasts the next phase by weighing several clues, with weights learned online under log loss.

Log loss is least when probabilities are true. A last correction, by how earlier forecasts of about the same
confidence fared, keeps them calibrated while the weights catch up with a change in the program.
"""

import numpy as np

from streamminer.jit import Arrays, allocation_free_kernel
from streamminer.phases.forecast.analogues import Matches
from streamminer.phases.forecast.durations import BLURS, Outlook
from streamminer.phases.labelling import Seen
from streamminer.phases.model import MEMORY_INTERVALS

DECAYS = (0.1, 0.5, 0.85)

# Each clue has a number for every phase. A run has too few changes to learn their weights from nothing.
_FIRST_WEIGHTS = {
    "the model's chance": [0.25],
    "the chance by durations, under each blur": [0.1, 0.25, 0.35],
    "the analogues' votes, under each decay": [0.0, 0.0, 0.1],
    "how near the nearest analogue that led there is, under each decay": [0.45, 0.5, 0.7],
    "how straight, and how unusually far, the interval leans towards it": [0.5, 0.7],
    "being the present phase, and the age of its visit": [-1.8, 0.7],
    "the chance by the sharpest durations, as far as visits have been punctual": [1.0],
}
_DURATIONS, _VOTES, _NEARNESS, _LEANING, _PRESENT, _ON_TIME, _CLUES = np.cumsum(
    [*map(len, _FIRST_WEIGHTS.values())]
).tolist()
_STEP_SIZE = 0.003
_INERTIA_STEP_SIZE = 0.05
_BINS = 7  # the chance of being wrong falls by a factor of e from one to the next
_TRUSTED_FORECASTS = 50.0  # the weight of the uncorrected probability in its bin


class NextPhase:
    """Weighs the hidden Markov model, the phase's earlier visits, the analogues, and the first signs of a change."""

    def __init__(self, phases: int, axes: int) -> None:
        self._remembered = np.zeros(MEMORY_INTERVALS, np.int64)
        self._means, self._counts = np.zeros((2, phases, axes)), np.zeros((2, phases))  # of first intervals, and of all
        self._leanings = np.full((phases, phases), 0.01)  # the usual square of each phase's leaning towards each other
        self._weights = np.concatenate([*_FIRST_WEIGHTS.values()])
        self._squares = np.full(_CLUES, 0.1)
        self._clues, self._chances = np.zeros((phases, _CLUES)), np.zeros(phases)
        self._record = np.zeros((_BINS, 2))  # forecasts, and their misses less those expected
        self._state = np.full(3, -1, np.int64)  # the last phase, the phase then forecast, and its bin
        self._inertia = np.zeros(phases + 1)  # added to each phase's score for staying; then the last chance of staying

    def restart(self) -> None:
        self._state[0] = -1

    def update(self, seen: Seen, outlook: Outlook, matches: Matches, learn: bool) -> np.ndarray:
        """The probability of each phase in the interval after each of `seen`."""
        clues, rows = np.zeros((*seen.expected.shape, _CLUES)), np.arange(len(seen.phases))
        clues[:, :, 0], clues[:, :, _DURATIONS : _DURATIONS + len(BLURS)] = (
            seen.expected,
            outlook.chances.swapaxes(1, 2),
        )
        clues[rows, seen.phases, _PRESENT], clues[rows, seen.phases, _PRESENT + 1] = 1, np.log(outlook.ages) / 3
        clues[:, :, _ON_TIME] = 2 * outlook.chances[:, 0] * outlook.punctuality[:, None]
        _consult(seen.phases, (matches.own, matches.slots, matches.pulls, matches.distances), self._remembered, clues)
        _lean(seen.phases, seen.coordinates, outlook.ages, (self._means, self._counts, self._leanings), clues)
        chances = np.empty_like(seen.expected)
        learned = self._weights, self._squares, self._clues, self._chances, self._record, self._inertia, self._state
        _weigh(seen.phases, clues, learn, learned, chances)
        return chances


@allocation_free_kernel
def _consult(phases: np.ndarray, matches: Arrays, remembered: np.ndarray, clues: np.ndarray) -> None:
    own, slots, pulls, distances = matches
    for step in range(len(phases)):
        if own[step] >= 0:
            remembered[own[step]] = phases[step]
        for kind in range(slots.shape[1]):
            for rank in range(slots.shape[2] - 1, -1, -1):
                if slots[step, kind, rank] >= 0:
                    clue = clues[step, remembered[slots[step, kind, rank]]]
                    clue[_VOTES + kind] += pulls[step, kind, rank]
                    clue[_NEARNESS + kind] = (
                        2 * (distances[step, kind, 0] + 1e-6) / (distances[step, kind, rank] + 1e-6)
                    )


@allocation_free_kernel
def _lean(phases: np.ndarray, points: np.ndarray, ages: np.ndarray, learned: Arrays, clues: np.ndarray) -> None:
    """A phase seldom ends just where an interval does, so its last interval leans towards the first of the next."""
    means, counts, leanings = learned
    for step in range(len(phases)):
        phase, point, usual = phases[step], points[step], means[1, phases[step]]
        for other in range(len(leanings) if ages[step] > 1 else 0):
            if other != phase and counts[0, other]:
                along, apart, off = 0.0, 1e-9, 1e-9
                for axis in range(len(point)):
                    way, offset = means[0, other, axis] - usual[axis], point[axis] - usual[axis]
                    along, apart, off = along + way * offset, apart + way * way, off + offset * offset
                square, usual_square = (along / apart) ** 2, leanings[phase, other]
                if along > 0:
                    clues[step, other, _LEANING] = 2 * along * along / (apart * off)
                    clues[step, other, _LEANING + 1] = np.log(min(max(square / (2.25 * usual_square), 1.0), 400.0))
                leanings[phase, other] += 0.1 * (min(square, 9 * usual_square) + 1e-7 - usual_square)
        for kind in range(1 if ages[step] > 1 else 0, 2):
            counts[kind, phase] += 1
            for axis in range(len(point)):
                means[kind, phase, axis] += (point[axis] - means[kind, phase, axis]) / min(counts[kind, phase], 4.0)


@allocation_free_kernel
def _weigh(phases: np.ndarray, new_clues: np.ndarray, learn: bool, learned: Arrays, forecasts: np.ndarray) -> None:
    """Learn from how the last forecast fared, then score each phase. Steps are scaled as in RMSProp."""
    weights, squares, clues, chances, record, inertia, last = learned
    count = len(chances)
    for step in range(len(phases)):
        phase = phases[step]
        if learn and last[0] >= 0:
            inertia[last[0]] += _INERTIA_STEP_SIZE * ((phase == last[0]) - inertia[-1])
            keep = 1.0 - 0.01 * np.exp(-1.0 * last[2])  # rare misses need a long memory
            record[last[2], 0] = keep * record[last[2], 0] + 1.0
            record[last[2], 1] = keep * record[last[2], 1] + chances[last[1]] - (phase == last[1])
            for clue in range(_CLUES):
                slope = clues[phase, clue]
                for other in range(count):
                    slope -= chances[other] * clues[other, clue]
                squares[clue] = 0.998 * squares[clue] + 0.002 * slope * slope + 1e-9
                weights[clue] += _STEP_SIZE * slope / np.sqrt(squares[clue] + 0.1 * slope * slope)
        highest = -1e300
        for other in range(count):
            chances[other] = inertia[phase] if other == phase else 0.0
            for clue in range(_CLUES):
                value = new_clues[step, other, clue]
                clues[other, clue] = np.log1p(300.0 * value) if clue < _NEARNESS and value > 1e-6 else value
                chances[other] += weights[clue] * clues[other, clue]
            highest = max(highest, chances[other])
        total = 0.0
        for other in range(count):
            chances[other] = np.exp(max(chances[other] - highest, -20.0))
            total += chances[other]
        best, second = 0, 0.0
        for other in range(count):
            chances[other] /= total
            best = other if chances[other] > chances[best] else best
        for other in range(count):
            second = max(second, chances[other] if other != best else 0.0)
        doubt = 1.0 - chances[best]
        last[0], last[1], last[2] = phase, best, min(int(-np.log(doubt)), _BINS - 1)
        trials = record[last[2], 0] + _TRUSTED_FORECASTS
        # The correction never changes which phase is the likeliest, and is no surer than its trials can show.
        corrected = max(doubt + record[last[2], 1] / trials, 0.25 * doubt, 0.25 / trials)
        corrected = min(corrected, doubt / (doubt + 1.001 * second))
        for other in range(count):
            forecasts[step, other] = 1.0 - corrected if other == best else chances[other] * corrected / doubt
        inertia[-1] = forecasts[step, phase]
