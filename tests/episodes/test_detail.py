import numpy as np
import pytest

from streamminer import Batch, Miner
from streamminer.events import Source
from streamminer.events.sampling import Sample
from tests.streams import as_batch, zipf_noise


def test_a_stall_longer_than_the_window_is_charged_to_the_miss_that_began_it():
    events = []
    for start in range(0, 10_000, 500):
        events += [(start + cycle, "commit") for cycle in range(300)] + [(start + 299, "miss")]
    miner = Miner(window=16, max_length=1)
    miner.update(as_batch(events))
    leader = miner.snapshot(sort="cost", top=1).episodes[0]
    assert leader.episode == ("miss",)
    assert leader.detail.cost.cycles_at_stake == 19 * 200


def test_places_are_where_occurrences_end():
    miner = Miner(window=4, source=Source(functions=[(0x100, 0x10, "walk"), (0x200, 8, "sort")]))
    miner.update([0, 1, 10, 11, 20, 21, 30, 31], ["a", "b"] * 4, pc=[1, 0x104, 1, 0x104, 1, 0x108, 1, 0x208])
    detail = miner.snapshot(opened=("a", "b")).episodes[0].detail
    assert [(place.pc, place.function, place.share) for place in detail.pcs] == [
        (0x104, "walk", 0.5),
        (0x108, "walk", 0.25),
        (0x208, None, 0.25),
    ]
    assert [(place.function, place.share) for place in detail.functions] == [("walk", 0.75)]


@pytest.mark.parametrize("mean_gap", [1, 300])
def test_the_sample_is_bounded_and_ignores_batches_and_shards(mean_gap):
    whole = Batch(*zipf_noise(1, 40_000, 3, mean_gap), ("a", "b", "c"))

    def sampled(batch, size):
        sample = Sample(shift=5, limit=3_000)
        for start in range(0, len(batch), size):
            piece = batch[start : start + size]
            sample.update(piece, piece)
        return sample

    joined = sampled(whole[:5_000], 999)
    joined.extend(sampled(whole[5_000:], 999))
    one, many, shards = (
        sample.frozen().events.times for sample in (sampled(whole, 40_000), sampled(whole, 77), joined)
    )
    assert 1_400 < len(one) <= 3_000
    assert one.tolist() == many.tolist() == shards.tolist()
    assert np.histogram(one, 10)[0].min() > len(one) / 15
