"""Mines a whole stream in one call."""

from dataclasses import fields
from typing import Any

from streamminer.errors import StreamMinerError
from streamminer.events import Stream
from streamminer.pipeline.miner import Miner
from streamminer.snapshots.run import Query, Snapshot


def mine(events: Any, **options: Any) -> Snapshot:
    """Mine a `Stream` or a data frame. `options` are the arguments of `Miner` and the fields of `Query`.

    A frame's columns can be picked with `time`, `type`, `pc` and `value`.
    """
    query = Query(**{field.name: options.pop(field.name) for field in fields(Query) if field.name in options})
    if isinstance(events, Stream):
        return mine_with(Miner(source=events.source, top=query.top, **options), events, query)
    columns = {role: options.pop(role) for role in ("time", "type", "pc", "value") if role in options}
    miner = Miner(top=query.top, **options)
    miner.update(events, **columns)
    return mine_with(miner, Stream([]), query)


def mine_with(miner: Miner, stream: Stream, query: Query) -> Snapshot:
    for batch in stream:
        miner.update(batch)
    miner.finish()
    for mistake in miner.mistakes(query):
        raise StreamMinerError(mistake)
    stream.status.state = "finished"
    return miner.freeze(query, stream.status)()
