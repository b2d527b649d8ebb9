"""Mines a whole stream in one call."""

from dataclasses import fields
from typing import Any

from streamminer.errors import StreamMinerError
from streamminer.events import Stream
from streamminer.pipeline.miner import Miner
from streamminer.snapshots.run import Query, Snapshot


def mine(events: Any, **options: Any) -> Snapshot:
    """Mine a `Stream` or a data frame. `options` are the arguments of `Miner` and the fields of `Query`."""
    query = Query(**{field.name: options.pop(field.name) for field in fields(Query) if field.name in options})
    stream = events if isinstance(events, Stream) else Stream([events])
    return mine_with(Miner(source=stream.source, top=query.top, **options), stream, query)


def mine_with(miner: Miner, stream: Stream, query: Query) -> Snapshot:
    for batch in stream:
        miner.update(batch)
    miner.finish()
    for mistake in miner.mistakes(query):
        raise StreamMinerError(mistake)
    stream.status.state = "finished"
    return miner.freeze(query, stream.status)()
