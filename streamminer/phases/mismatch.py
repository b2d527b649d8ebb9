"""Tells when an interval is unlike anything in training, and when a model was made for another program."""

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Source
from streamminer.phases.clustering import products
from streamminer.phases.model import PhaseModel
from streamminer.phases.options import MIN_INTERVALS
from streamminer.results.phases import Phases

_EXTRA_EXEMPLARS = 64
_FAINTEST_SIGNATURE = 0.1
_FEWEST_HASHED_COLUMNS = 32


class Repertoire:
    """Tells how far an interval is from everything seen in training, which a few `exemplars` stand for.

    No interval's result depends on the others that are given with it.
    """

    def __init__(self, exemplars: np.ndarray) -> None:
        signatures = _signatures(exemplars)
        self._directions = signatures / np.maximum(np.linalg.norm(signatures, axis=1, keepdims=True), 1e-12)
        self._overlaps = products(self._directions, self._directions)

    def strangeness(self, roots: np.ndarray) -> np.ndarray:
        """The share of each interval, from 0 to 1, that no exemplar explains.

        An interval on the edge between two phases is a blend of both, so two exemplars may share the work.
        """
        signatures = _signatures(roots)
        lengths, along = (signatures**2).sum(axis=1), products(signatures, self._directions)
        best = along.argmax(axis=1)
        first, overlaps = np.maximum(along[np.arange(len(roots)), best], 0), self._overlaps[best]
        second = np.maximum(along - first[:, None] * overlaps, 0) ** 2 / np.maximum(1 - overlaps**2, 0.05)
        return np.maximum(lengths - first**2 - second.max(axis=1), 0) / np.maximum(lengths, _FAINTEST_SIGNATURE)


def choose_exemplars(roots: np.ndarray, centres: np.ndarray, least_limit: float) -> tuple[np.ndarray, float]:
    """The states' `centres` and the training intervals that those explain worst; and the strangeness to tolerate."""
    exemplars, strangeness = centres, Repertoire(centres).strangeness(roots)
    for _ in range(_EXTRA_EXEMPLARS):
        worst = np.flatnonzero(strangeness > least_limit / 2)
        if not len(worst):
            break
        exemplars = np.vstack([exemplars, roots[strangeness.argmax()]])
        strangeness[worst] = np.minimum(strangeness[worst], Repertoire(exemplars[-1:]).strangeness(roots[worst]))
    return exemplars, float(np.clip(1.5 * np.quantile(strangeness, 0.99), least_limit, 0.8))


def _signatures(roots: np.ndarray) -> np.ndarray:
    """Any large program spreads almost evenly over the columns; what tells it apart is how it differs from that."""
    return roots - roots.mean(axis=1, keepdims=True) * (roots.shape[1] >= _FEWEST_HASHED_COLUMNS)


def check_program(model: PhaseModel, source: Source) -> None:
    """Refuse a run whose symbols show that the code behind the model's vectors is not there."""
    # A series names only the functions that ran, so what it lacks proves nothing.
    if not (source.functions and model.features.by_address) or source.series:
        return
    present = {(start, name) for start, _, name in source.functions}
    missing = [landmark for landmark in model.landmarks if landmark not in present]
    if 2 * len(missing) > len(model.landmarks):
        raise StreamMinerError(
            f"{source.name or 'the run'}: has no function {missing[0][1]} at {missing[0][0]:#x}, so the model was made "
            f"for another program or another build ({model.trained_on}): train on a run of this one"
        )


def strange_run_notes(model: PhaseModel, phases: Phases) -> tuple[str, ...]:
    if phases.intervals < MIN_INTERVALS or phases.unknown_share <= 0.5:
        return ()
    return (
        f"{phases.unknown_share:.0%} of this run is unlike anything in training, so the model was probably made for "
        f"another program ({model.trained_on}): train on a run like this one",
    )
