"""Forecasts the next vector, or any row of a series, as a sum of simple guesses weighted by online ridge regression."""

import numpy as np

from streamminer.jit import Arrays, kernel_with
from streamminer.phases.clustering import products
from streamminer.phases.forecast.analogues import Analogues
from streamminer.phases.labelling import Seen
from streamminer.phases.model import MEMORY_INTERVALS, PhaseModel

_AXES = 48
_NEIGHBOURS = 48
_DECAYS = (0.0, 0.45, 0.8)
_BAND_EDGES = (2, 6, 16)  # the leading principal axes move differently from the faint ones

_summing_kernel = kernel_with(fastmath={"reassoc", "contract", "nsz"})

_LAGS = 3
_AVERAGES = np.array([0.7, 0.9, 0.98])  # what a moving average keeps of itself at each step
_ERRORS = np.array([0.0, 0.8])
_KEEP, _KEEP_IN_STATE, _KEEP_LATELY = 0.998, 0.99, 0.8
_LATELY = 0.1
_RIDGE = 0.01
_POOLING = 0.1
_HISTORY = 4
_SMOOTHING = 0.3


class NextVector:
    """Works on each vector's principal coordinates, followed by the remainder that those leave."""

    def __init__(self, model: PhaseModel) -> None:
        self._mean, self._columns = model.encoder.mean, model.encoder.axes.T.copy()
        width, axes = self._columns.shape
        bands = [0, *(edge for edge in _BAND_EDGES if edge < axes), axes, axes + width]
        self._analogues = Analogues(model.encoder, _AXES, _NEIGHBOURS, _DECAYS)
        self._blend = Blend(bands, len(model.hmm.start), 2 * len(_DECAYS))
        self._local_fit = LocalFit(_AXES, self._analogues.decays)

    def restart(self) -> None:
        self._analogues.pin()
        self._blend.restart()

    def update(self, seen: Seen, learn: bool) -> np.ndarray:
        """The shares expected in the interval after each of `seen`."""
        matches = self._analogues.update(seen.roots, learn)
        fitted = self._local_fit.update(matches.points, matches.own, matches.slots, matches.distances)
        pulls = np.concatenate([matches.pulls, fitted], axis=1)
        rows = np.hstack([seen.coordinates, seen.roots - self._mean - products(seen.coordinates, self._columns)])
        rows = self._blend.update(rows, seen.states, matches.own, matches.slots, pulls, learn).astype(np.float64)
        axes = self._columns.shape[1]
        shares = np.maximum(self._mean + products(rows[:, :axes], self._columns) + rows[:, axes:], 1e-9) ** 2
        return shares / shares.sum(axis=1, keepdims=True)


class Blend:
    """Forecasts the next row of a series. The guesses are the last rows, moving averages, the latest errors, and for
    each set of analogues both the moments found and what followed them.

    The regression rests on the whole recent past, on the past of the present state, and a little on the last
    few steps. Each band of columns, given by its edges, has weights of its own.
    """

    def __init__(self, bands: list[int], states: int, analogue_sets: int) -> None:
        self._bands, width = np.array(bands), bands[-1]
        guesses = _LAGS + len(_AVERAGES) + len(_ERRORS) + 2 * analogue_sets
        self._memory = np.zeros((MEMORY_INTERVALS, width), np.float32)
        self._recent = np.zeros((1 + _LAGS + len(_AVERAGES) + len(_ERRORS) + 1, width), np.float32)
        self._offsets = np.zeros((guesses + 1, width), np.float32)
        self._moments = np.zeros((states + 3, len(bands), guesses + 1, guesses + 1))
        self._state = np.full(1, -1, np.int64)

    def restart(self) -> None:
        """Another run begins, so the next row does not follow from the last."""
        self._state[0] = -1

    def update(
        self, rows: np.ndarray, states: np.ndarray, own: np.ndarray, slots: np.ndarray, pulls: np.ndarray, learn: bool
    ) -> np.ndarray:
        """The forecast after each of `rows`. `pulls[row, set]` weighs the leading `slots[row, set % kinds]`."""
        forecasts, scratch = np.empty(rows.shape, np.float32), np.empty(self._moments.shape[2:])
        learned = (self._memory, self._recent, self._offsets, self._moments, self._state, scratch)
        inputs = np.ascontiguousarray(rows, np.float32), states, own, slots, pulls
        _blend(inputs, (self._bands, _AVERAGES, _ERRORS), learn, learned, forecasts)
        return forecasts


