"""The files that `mine` writes."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from streamminer.tables.writing import table_writer

if TYPE_CHECKING:
    from streamminer.episodes.occurrences import Occurrences
    from streamminer.events.spool import Spooled
    from streamminer.results.episodes import Mined
    from streamminer.results.run import Snapshot


class Output:
    """A run's results as JSON, or one `table` of them. Intervals come last, so they wait in a temporary file."""

    def __init__(self, table: str | None = None) -> None:
        from streamminer.events.spool import Spool

        self._table, self._spool, self._pages = table, Spool(), list["Spooled"]()

    def add(self, interval: Mined) -> None:
        import numpy as np

        from streamminer.results.result import encode

        if self._table:
            interval.frame(self._table).write_ipc(buffer := io.BytesIO())
        packed = buffer.getvalue() if self._table else encode(interval.json_fields()).encode()
        self._pages.append(self._spool.write({"bytes": np.frombuffer(packed, np.uint8)}))

    def write_json(self, snapshot: Snapshot, file: BinaryIO, **extra: str) -> None:
        file.write(snapshot.to_json(**extra).encode()[:-1])
        for number, packed in enumerate(self._intervals()):
            file.write((b"," if number else b',"intervals":[') + packed)
        file.write(b"]}\n" if self._pages else b"}\n")

    def save(self, snapshot: Snapshot, path: str | Path) -> None:
        from streamminer.files import atomic_output

        if not self._table:
            with atomic_output(path) as file:
                self.write_json(snapshot, file)
            return
        import polars

        with table_writer(path, rows := snapshot.frame(self._table)) as write:
            write(rows)
            for packed in self._intervals():
                write(polars.read_ipc(packed))

    def _intervals(self) -> Iterator[bytes]:
        return (self._spool.read(page)["bytes"].tobytes() for page in self._pages)


@contextmanager
def occurrence_writer(path: str | Path) -> Iterator[Callable[[str, Occurrences], object]]:
    import polars

    from streamminer.episodes.occurrences import NO_OCCURRENCES, merged

    def frame(name: str, found: Occurrences) -> polars.DataFrame:
        pcs = polars.Series([f"{pc:#x}" if pc else None for pc in found.pcs.tolist()], dtype=polars.String)
        columns = {"first_cycle": found.starts, "last_cycle": found.ends, "pc": pcs, "sequence": found.sequences}
        return polars.DataFrame({"pattern": polars.Series([name] * len(found), dtype=polars.String), **columns})

    with table_writer(path, frame("", merged({0: NO_OCCURRENCES}))) as write:
        yield lambda name, found: write(frame(name, found))
