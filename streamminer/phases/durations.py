"""Forecasts when the present phase will end, and what will follow, from its earlier visits."""

import numpy as np

from streamminer.jit import kernel

# Lengths vary with where the cuts fall and with the input, so each is blurred by a logistic curve. Its width is
# given in intervals, plus a share of the length: one row for clockwork programs and one for the others.
BLURS = np.array([[0.15, 0.001], [0.3, 0.04]])
_VISITS = 32
_LENGTH, _FOLLOWER, _ORIGIN, _ORIGIN_LENGTH, _LAST_LENGTH = range(5)


class Durations:
    """A semi-Markov model: the last visits of each phase, weighted by how much their lead-up is like this one's."""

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
        _forecast(phases, learn, BLURS, *state, chances, remaining, followers)
        return chances, remaining, followers


@kernel
def _forecast(
    phases: np.ndarray,
    learn: bool,
    blurs: np.ndarray,
    visits: np.ndarray,
    counts: np.ndarray,
    last_lengths: np.ndarray,
    present: np.ndarray,
    weights: np.ndarray,
    chances: np.ndarray,
    remaining: np.ndarray,
    followers: np.ndarray,
) -> None:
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
