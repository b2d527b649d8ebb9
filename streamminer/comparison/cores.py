"""Picks the one core whose instructions are followed."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch


def one_core(batches: Iterable[Batch], name: str, core: int | None) -> Iterator[Batch]:
    """The events of `core`; without one, all the events of a run in which a single core retires instructions."""
    seen = set[int]()
    for batch in batches:
        if core is not None:
            batch = batch[: len(batch) * (core == 0)] if batch.cores is None else batch[batch.cores == core]
        elif batch.cores is not None:
            seen.update(np.flatnonzero(np.bincount(batch.cores, batch.retired())).tolist())
            if len(seen) > 1:
                cores = ", ".join(map(str, sorted(seen)))
                raise StreamMinerError(f"{name}: cores {cores} retire instructions: pick one with --core")
        yield batch