class LocalFit:
    """Weighs analogues so that their histories add up to the present one: a local linear forecast."""

    def __init__(self, axes: int, decays: np.ndarray) -> None:
        self._scales = np.sqrt((1 - decays[:, None]) * decays[:, None] ** np.arange(_HISTORY)).astype(np.float32)
        self._memory = np.zeros((MEMORY_INTERVALS, axes), np.float32)
        self._recent = np.zeros((_HISTORY, axes), np.float32)

    def update(self, points: np.ndarray, own: np.ndarray, slots: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """A weight for each of `slots`. Each set sums to 1, but some weights are negative."""
        pulls, count = np.zeros(slots.shape), slots.shape[2]
        scratch = np.empty((count, self._recent.size), np.float32), np.empty((count + 1, count + 1))
        points = np.ascontiguousarray(points, np.float32)
        _fit_locally((points, own, slots, distances), (self._scales, self._memory, self._recent, *scratch), pulls)
        return pulls


@_summing_kernel
def _solve(system: np.ndarray, size: int) -> None:
    """Cholesky's method in place, on a lower triangle. Row `size` holds the right side, and then the answer."""
    for row in range(size + 1):
        for column in range(min(row + 1, size)):
            rest = system[row, column]
            for at in range(column):
                rest -= system[row, at] * system[column, at]
            if row == column:  # kept as its inverse; an unknown that adds nothing new is left at zero
                system[row, row] = 1.0 / np.sqrt(rest) if rest > 1e-30 else 0.0
            else:
                system[row, column] = rest * system[column, column]
    for row in range(size - 1, -1, -1):
        system[size, row] *= system[row, row]
        answer = system[size, row]
        for column in range(row):
            system[size, column] -= answer * system[row, column]


@_summing_kernel
def _multiply_rows(rows: np.ndarray, count: int, start: np.int64, stop: int, products: np.ndarray) -> None:
    """The lower triangle of `rows @ rows.T`, over columns `start` to `stop`."""
    for row in range(count):
        for other in range(row + 1):
            total = np.float32(0.0)
            for at in range(np.uint64(start), np.uint64(stop)):
                total += rows[row, at] * rows[other, at]
            products[row, other] = total


@_summing_kernel
def _fit_locally(inputs: Arrays, state: Arrays, pulls: np.ndarray) -> None:
    points, own, slots, distances = inputs
    scales, memory, recent, gaps, system = state
    axes = points.shape[1]
    for step in range(len(points)):
        for axis in range(axes):
            for lag in range(_HISTORY - 1, 0, -1):
                recent[lag, axis] = recent[lag - 1, axis]
            recent[0, axis] = points[step, axis]
            if own[step] >= 0:
                memory[own[step], axis] = points[step, axis]
        for kind in range(slots.shape[1]):
            found = 0
            while found < slots.shape[2] and slots[step, kind, found] >= 0:
                for lag in range(_HISTORY):
                    slot, scale = (slots[step, kind, found] - 1 - lag) % MEMORY_INTERVALS, scales[kind, lag]
                    gap = gaps[found, lag * axes :]
                    for axis in range(axes):
                        gap[axis] = scale * (memory[slot, axis] - recent[lag, axis])
                found += 1
            _multiply_rows(gaps, found, np.int64(0), gaps.shape[1], system)  # a literal 0 would compile it again
            for rank in range(found):
                distance = distances[step, kind, rank] + 1e-6
                system[rank, rank] += _SMOOTHING * distance * distance / (distances[step, kind, 0] + 1e-6)
                system[found, rank] = 1.0
            _solve(system, found)
            total = 1e-30
            for rank in range(found):
                total += system[found, rank]
            for rank in range(found):
                pulls[step, kind, rank] = system[found, rank] / total


@_summing_kernel
def _blend(inputs: Arrays, settings: Arrays, learn: bool, learned: Arrays, forecasts: np.ndarray) -> None:
    """`recent` holds the last row, the lags, the averages, the errors and the last forecast. `offsets` holds each
    guess, then the outcome, less the last row. `moments[context, band]` are their mean products; the contexts are
    the states, then the whole past, then lately, and the last band is the sum of the others.
    """
    rows, states, own, slots, pulls = inputs
    bands, averages, errors = settings
    memory, recent, offsets, moments, last_state, system = learned
    width, guesses, pooled = rows.shape[1], len(offsets) - 1, len(bands) - 1
    first_error = 1 + _LAGS + len(averages)
    first_analogue = first_error + len(errors) - 1
    for step in range(len(rows)):
        row, state = rows[step], states[step]
        if learn and last_state[0] >= 0:
            for at in range(width):
                offsets[guesses, at] = row[at] - recent[0, at]
            for band in range(pooled):
                _multiply_rows(offsets, guesses + 1, bands[band], bands[band + 1], system)
                for context, keep in ((last_state[0], _KEEP_IN_STATE), (-2, _KEEP), (-1, _KEEP_LATELY)):
                    means, sums = moments[context, band], moments[context, pooled]
                    for one in range(guesses + 1):
                        for other in range(one + 1):
                            means[one, other] = keep * means[one, other] + (1 - keep) * system[one, other] + 1e-60
                            sums[one, other] = means[one, other] + (sums[one, other] if band else 0.0)
        for at in range(width):
            if last_state[0] < 0:
                for kept in range(len(recent)):
                    recent[kept, at] = row[at] if kept < first_error or kept == len(recent) - 1 else 0.0
            for lag in range(_LAGS, 0, -1):
                recent[lag, at] = recent[lag - 1, at]
            recent[0, at] = row[at]
            if learn:
                memory[own[step], at] = row[at]
        for kept in range(1, len(recent) - 1):
            is_error = kept >= first_error
            keep = errors[kept - first_error] if is_error else averages[kept - 1 - _LAGS] if kept > _LAGS else 1.0
            for at in range(width):
                news = row[at] - recent[-1, at] if is_error else row[at]
                recent[kept, at] = keep * recent[kept, at] + (1 - keep) * (news + 1e-12)
                offsets[kept - 1, at] = recent[kept, at] if is_error else recent[kept, at] - row[at]
        for guess in range(first_analogue, guesses):
            chosen, back = divmod(guess - first_analogue, 2)
            offset = offsets[guess]
            for at in range(width):
                offset[at] = 0.0
            for rank in range(pulls.shape[2]):
                slot, pull = slots[step, chosen % slots.shape[1], rank], np.float32(pulls[step, chosen, rank])
                if slot >= 0 and pull != 0:
                    past = memory[(slot - back) % MEMORY_INTERVALS]
                    for at in range(width):
                        offset[at] += pull * (past[at] - row[at])
        # Frozen weights cannot learn that this run has no good analogues, so those that miss the present by more
        # than the series has lately moved are faded out.
        movement = np.float32(1e-12)
        for guess in range(_LAGS):
            for at in range(width):
                movement += offsets[guess, at] * offsets[guess, at]
        for guess in range(guesses if learn else first_analogue, guesses, 2):
            miss = np.float32(0.0)
            for at in range(width):
                miss += offsets[guess + 1, at] * offsets[guess + 1, at]
            trust = np.float32(movement / np.maximum(_LAGS * miss, movement))
            for at in range(width):
                offsets[guess, at] *= trust
                offsets[guess + 1, at] *= trust
        for at in range(width):
            forecasts[step, at] = row[at]
        for band in range(pooled):
            trace = 0.0
            for one in range(guesses + 1):
                for other in range(one + 1):
                    total = 0.0
                    for context, weight in ((state, 1.0), (-2, 1.0), (-1, _LATELY)):
                        both = moments[context, band, one, other] + _POOLING * moments[context, pooled, one, other]
                        total += weight * both
                    system[one, other] = total
                trace += system[one, one]
            for one in range(guesses):
                system[one, one] += _RIDGE * trace / guesses + 1e-20
            _solve(system, guesses)
            for guess in range(guesses):
                share = np.float32(system[guesses, guess])
                for at in range(np.uint64(bands[band]), np.uint64(bands[band + 1])):
                    forecasts[step, at] += share * offsets[guess, at]
        for at in range(width):
            recent[-1, at] = forecasts[step, at]
        last_state[0] = state
