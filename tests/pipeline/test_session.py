import queue
import time

from streamminer import Measure, Miner, Query, StreamMinerError
from streamminer.events import Batch, Stream
from streamminer.pipeline.session import Session
from tests.streams import MANNILA, as_batch

PARALLEL = Query(measure=Measure("minepi", "parallel"), sort="count")


def eventually(session, wanted):
    deadline = time.monotonic() + 120
    while not wanted(snapshot := session.latest()):
        assert time.monotonic() < deadline, snapshot
        time.sleep(0.01)
    return snapshot


def live(batches):
    while True:
        try:
            yield batches.get(timeout=0.02)
        except queue.Empty:
            yield Batch.empty()


def test_a_live_run_shows_one_event_and_starts_another_measure_when_asked():
    batches, whole = queue.Queue(), as_batch(MANNILA)
    with Session(Stream(live(batches)), Miner(), Query()) as session:
        batches.put(whole[:1])
        assert eventually(session, lambda snapshot: snapshot.events).totals == {"E": 1}
        session.ask(PARALLEL)
        eventually(session, lambda snapshot: snapshot.query == PARALLEL)
        batches.put(whole[1:])
        snapshot = eventually(session, lambda snapshot: snapshot.events == 25)
    assert (snapshot.results[0].measure, snapshot.results[0].first_cycle) == (PARALLEL.measure, 32)
    assert "started when it was chosen" in snapshot.notes[0]
    assert not session.result(Query()).complete


def test_a_file_is_read_again_for_another_measure():
    def reopen():
        return Stream([as_batch(MANNILA)])

    with Session(reopen(), Miner(), Query(), reopen) as session:
        eventually(session, lambda snapshot: snapshot.final)
        session.ask(PARALLEL)
        snapshot = eventually(session, lambda snapshot: snapshot.query == PARALLEL and not snapshot.notes)
    assert {row.episode: row.count for row in snapshot.episodes}["A", "B"] == 4


def test_a_failed_stream_keeps_what_came_before():
    def failing():
        yield as_batch(MANNILA)
        raise StreamMinerError("the simulator died")

    with Session(Stream(failing()), Miner(), Query()) as session:
        snapshot = eventually(session, lambda snapshot: snapshot.final)
    assert (snapshot.events, snapshot.state, snapshot.complete) == (25, "disconnected", False)
    assert snapshot.notes == ("the simulator died",)


def test_a_measure_that_fails_when_tried_leaves_the_run_going():
    def refuse(*_):
        raise StreamMinerError("too many episodes")

    batches = queue.Queue()
    with Session(Stream(live(batches)), Miner(), Query()) as session:
        session.ask(PARALLEL)
        eventually(session, lambda snapshot: snapshot.query == PARALLEL)
        session.worker.guest.sequence().update = refuse
        batches.put(as_batch([(cycle, "a") for cycle in range(10_000)]))
        eventually(session, lambda snapshot: snapshot.notes == ("too many episodes",))
        session.ask(Query())
        snapshot = eventually(session, lambda snapshot: snapshot.query == Query())
    assert (snapshot.events, snapshot.state, snapshot.notes) == (10_000, "running", ())
