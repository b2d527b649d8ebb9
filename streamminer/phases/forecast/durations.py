"""Forecasts when the present phase will end, and what will follow, from the earlier visits that were reached alike.

A visit is an unbroken stay in one phase. The visits of this run are aligned with all that are kept, as two strings
are in Smith and Waterman's method, so that a brief extra or missing visit does not lose the place. The visits at the
best places then each offer two lengths: their own, and that scaled by how much longer this run's visits have been.
"""

from dataclasses import dataclass

import numpy as np

from streamminer.jit import Arrays, allocation_free_kernel, inlined_kernel, record_type

KEPT_VISITS = 8192
_OWN_VISITS = 2048  # the least room left for the run that is followed
_PRECEDENTS = 32

# Lengths vary with where the cuts fall and with the input, so each is blurred by a logistic curve. Its width is
# given in intervals, plus a share of the length: from clockwork programs to loose ones.
BLURS = np.array([[0.15, 0.001], [0.3, 0.04], [0.5, 0.2]])

# The score of a place in the alignment: what it keeps at each visit, and what it gains and loses.
_DECAY, _SAME_PHASE, _SAME_LENGTH, _OTHER_PHASE, _GAP, _BEGINNING = 0.7, 0.5, 1.0, 1.0, 0.7, 3.0
_KEEP_LENGTHS, _SHORTEST_SCALED = 0.6, 4.0

# The wait comes from a histogram of lengths, in bins of equal ratio. Each offer is spread over `_STRETCHES` of itself,
# and a faint tail, as likely to last twice as long as not, is all that is left once the visit has outlived them.
_BINS_AN_OCTAVE, _OCTAVES = 16, 40
_STRETCHES = np.exp(np.array([-1.0, -0.5, -0.22, -0.08, 0.0, 0.08, 0.22, 0.5, 1.0]))
_SPREAD = 0.5 * 3.0 ** -np.abs(np.arange(-4.0, 5.0))
_TAIL = 0.002
_QUANTILES = (0.1, 0.5, 0.9)

# `earlier` is the length of the same phase's visit before. `now` and `then` sum the lengths that led to this place.
_VISIT = [("phase", "i8"), ("follower", "i8")] + [
    (name, "f8") for name in ("length", "earlier", "score", "now", "then")
]
_OFFER = [("follower", "i8"), ("length", "f8"), ("weight", "f8")]
_PRESENT = [(name, "i8") for name in ("phase", "age", "visits", "pinned", "offers")]


@dataclass(frozen=True)
class Outlook:
    """For each interval.

    Attributes:
        chances: (intervals, blurs, phases); of each phase in the next interval.
        waits: (intervals, 3); the wait for a change, with one chance in ten of less, its median, and one of more.
        followers: the phase after that change.
        ages: how many intervals the visit has lasted.
        punctuality: from 0 to 1; how often the latest visits ended just when the precedents did.
    """

    chances: np.ndarray
    waits: np.ndarray
    followers: np.ndarray
    ages: np.ndarray
    punctuality: np.ndarray


class Durations:
    def __init__(self, phases: int) -> None:
        self._visits = np.zeros(KEPT_VISITS + 1, record_type(_VISIT))
        self._offers = np.zeros(2 * _PRECEDENTS, record_type(_OFFER))
        self._present = np.zeros(1, record_type(_PRESENT))
        self._present["phase"] = -1
        self._last_lengths = np.zeros(phases)
        self._scaling = np.zeros(phases + 1)  # log odds that scaled lengths are better: for each phase, and for the run
        self._punctual = np.zeros((phases + 1, 2))  # visits that ended on time, and all; likewise
        self._histogram = np.zeros((2, _BINS_AN_OCTAVE * _OCTAVES + 1))

    def restart(self) -> None:
        """Keep the visits so far for good, since they are the training run's. Another run begins at their start."""
        present = self._present[0]
        if present["phase"] >= 0:  # it ended with the run, so nothing follows it
            last = present["phase"], present["phase"], present["age"], self._last_lengths[present["phase"]], 0, 0, 0
            self._visits[present["visits"]] = last
            present["visits"] = min(present["visits"] + 1, KEPT_VISITS - 1)
        present["phase"], present["pinned"] = -1, min(present["visits"], KEPT_VISITS - _OWN_VISITS)
        self._visits["score"] = self._visits["now"] = self._visits["then"] = self._last_lengths[:] = 0
        self._visits["score"][0], self._scaling[-1] = _BEGINNING, 0

    def update(self, phases: np.ndarray, learn: bool, forecast: bool = True) -> Outlook:
        """Without `forecast`, the outlook has no rows."""
        rows = len(phases) * forecast
        chances = np.zeros((rows, len(BLURS), len(self._last_lengths)))
        outlook = Outlook(chances, np.empty((rows, len(_QUANTILES))), np.empty(rows, np.int64), *np.empty((2, rows)))
        state = (
            self._visits,
            self._offers,
            self._present,
            self._last_lengths,
            self._scaling,
            self._punctual,
            self._histogram,
        )
        scratch = np.empty(_PRECEDENTS, np.int64), np.empty(_PRECEDENTS), np.empty(len(self._last_lengths))
        _follow(phases, learn, state, scratch, tuple(vars(outlook).values()))
        return outlook


