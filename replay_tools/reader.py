"""Walks a recording from its start, keeping account of what is sound and what is missing."""

from collections.abc import Callable, Iterator
from typing import BinaryIO, TypeVar

from replay_tools.frames import ByteRange, Frame, FrameDecoder, FrameKind, scan
from streamminer.errors import StreamMinerError
from streamminer.events import Source, Status
from streamminer.wire.fields import Coverage, MalformedError, field, update_source, update_status

Decoded = TypeVar("Decoded")
_MOST_DAMAGE_NOTES = 5


class RecordingReader:
    """Fills `source` and `status` as it goes.

    Attributes:
        offset: where the frame in hand starts.
        resume_offset: where the last sound frame before the end mark ends.
        position: the number of the event that would come next there.
        damaged: some damage has sound frames after it, so it is no torn tail.
        ended: the end mark was read.
        stopped: the end mark says that the run went on.
    """

    def __init__(self, file: BinaryIO, name: str, size_bytes: int | None = None) -> None:
        self.source, self.status = Source(), Status()
        self.coverage = Coverage(self.status)
        self.offset = self.resume_offset = self.position = 0
        self.damaged = self.ended = self.stopped = False
        self._name, self._size_bytes = name, size_bytes
        self._ranges = scan(file, name)
        self._ahead = next(self._ranges, None)
        self._damage: list[tuple[int, int]] = []
        if self._ahead is not None and self._ahead.frame is None:
            self._add_damage(self._ahead)
            self._ahead = next(self._ranges, None)
        if self._ahead is None:
            raise StreamMinerError(f"{name}: not a recording, or one cut off before its first frame ends")
        if self._ahead.frame is not None and self._ahead.frame.kind == FrameKind.SOURCE:
            self._take(self._ahead, self._ahead.frame, lambda frame: None)
            self._ahead = None

    def events(self, decode: Callable[[Frame], Decoded], torn_tail_expected: bool = False) -> Iterator[Decoded]:
        """What `decode` makes of each sound events frame. Damage is skipped, and named in `status`."""
        try:
            while found := self._ahead or next(self._ranges, None):
                self._ahead = None
                if found.frame is None:
                    self._add_damage(found)
                elif (decoded := self._take(found, found.frame, decode)) is not None:
                    yield decoded
        finally:
            if self.damaged or not torn_tail_expected:
                self._name_damage()

    def name_ending(self) -> None:
        """Once all is read, note a recording that ends before its run did."""
        if self.stopped or not self.ended:
            cause = "was stopped before the run ended" if self.stopped else "is cut off: it has no end mark"
            self.status.complete = False
            self.status.notes.append(f"{self._name}: the recording {cause}")

    def _take(self, found: ByteRange, frame: Frame, decode: Callable[[Frame], Decoded]) -> Decoded | None:
        if self.ended:
            raise StreamMinerError(
                f"{self._name}: byte {found.start:,}: a second recording starts here: keep each run in its own file"
            )
        self.offset, decoded = found.start, None
        try:
            if frame.position < self.coverage.position:
                raise MalformedError("it repeats earlier events")
            if frame.kind == FrameKind.EVENTS:
                if not frame.events or not self.coverage.last_cycle <= frame.first_cycle <= frame.last_cycle:
                    raise MalformedError("its cycles are out of order")
                decoded = decode(frame)
                self.coverage.advance(frame.position, frame.events, frame.first_cycle, frame.last_cycle)
            elif frame.kind in (FrameKind.SOURCE, FrameKind.END):
                self._describe(frame)
        except MalformedError:
            self._add_damage(found)
            return None
        self.damaged = bool(self._damage)
        if not self.ended:
            self.resume_offset, self.position = found.end, self.coverage.position
        if self._size_bytes:
            self.status.progress = min(found.end / self._size_bytes, 1.0)
        return decoded

    def _describe(self, frame: Frame) -> None:
        fields = FrameDecoder().fields(frame)
        run_id = field(fields, "run", str)
        if self.source.run_id not in ("", run_id):
            raise StreamMinerError(
                f"{self._name}: byte {self.offset:,}: another run starts here: keep each run in its own file"
            )
        update_source(self.source, field(fields, "source", dict))
        self.source.run_id = run_id
        if frame.kind == FrameKind.END:
            self.stopped = field(fields, "stopped", bool, False)
            update_status(self.status, fields)
            self.coverage.end(frame.position)
            self.ended = True

    def _add_damage(self, found: ByteRange) -> None:
        start = self._damage.pop()[0] if self._damage and self._damage[-1][1] == found.start else found.start
        self._damage.append((start, found.end))

    def _name_damage(self) -> None:
        if self._damage:
            places = ", ".join(f"{start:,} to {end:,}" for start, end in self._damage[:_MOST_DAMAGE_NOTES])
            more = len(self._damage) - _MOST_DAMAGE_NOTES
            places += f" and in {more:,} more places" if more > 0 else ""
            self.status.notes.append(
                f"{self._name}: skipped {'damage' if self.damaged else 'a torn tail'} at bytes {places}"
            )
