import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Status, Stream
from streamminer.wire.publisher import Publisher, publish
from streamminer.wire.subscriber import Subscriber
from tests.wire.runs import assert_same, looping_run


def received(endpoint, send):
    with ThreadPoolExecutor(1) as pool, Subscriber(endpoint) as miner:
        sending = pool.submit(send)
        batches = list(miner.stream)
        sending.result()
    return batches, miner.stream


@pytest.mark.parametrize("seed", range(3))
def test_batch_boundaries_and_mixing_with_emit_change_nothing(endpoint, seed):
    rng, run = np.random.default_rng(seed), looping_run(300_000, seed)
    edges = np.cumsum(rng.choice([0, 1, 2, 50, 65536, 140_000], 60, p=[0.1, 0.3, 0.2, 0.3, 0.05, 0.05]))

    def send():
        with Publisher(endpoint, types=["type 3"], latency_seconds=0.001) as publisher:
            for start, end in zip([0, *edges], [*edges, len(run)], strict=True):
                part = run[start:end]
                if len(part) < 100 and rng.random() < 0.5:
                    for cycle, kind, pc, value in zip(*part.columns().values(), strict=True):
                        publisher.emit(cycle, run.names[kind], pc, value)
                else:
                    columns = {name: column.copy() for name, column in part.columns().items()}
                    publisher.publish(Batch(names=run.names, **columns))
                    for column in columns.values():
                        column[:] = 0

    assert_same(received(endpoint, send)[0], run)


def test_source_status_and_extreme_values_travel(endpoint):
    run = Batch([-(1 << 63), (1 << 63) - 1], [0, 1], ("é", ""), values=[0, (1 << 64) - 1], instructions=[0.5, 1e12])
    source = Source("n", "", "m", {"é": "modelled"}, True, True, [(1, 2, "f")], [("p", 3)], True, True, {"a.b": 1})
    source.time_unit, source.sequence_column = 1e-3, "case"
    assert [name for name, value in vars(source).items() if not value] == ["run_id"]
    status = Status(lost_events=3, complete=False, notes=["cut off"])
    batches, stream = received(endpoint, lambda: publish(Stream([run], source, status), endpoint))
    assert_same(batches, run)
    assert vars(stream.source) | {"run_id": ""} == vars(source)
    assert stream.status == Status("finished", None, 0, 3, False, ["cut off"])


def test_empty_run(endpoint):
    batches, stream = received(endpoint, lambda: Publisher(endpoint).close())
    assert not any(batches)
    assert stream.status == Status("finished")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda publisher: publisher.emit(1.5, "a"), "must be integers"),
        (lambda publisher: publisher.emit(1, "a", pc=-1), "must be integers"),
        (lambda publisher: publisher.emit(1, 7), "no event type has number 7"),
        (lambda publisher: publisher.emit(1, "a" * 4097), "longer than 4,096 bytes"),
        (lambda publisher: [publisher.emit(1, str(number)) for number in range(65_536)], "more than 65,535 types"),
        (lambda publisher: publisher.publish(Batch([2, 1], [0, 0], ("a",))), "time goes backwards"),
        (lambda publisher: publisher.publish(Batch([1], [1], ("a",))), "without a name"),
        (lambda publisher: publisher.publish(Batch([1], [0], ("a",), pcs=[1, 2])), "differ in length"),
        (lambda publisher: (publisher.close(), publisher.emit(1, "a")), "closed"),
    ],
)
def test_mistakes_are_raised_at_the_call(endpoint, mistake, cause):
    with pytest.raises(StreamMinerError, match=cause), Publisher(endpoint) as publisher:
        if cause == "closed":
            publisher.close(failure="so that no miner is needed")
        mistake(publisher)


def test_a_miner_that_was_long_unread_without_a_publisher_still_closes(endpoint, monkeypatch):
    monkeypatch.setattr("streamminer.wire.sockets._RECONNECT_MILLISECONDS", 1)
    miner = Subscriber(endpoint)
    time.sleep(3)  # thousands of attempts to connect, each reported to the socket's monitor
    (closing := threading.Thread(target=miner.close, daemon=True)).start()
    closing.join(20)
    assert not closing.is_alive()