@allocation_free_kernel
def _follow(phases: np.ndarray, learn: bool, state: Arrays, scratch: Arrays, outputs: Arrays) -> None:
    visits, offers, presents, last_lengths, scaling, punctual, histogram = state
    (places, weights, votes), (chances, waits, followers, ages, punctuality), present = scratch, outputs, presents[0]
    for step in range(len(phases)):
        if phases[step] != present.phase:
            if present.phase >= 0:
                evidence, on_time = _evidence_of_scaling(offers, present), 0.0
                for offer in range(present.offers):
                    on_time += offers[offer].weight * (offers[offer - offer % 2].length == present.age)
                for own in (present.phase, -1):
                    scaling[own] += 0.2 * (evidence - abs(evidence) * scaling[own] / 1.5)
                    if present.offers:
                        punctual[own, 0], punctual[own, 1] = (
                            0.8 * punctual[own, 0] + on_time,
                            0.8 * punctual[own, 1] + 1,
                        )
                ended = visits[present.visits]
                ended.phase, ended.follower, ended.length = present.phase, phases[step], present.age
                ended.earlier, last_lengths[present.phase] = last_lengths[present.phase], present.age
                _align(visits, present, learn)
            present.phase, present.age = phases[step], 0
            found = _precedents(visits, present, last_lengths[present.phase], places, weights)
            present.offers, share = 2 * found, 1.0 / (1.0 + np.exp(0.85 - scaling[present.phase] - scaling[-1]))
            for offer in range(present.offers):
                visit = visits[places[offer // 2]]
                offers[offer].follower = visit.follower
                offers[offer].length = _scaled(visit) if offer % 2 else visit.length
                offers[offer].weight = weights[offer // 2] * (share if offer % 2 else 1.0 - share)
            _fill(histogram, offers, present.offers)
        present.age += 1
        if len(ages):
            ages[step], followers[step] = present.age, _chances(offers, present, votes, chances[step])
            usual = (punctual[-1, 0] + 0.25) / (punctual[-1, 1] + 1.0)
            punctuality[step] = (punctual[present.phase, 0] + usual) / (punctual[present.phase, 1] + 1.0)
            _waits(histogram, present.age, waits[step])


@inlined_kernel
def _likeness(one: float, other: float) -> float:
    return ((min(one, other) + 1.0) / (max(one, other) + 1.0)) ** 4


@inlined_kernel
def _scaled(visit: np.record) -> float:
    return max(visit.length * (visit.now + _SHORTEST_SCALED) / (visit.then + _SHORTEST_SCALED), 1.0)


@inlined_kernel
def _evidence_of_scaling(offers: np.ndarray, present: np.record) -> float:
    """The log odds, from -3 to 3, by which the scaled offers did better than the others on the visit just ended."""
    scaled = plain = 0.05
    for offer in range(0, present.offers, 2):
        weight = offers[offer].weight + offers[offer + 1].weight
        plain += weight * _likeness(offers[offer].length, 1.0 * present.age) ** 2
        scaled += weight * _likeness(offers[offer + 1].length, 1.0 * present.age) ** 2
    return np.log(scaled / plain)


@inlined_kernel
def _align(visits: np.ndarray, present: np.record, learn: bool) -> None:
    """Extend the alignment by the visit just ended. A visit's score says how well this run matches what led to it."""
    score = now = then = 0.0
    for place in range(present.visits + 1):
        visit, arriving = visits[place], (score, now, then)
        kept, now, then = _DECAY * visit.score, visit.now, visit.then
        score = kept - _OTHER_PHASE
        if visit.phase == present.phase:
            alike = max(_likeness(visit.length, 1.0 * present.age), 0.66 * _likeness(_scaled(visit), 1.0 * present.age))
            score = kept + _SAME_PHASE + _SAME_LENGTH * alike
            now, then = _KEEP_LENGTHS * now + present.age, _KEEP_LENGTHS * then + visit.length
        visit.score = kept - _GAP  # the visit just ended is an extra one
        if visit.score <= arriving[0]:
            visit.score, visit.now, visit.then = arriving
        if visit.score - _GAP > score:  # this run lacks `visit`
            score, now, then = visit.score - _GAP, visit.now, visit.then
        if score < 0.0:
            score = now = then = 0.0
    present.visits += learn
    if present.visits == KEPT_VISITS:  # forget the older half of those not pinned
        dropped = (KEPT_VISITS - present.pinned) // 2
        present.visits -= dropped
        for place in range(present.pinned, present.visits):
            visits[place] = visits[place + dropped]
    visits[present.visits].score = visits[present.visits].now = visits[present.visits].then = 0.0


@inlined_kernel
def _precedents(visits: np.ndarray, present: np.record, earlier: float, places: np.ndarray, weights: np.ndarray) -> int:
    """The earlier visits of the present phase that count most, with weights that sum to 1. Gives their number."""
    found, recency, total = 0, 2.5, 0.0
    for place in range(present.visits - 1, -1, -1):
        visit = visits[place]
        if visit.phase != present.phase:
            continue
        weight = 1.5 * visit.score + 0.4 * _likeness(visit.earlier, earlier)
        if place >= present.pinned:  # this run's own visits count more, and most of all the latest
            weight, recency = weight + 0.4 + (np.log1p(recency) if recency > 0.01 else 0.0), 0.7 * recency + 1e-9
        if found < len(places) or weight > weights[-1]:
            rank, found = min(found, len(places) - 1), min(found + 1, len(places))
            while rank and weights[rank - 1] < weight:
                places[rank], weights[rank] = places[rank - 1], weights[rank - 1]
                rank -= 1
            places[rank], weights[rank] = place, weight
    for rank in range(found):
        weights[rank] = np.exp(weights[rank])
        total += weights[rank]
    for rank in range(found):
        weights[rank] /= total
    return found


@inlined_kernel
def _fill(histogram: np.ndarray, offers: np.ndarray, count: int) -> None:
    """The mean length in each bin, and the weight of that bin and all later ones."""
    lengths, weights = histogram[0], histogram[1]
    length, bins = 1.0, len(lengths) - 1
    for at in range(bins):
        lengths[at], weights[at], length = _TAIL, _TAIL / length, length * 2.0 ** (1 / _BINS_AN_OCTAVE)
    for offer in range(count):
        for stretch in range(len(_STRETCHES)):
            length, weight = (
                max(offers[offer].length * _STRETCHES[stretch], 1.0),
                offers[offer].weight * _SPREAD[stretch],
            )
            at = min(int(_BINS_AN_OCTAVE * np.log2(length)), bins - 1)
            lengths[at], weights[at] = lengths[at] + weight * length, weights[at] + weight
    for at in range(bins - 1, -1, -1):
        lengths[at], weights[at] = np.rint(lengths[at] / weights[at]), weights[at] + weights[at + 1]


@inlined_kernel
def _waits(histogram: np.ndarray, age: int, waits: np.ndarray) -> None:
    lengths, weights = histogram[0], histogram[1]
    at, last = 0, len(lengths) - 2
    while at < last and lengths[at] < age:
        at += 1
    lasting = weights[at]
    for rank in range(len(_QUANTILES)):
        while at < last and weights[at + 1] > (1.0 - _QUANTILES[rank]) * lasting:
            at += 1
        waits[rank] = lengths[at] - age + 1


@inlined_kernel
def _chances(offers: np.ndarray, present: np.record, votes: np.ndarray, chances: np.ndarray) -> int:
    """Fill in the chance of each next phase under each blur. Gives the likeliest follower under the widest."""
    for blur in range(len(BLURS)):
        lasting, staying, chance = 1e-3, 1.0, chances[blur]
        for phase in range(len(votes)):
            votes[phase] = 0.0
        for offer in offers[: present.offers]:
            width = BLURS[blur, 0] + BLURS[blur, 1] * offer.length
            overdue = (present.age - 0.5 - offer.length) / width
            if overdue < -20.0 - 1.0 / width:
                reaches = passes = offer.weight
            else:
                reaches = offer.weight / (1.0 + np.exp(min(overdue, 50.0)))
                passes = offer.weight / (1.0 + np.exp(min(overdue + 1.0 / width, 50.0)))
            lasting += reaches
            chance[offer.follower] += reaches - passes
            votes[offer.follower] += reaches
        chance[present.phase] = 0.0
        for phase in range(len(chance)):
            chance[phase] /= lasting
            staying -= chance[phase]
        chance[present.phase] = staying
    follower = present.phase
    for phase in range(len(votes)):
        follower = phase if votes[phase] > votes[follower] else follower
    return follower
