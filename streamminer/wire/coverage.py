"""Which part of a run has arrived. Events are numbered from 0, so every gap has an exact size."""

from streamminer.events import Status


class Coverage:
    """Keeps `status` true to the gaps between the batches it is told of.

    Attributes:
        position: the number of the next event expected.
    """

    def __init__(self, status: Status) -> None:
        self.position = 0
        self.last_cycle = -(1 << 63)
        self._status = status
        self._started = False
        self._gaps = self._gap_events = 0
        self._first_gap = self._note = ""

    def advance(self, position: int, events: int, first_cycle: int, last_cycle: int) -> None:
        """Account for a batch whose first event has number `position`."""
        if position > self.position and self._started:
            self._gap(position, f"between cycles {self.last_cycle:,} and {first_cycle:,}")
        elif position > self.position:
            self._lose(position)
            self._status.notes.append(
                f"covers the run from cycle {first_cycle:,} on: its first {position:,} events are missing"
            )
        self._started = True
        self.position, self.last_cycle = position + events, last_cycle

    def end(self, position: int) -> None:
        """Account for the end of a run that had `position` events."""
        if position > self.position:
            self._gap(position, f"after cycle {self.last_cycle:,}" if self._started else "at the start")

    def _lose(self, position: int) -> None:
        self._status.lost_events += position - self.position
        self._status.complete = False
        self.position = position

    def _gap(self, position: int, place: str) -> None:
        self._gaps += 1
        self._gap_events += position - self.position
        self._first_gap = self._first_gap or place
        self._lose(position)
        where = self._first_gap if self._gaps == 1 else f"in {self._gaps:,} gaps, the first {self._first_gap}"
        earlier, self._note = self._note, f"{self._gap_events:,} events are missing {where}"
        self._status.notes[:] = [*(note for note in self._status.notes if note != earlier), self._note]
