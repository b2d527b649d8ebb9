"""Appends a run to a recording."""

from collections.abc import Callable
from typing import Any

from replay_tools.codec import Encoder
from replay_tools.frames import Kind
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Status
from streamminer.wire.fields import source_fields, status_fields

FRAME_EVENTS = 1 << 17


class Writer:
    """Gathers batches into large frames, and hands each frame whole to `append`.

    Attributes:
        position: how many of the run's events, lost ones included, come before the next frame.
    """

    def __init__(self, append: Callable[[bytes], object], source: Source, position: int = 0) -> None:
        self.position = position
        self._append = append
        self._source = source
        self._described: dict[str, Any] | None = None
        self._encoder = Encoder()
        self._held: list[Batch] = []
        self._held_events = 0
        self._last_cycle = -(1 << 63)

    def write(self, batch: Batch) -> None:
        if not len(batch):
            return
        if self._held and self._held[0].columns().keys() != batch.columns().keys():
            self.flush()
        while self._held_events + len(batch) >= FRAME_EVENTS:
            room = FRAME_EVENTS - self._held_events
            self._held.append(batch[:room])
            batch = batch[room:]
            self.flush()
        if len(batch):
            self._held.append(batch)
            self._held_events += len(batch)
        if len(self._held) > 1024:  # tiny batches cost more to hold than their events do
            self._held = [Batch.join(self._held)]

    def skip_to(self, position: int) -> None:
        """Leave a gap for lost events, if the next event's number is past those written."""
        if position > self.position + self._held_events:
            self.flush()
            self.position = position

    def flush(self) -> None:
        """Append what is held, however little."""
        held, self._held, self._held_events = self._held, [], 0
        if (description := self._description()) != self._described:
            self._append(self._encoder.map_frame(Kind.SOURCE, self.position, description).to_bytes())
            self._described = description
        if held:
            batch = Batch.join(held)
            if batch.times[0] < self._last_cycle or (batch.times[1:] < batch.times[:-1]).any():
                raise StreamMinerError(f"{self._source.name or 'events'}: time goes backwards: sort the events by time")
            self._append(self._encoder.events_frame(batch, self.position).to_bytes())
            self.position += len(batch)
            self._last_cycle = batch.times[-1]

    def end(self, status: Status, stopped: bool = False) -> None:
        """Append the end mark. `stopped` says that the run went on, so the recording may be resumed."""
        self.flush()
        fields = self._description() | status_fields(status) | ({"stopped": True} if stopped else {})
        self._append(self._encoder.map_frame(Kind.END, self.position, fields).to_bytes())

    def _description(self) -> dict[str, Any]:
        return {"run": self._source.run_id, "source": source_fields(self._source)}
