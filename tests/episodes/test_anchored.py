import numpy as np
import pytest

from streamminer import Miner
from tests import naive
from tests.streams import as_batch, zipf_noise


@pytest.mark.parametrize(
    ("count", "kind", "end"),
    [("winepi", "serial", "last"), ("minepi", "serial", "first"), ("nonoverlap", "parallel", "last")],
)
def test_a_rare_type_gets_its_episodes_among_many_frequent_ones(count, kind, end):
    times, types = zipf_noise(1, 60_000, 150, 1)
    events = [(time, f"t{number}") for time, number in zip(times.tolist(), types.tolist(), strict=True)]
    alarms = [int(times[-1]) + 100 * index for index in range(1, 3)]
    nearby = [(time + step, name) for time in alarms for step, name in enumerate(["t140", "t3", "alarm", "t141", "t3"])]
    miner = Miner(count=count, kind=kind, window=12)
    miner.update(as_batch(events + nearby))
    miner.finish()
    [unfiltered] = miner.snapshot().results
    assert not unfiltered.exhaustive
    assert not any("alarm" in row.episode and len(row.episode) == 3 for row in unfiltered.episodes)

    result = miner.snapshot(**{end: "alarm"})
    position = {"first": slice(1), "last": slice(-1, None)}[end] if kind == "serial" else slice(None)
    every = naive.frequent(count, kind, nearby, 12, 3, 1)
    expected = {episode: number for episode, number in every.items() if "alarm" in episode[position]}
    assert {row.episode: row.count for row in result.episodes} == expected
    assert {rule.episode for rule in result.rules} == {episode for episode in expected if len(episode) > 1}
    assert np.isfinite([row.lift for row in result.episodes]).all()
