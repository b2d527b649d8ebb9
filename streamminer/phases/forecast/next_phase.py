"""Forecasts the next phase by pooling several opinions, with weights learned online under log loss.

Log loss is least when probabilities are true. A last correction, by how recent forecasts of about the same
confidence fared, keeps them calibrated while the weights catch up with a change in the program.
"""

import numpy as np

from streamminer.jit import Arrays, kernel
from streamminer.phases.forecast.analogues import Matches
from streamminer.phases.labelling import Seen
from streamminer.phases.model import MEMORY_INTERVALS

# Lengths vary with where the cuts fall and with the input, so each is blurred by a logistic curve. Its width is
# given in intervals, plus a share of the length: one row for clockwork programs and one for the others.
BLURS = np.array([[0.15, 0.001], [0.3, 0.04]])
_VISITS = 32
_LENGTH, _FOLLOWER, _ORIGIN, _ORIGIN_LENGTH, _LAST_LENGTH = range(5)

DECAYS = (0.1, 0.5, 0.85)
_MODEL, _COUNTED, _DURATIONS = range(3)
_ANALOGUES = _DURATIONS + len(BLURS)
_OPINIONS = _ANALOGUES + len(DECAYS)
_STEP_SIZE = 0.01
_INERTIA_STEP_SIZE = 0.05
_BINS = 8
_KEEP_IN_BIN = 0.99
_TRUSTED_FORECASTS = 20.0  # the weight of the uncorrected probability in its bin


class NextPhase:
    """Pools the hidden Markov model, the phase's earlier visits, counted moves and the analogues."""

    def __init__(self, states: int, phases: int) -> None:
        self._moves = np.zeros((states + 1, phases))  # the last row is the unknown phase's
        self._remembered = np.zeros(MEMORY_INTERVALS, np.int64)
        self._weights = np.append(np.tile([1.0 / _OPINIONS, 0.0], _OPINIONS), 0.0)
        self._squares = np.full(len(self._weights), 0.1)
        self._clues = np.zeros((phases, len(self._weights)))
        self._chances = np.zeros(phases)
        self._record = np.zeros((_BINS, 2))  # forecasts, and their hits less their stated probability
        self._state = np.full(4, -1, np.int64)  # the last state, the phase then forecast, its bin, and the last phase
        self._inertia = np.zeros(phases + 1)  # added to each phase's score for staying; then the last chance of staying

    def restart(self) -> None:
        self._state[0] = -1

    def update(self, seen: Seen, by_duration: np.ndarray, matches: Matches, learn: bool) -> np.ndarray:
        """The probability of each phase in the interval after each of `seen`."""
        opinions = np.zeros((len(by_duration), _OPINIONS, len(self._chances)))
        opinions[:, _MODEL], opinions[:, _DURATIONS:_ANALOGUES] = seen.expected, by_duration
        chances = np.empty_like(seen.expected)
        pooling = (self._moves, self._remembered, self._weights, self._squares, self._clues, self._chances)
        inputs = (seen.phases, seen.states, matches.own, matches.slots, matches.pulls, opinions)
        _pool(inputs, learn, (*pooling, self._record, self._inertia, self._state), chances)
        return chances


@kernel
def _pool(inputs: Arrays, learn: bool, learned: Arrays, forecasts: np.ndarray) -> None:
    """Learn from how the last forecast fared, then score each phase by a weighted sum of `clues`: each opinion's
    chance and its logarithm, and whether it is the present phase. Steps are scaled as in RMSProp.
    """
    phases, states, own, slots, pulls, opinions = inputs
    moves, remembered, weights, squares, clues, chances, record, inertia, last = learned
    count = len(chances)
    for step in range(len(phases)):
        phase, state = phases[step], states[step]
        if learn:
            remembered[own[step]] = phase
        if learn and last[0] >= 0:
            for other in range(count):
                moves[last[0], other] = 0.99 * moves[last[0], other] + (1.0 if other == phase else 1e-30)
            inertia[last[3]] += _INERTIA_STEP_SIZE * ((phase == last[3]) - inertia[-1])
            record[last[2], 0] = _KEEP_IN_BIN * record[last[2], 0] + 1.0
            record[last[2], 1] = _KEEP_IN_BIN * record[last[2], 1] + (phase == last[1]) - chances[last[1]]
            for clue in range(len(weights)):
                slope = clues[phase, clue]
                for other in range(count):
                    slope -= chances[other] * clues[other, clue]
                squares[clue] = 0.998 * squares[clue] + 0.002 * slope * slope + 1e-9
                weights[clue] += _STEP_SIZE * slope / np.sqrt(squares[clue] + 0.1 * slope * slope)
        last[0], last[3] = state, phase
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
            chances[other] = inertia[phase] if other == phase else 0.0
            for clue in range(len(weights)):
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
        stated = chances[best]
        last[1], last[2] = best, min(int(_BINS * np.sqrt(1.0 - stated)), _BINS - 1)
        corrected = stated + record[last[2], 1] / (record[last[2], 0] + _TRUSTED_FORECASTS)
        # The correction never changes which phase is the likeliest, and never reaches certainty.
        corrected = min(max(corrected, 1.001 * second / (1.0 - stated + second)), 0.75 + 0.25 * stated)
        for other in range(count):
            forecasts[step, other] = corrected if other == best else chances[other] * (1.0 - corrected) / (1.0 - stated)
        inertia[-1] = forecasts[step, phase]


