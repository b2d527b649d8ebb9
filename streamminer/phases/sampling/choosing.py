"""Finds phases as a run goes, forecasts the next, and chooses the intervals to run in detail."""

import math
import random
from collections import Counter, defaultdict, deque

import numpy as np

from streamminer.wire.advice import Advice

SHORTEST_INTERVAL = 5_000
LONGEST_INTERVAL = 1_000_000
_SAMPLES_BEFORE_GROWTH = 320
"""From then on intervals grow with the run, so that samples and memory grow only with its logarithm."""
_MOST_PHASES = 256
_SAME_PHASE = 0.9
"""The least overlap of two vectors' root shares."""
_ASSUMED_SPREAD = 0.15
"""Of a phase's CPI, until its samples tell."""
_NEW_PHASE_URGENCY = 8
_REMEMBERED_STAYS = 8


class Chooser:
    """Samples each phase at even steps through its own instructions, more often the more its CPI varies (Neyman).

    The advice depends on the intervals so far and on nothing else. Without a `share`, it is always for detail.
    """

    def __init__(self, share: float | None, width: int) -> None:
        self._share = share
        self._centres = np.zeros((_MOST_PHASES, width), np.float32)
        self._instructions, self._unsampled, self._samples, self._cpi, self._squares = np.zeros((5, _MOST_PHASES))
        self._total = self._detailed = 0.0
        self._phase, self._stay = -1, 0
        self._stays: defaultdict[int, deque[tuple[int, int]]] = defaultdict(lambda: deque(maxlen=_REMEMBERED_STAYS))
        self._random = random.Random(0)
        self._jitter = 1.0

    def update(self, counts: np.ndarray, detailed: int = 0, cpi: float = 0.0) -> None:
        """Take in an interval: its instructions by column, how many of them ran in detail, and their CPI."""
        instructions = float(counts.sum())
        roots = np.sqrt(counts / instructions, dtype=np.float32)
        overlaps = self._centres @ roots
        if overlaps.max() < _SAME_PHASE:  # a new phase takes over the number, and the need, of the rarest
            phase = int(self._instructions.argmin())
            self._centres[phase], self._samples[phase], self._cpi[phase], self._squares[phase] = roots, 0, 0, 0
            self._stays.pop(phase, None)
        elif overlaps[self._phase] >= _SAME_PHASE:
            phase = self._phase
        else:
            phase = int(overlaps.argmax())
        if phase != self._phase:
            self._stays[self._phase].append((self._stay, phase))
            self._phase, self._stay = phase, 0
        self._stay += 1
        self._instructions[phase] += instructions
        self._unsampled[phase] += instructions
        if cpi and self._total:  # the first interval is too cold to stand for others
            self._squares[phase] += (cpi - self._cpi[phase]) ** 2 / 2 if self._samples[phase] else 0
            self._samples[phase] += 1
            self._cpi[phase], self._unsampled[phase] = cpi, 0
            self._jitter = self._random.uniform(0.75, 1.25)  # a fixed step could keep in time with the program
        self._total += instructions
        self._detailed += detailed

    def advice(self) -> Advice:
        length = int(
            min(max(SHORTEST_INTERVAL, self._total * (self._share or 0) / _SAMPLES_BEFORE_GROWTH), LONGEST_INTERVAL)
        )
        if self._phase < 0:
            return Advice(length)
        # Earlier stays in this phase that lasted at least as long say what comes next. One more says that it goes on.
        stays = [own for own in self._stays[self._phase] if own[0] >= self._stay]
        votes = Counter([self._phase, *(after if stay == self._stay else self._phase for stay, after in stays)])
        chances = {phase: own / (len(stays) + 1) for phase, own in votes.items()}
        following = max(chances, key=chances.__getitem__)
        wait = sorted(stays)[len(stays) // 2][0] - self._stay if stays else self._stay
        detail = self._share is None or self._is_due(chances, length, self._share)
        return Advice(length, wait * length, chances[following], self._phase, following, detail)

    def _is_due(self, chances: dict[int, float], length: int, share: float) -> bool:
        if share == 1:
            return True
        known = self._samples > 0
        usual = self._instructions @ self._cpi / max(float(self._instructions @ known), 1) or 1.0
        assumed = _ASSUMED_SPREAD * np.where(known, self._cpi, usual)
        spreads = np.sqrt((assumed**2 + self._squares) / np.maximum(self._samples, 1))
        needs = self._unsampled * spreads * np.where(known, 1, _NEW_PHASE_URGENCY)
        need = sum(chance * needs[phase] for phase, chance in chances.items())
        budget = share * self._total
        overspent = (self._detailed - budget) / (2 * length + budget / 30)
        step = self._instructions @ spreads / self._total * length / share
        return bool(need >= self._jitter * step * math.exp(min(overspent, 50)))
