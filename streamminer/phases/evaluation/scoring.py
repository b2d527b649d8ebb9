"""Scores a predictor's forecasts, above all at the changes of phase."""

from dataclasses import replace

import numpy as np

from streamminer.phases.evaluation.predictors import Method, Task
from streamminer.results.evaluation import STEPS_AHEAD, Detection, Score

_CALIBRATION_BINS = 10
_STRETCHES, _RESAMPLES = 40, 1000


def prior_accuracy(in_phase: np.ndarray) -> float:
    """The prior model always gives the commoner label."""
    share = float(in_phase[1:].mean())
    return max(share, 1 - share)


def detection(name: str, states: np.ndarray, in_phase: np.ndarray) -> Detection:
    """Otte and Richardson's measure: an interval is called in phase when its state equals the one before."""
    accuracy, prior = float(((states[1:] == states[:-1]) == in_phase[1:]).mean()), prior_accuracy(in_phase)
    return Detection(name, accuracy, (accuracy - prior) / (1 - prior) if prior < 1 else None)


def vector_error(expected: np.ndarray | None, roots: np.ndarray) -> float | None:
    """The squared Hellinger error of forecasts of the next root shares, over that of repeating the last."""
    last_value = (np.diff(roots, axis=0) ** 2).sum()
    if expected is None or last_value <= 1e-12:
        return None
    expected = expected / np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-300)
    return float(((expected[:-1] - roots[1:]) ** 2).sum() / last_value)


def matched(announced: np.ndarray, happened: np.ndarray, within: int) -> int:
    """The most pairs of an announced and a true change, into one phase, at most `within` intervals apart.

    Both have a row of interval and new phase for each change, in order. None is used twice.
    """
    pairs = 0
    for phase in np.unique(happened[:, 1]):
        said, true = (rows[rows[:, 1] == phase, 0].tolist() for rows in (announced, happened))
        while said and true:
            gap = said[-1] - true[-1]
            pairs += abs(gap) <= within
            if gap >= -within:
                said.pop()
            if gap <= within:
                true.pop()
    return pairs


class Judge:
    """Scores forecasts in the model's phases. Each phase stands for the user's label that it most often has."""

    def __init__(self, task: Task, within: int) -> None:
        self._roots, self._ipc, self.phases = task.test, task.trial.ipc, task.phases[task.trained :]
        self._labels, self._meaning, self._within = self.phases, np.arange(task.model.phase_count() + 1), within
        if (labels := task.trial.labels) is not None:
            meanings = [np.bincount(labels[self.phases == phase], minlength=1).argmax() for phase in self._meaning]
            self._labels, self._meaning = labels, np.array(meanings)
        self.changes = self._labels[1:] != self._labels[:-1]
        self._starts = np.flatnonzero(self.changes) + 1
        steps = np.arange(self._starts.max(initial=0))  # after the last change, the wait is not known
        self._waits = self._starts[np.searchsorted(self._starts, steps, side="right")] - steps

    def score(self, method: Method) -> Score:
        expected, ipc, timed = method.next_phases()[:-1], method.next_ipc(), self._ipc[1:] > 0
        right = self._meaning[expected] == self._labels[1:]
        score = Score(
            method.title,
            float(right.mean()),
            _mean(right[self.changes]),
            _mean(~right[~self.changes]),
            vector_error(method.next_roots(), self._roots),
            None if ipc is None else _mean(np.abs(ipc[:-1][timed] / self._ipc[1:][timed] - 1)),
        )
        if method.forecasts is not None:
            confidence = method.forecasts.probabilities.max(axis=1)[:-1]
            bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
            excess = np.bincount(bins, confidence - (expected == self.phases[1:]))
            score = replace(score, calibration_error=float(np.abs(excess).sum() / len(confidence)))
        if not len(self._starts):
            return score
        return self._with_waits(self._with_changes(score, self._meaning[expected], right), method)

    def _with_changes(self, score: Score, expected: np.ndarray, right: np.ndarray) -> Score:
        said = np.flatnonzero(expected != self._meaning[self.phases[:-1]])
        happened = np.column_stack([self._starts, self._labels[self._starts]])
        pairs = matched(np.column_stack([said + 1, expected[said]]), happened, self._within)
        return replace(
            score,
            relative_error=float((~right).sum() / len(happened)),
            relative_error_range=_ratio_range(~right, self.changes),
            precision=pairs / len(said) if len(said) else None,
            precision_range=_share_range(pairs, len(said)) if len(said) else None,
            recall=pairs / len(happened),
            recall_range=_share_range(pairs, len(happened)),
        )

    def _with_waits(self, score: Score, method: Method) -> Score:
        """A predictor that states no wait has one of 1 when it expects another phase next."""
        true, stated, steps = self._waits, method.waits(), np.arange(len(self._waits))
        waits = np.ones(len(self.phases)) if stated is None else stated
        now, followers = self._meaning[self.phases], self._meaning[method.followers()]
        errors, coming = np.abs(waits[steps] - true), self._labels[steps + true]
        foreseen = (followers[steps] == coming) & (errors <= self._within)
        unforeseen = np.maximum.accumulate(np.where(foreseen, -1, steps))[self._starts - 1]
        leads = self._starts - np.maximum(unforeseen + 1, np.append(0, self._starts[:-1]))
        ahead = []
        for reach in STEPS_AHEAD:
            came = self._labels.copy()
            came[steps] = np.where(true <= reach, coming, came[steps])
            wrong = (np.where(waits <= reach, followers, now) != came)[: max(len(came) - reach, len(steps))]
            ahead.append(float(wrong.sum() / (true <= reach).sum()))
        score = replace(score, lead=float(leads.mean()), errors_ahead=tuple(ahead))
        if stated is not None:
            score = replace(score, wait_error=float(np.median(errors)), close_waits=_mean(errors <= true / 4))
        if method.forecasts is not None:
            low, high = method.forecasts.wait_range[steps].T
            score = replace(score, waits_in_range=_mean((low <= true) & (true <= high)))
        return score


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def _share_range(hits: int, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval."""
    from scipy.special import betaincinv

    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0
    return float(low), float(betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1)


def _ratio_range(wrong: np.ndarray, changes: np.ndarray) -> tuple[float, float]:
    """A 95% interval by the bootstrap. Errors come in bursts, so whole stretches of about equal changes are drawn."""
    starts = np.flatnonzero(changes)
    edges = np.append(0, starts[:: -(-len(starts) // _STRETCHES)][1:])
    sums = np.stack([np.add.reduceat(marks.astype(np.int64), edges) for marks in (wrong, changes)])
    drawn = sums[:, np.random.default_rng(0).integers(len(edges), size=(_RESAMPLES, len(edges)))].sum(axis=2)
    low, high = np.quantile(drawn[0] / drawn[1], [0.025, 0.975])
    return float(low), float(high)