class Durations:
    """Forecasts when the present phase will end, and what will follow.

    A semi-Markov model: the last visits of each phase, weighted by how much their lead-up is like this one's.
    """

    def __init__(self, phases: int) -> None:
        self._visits = np.zeros((phases, _VISITS, 5), np.int64)
        self._counts, self._last_lengths = np.zeros((2, phases), np.int64)
        self._present = np.zeros(4, np.int64)
        self.restart()

    def restart(self) -> None:
        """Forget the visit in progress, since another run begins."""
        self._present[:] = -1, 0, -1, 0

    def update(self, phases: np.ndarray, learn: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each interval: the chance of each next phase under each blur, the wait for a change, and its phase."""
        chances = np.zeros((len(phases), len(BLURS), len(self._counts)))
        remaining, followers = np.empty(len(phases)), np.empty(len(phases), np.int64)
        state = (self._visits, self._counts, self._last_lengths, self._present, np.empty(_VISITS))
        _wait(phases, learn, BLURS, state, (chances, remaining, followers))
        return chances, remaining, followers


@kernel
def _wait(phases: np.ndarray, learn: bool, blurs: np.ndarray, state: Arrays, outputs: Arrays) -> None:
    visits, counts, last_lengths, present, weights = state
    chances, remaining, followers = outputs
    phase, age, origin, origin_length = present[0], present[1], present[2], present[3]
    for step in range(len(phases)):
        if phases[step] != phase:
            if phase >= 0:
                if learn:
                    visit = visits[phase, counts[phase] % _VISITS]
                    visit[_LENGTH], visit[_FOLLOWER], visit[_ORIGIN] = age, phases[step], origin
                    visit[_ORIGIN_LENGTH], visit[_LAST_LENGTH] = origin_length, last_lengths[phase]
                    counts[phase] += 1
                last_lengths[phase] = age
            phase, age, origin, origin_length = phases[step], 0, phase, age
        age += 1
        known, past = min(counts[phase], _VISITS), visits[phase]
        outlasting, recency = 0.0, 1.0
        for back in range(known):
            at = (counts[phase] - 1 - back) % _VISITS
            weight, recency = recency * (1.0 if past[at, _ORIGIN] == origin else 0.1), recency * 0.92
            for then, now in ((past[at, _ORIGIN_LENGTH], origin_length), (past[at, _LAST_LENGTH], last_lengths[phase])):
                weight *= 0.1 + ((min(then, now) + 1.0) / (max(then, now) + 1.0)) ** 4
            weights[at] = weight
        for blur in range(len(blurs)):
            lasting, staying, chance = 1e-3, 1.0, chances[step, blur]
            for at in range(known):
                width = blurs[blur, 0] + blurs[blur, 1] * past[at, _LENGTH]
                reaches = weights[at] / (1.0 + np.exp(min((age - 0.5 - past[at, _LENGTH]) / width, 50.0)))
                passes = weights[at] / (1.0 + np.exp(min((age + 0.5 - past[at, _LENGTH]) / width, 50.0)))
                lasting += reaches
                chance[past[at, _FOLLOWER]] += reaches - passes
            for other in range(len(chance)):
                chance[other] /= lasting
                staying -= chance[other]
            chance[phase] = staying
        for at in range(known):
            weights[at] *= 1.0 if past[at, _LENGTH] >= age else 1e-9
            outlasting += weights[at]
        # The weighted median of the visits that lasted this long. Past them all, expect half as long again.
        median, followers[step], most = -1, phase, 0.0
        for at in range(known):
            shorter = alike = 0.0
            for other in range(known):
                shorter += weights[other] if past[other, _LENGTH] <= past[at, _LENGTH] else 0.0
                alike += weights[other] if past[other, _FOLLOWER] == past[at, _FOLLOWER] else 0.0
            if 2.0 * shorter >= outlasting and (median < 0 or past[at, _LENGTH] < median):
                median = past[at, _LENGTH]
            if alike > most:
                followers[step], most = past[at, _FOLLOWER], alike
        remaining[step] = median - age + 1 if median >= age else 1.0 + (age - max(median, 0)) // 2
    present[0], present[1], present[2], present[3] = phase, age, origin, origin_length
