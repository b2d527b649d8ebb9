"""An open trace, as an adapter sees it: blocks of bytes, lines or records, and a way to tell the user."""

import codecs
import re
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from simulator_adapters.adapter import ReadOptions
from simulator_adapters.io.chunks import InputFile
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Source, Status, reuse_large_blocks
from streamminer.tables.text import UTF16_MARKS

HEAD_BYTES = 1 << 16
MAX_LINE_BYTES = 1 << 24
_NEWLINE = ord("\n")


@dataclass(frozen=True, slots=True)
class Lines:
    """Whole lines of text, each ending in a newline, perhaps after a carriage return.

    Attributes:
        first_line: the number of the first, from 1.
        unfinished: this is the trace's last line, and its newline was missing.
    """

    data: bytes
    first_line: int
    unfinished: bool = False

    def line_at(self, offset: int) -> int:
        """The number of the line that holds this byte."""
        return self.first_line + self.data.count(b"\n", 0, offset)

    def from_line(self, number: int) -> "Lines":
        """The lines from the one with this number on."""
        if number <= self.first_line:
            return self
        *skipped, rest = self.data.split(b"\n", number - self.first_line)
        return Lines(rest, self.first_line + len(skipped), self.unfinished)


class Trace:
    """A trace, to be read once through `blocks`, `lines`, `records` or `as_file`.

    While a live trace is idle, the first three give an empty block a few times a second.

    Attributes:
        name: the trace, for messages.
        folder: where the files that belong with it lie.
        head: its first bytes, decompressed: `HEAD_BYTES`, or what a short or slow trace has.
        source, status: those of the stream, for the adapter to add to.
    """

    def __init__(self, path: str | Path, options: ReadOptions, finished: Callable[[], bool] | None = None) -> None:
        """With `finished`, the trace ends only once that returns true."""
        reuse_large_blocks()
        self.path = str(path)
        self.name = "standard input" if self.path == "-" else self.path
        self.folder = Path(path).parent
        self.options = options
        self.head = b""
        self._input = InputFile(self.path, finished or ((lambda: False) if options.follow else None))
        self.is_live = self._input.is_live
        self.source = Source(name=self.name if self.path == "-" else Path(path).name)
        self.status = Status(state="waiting" if self.is_live else "running")
        self._chunks = _as_bytes_of_text(self._input.chunks(self.status))
        self._ahead: list[bytes] = []
        self._failure: StreamMinerError | None = None

    def error(self, cause: str, line: int | None = None) -> StreamMinerError:
        """The error to raise for bad input. `cause` should end with what to do."""
        return StreamMinerError(f"{self.name}: {cause}" if line is None else f"{self.name}:{line}: {cause}")

    @contextmanager
    def naming_errors(self, line: int | None = None) -> Iterator[None]:
        """Put the trace's name before the errors of code that does not know it."""
        try:
            yield
        except UsageError:
            raise
        except StreamMinerError as error:
            raise self.error(str(error), line) from None

    def note(self, text: str) -> None:
        """Show `text` with the results, once."""
        if (line := f"{self.name}: {text}") not in self.status.notes:
            self.status.notes.append(line)

    def note_cut(self, where: str) -> None:
        """Say that the trace stops in the middle of something, such as "line 7"."""
        if self.status.complete:
            self.note(f"cut off in {where}; everything before the cut was read")
        self.status.complete = False

    def extend_head(self) -> bool:
        """Read ahead a little; false once `head` is as long as it will get."""
        chunk = self._next_chunk()
        if chunk:
            self._ahead.append(chunk)
            self.head = (self.head + chunk[: HEAD_BYTES + 3]).removeprefix(codecs.BOM_UTF8)[:HEAD_BYTES]
        return chunk is not None and len(self.head) < HEAD_BYTES

    def with_head(self) -> Self:
        """The trace, once its whole `head` has arrived."""
        while self.extend_head():
            pass
        return self

    def become(self, chunks: Generator[bytes, None, None]) -> None:
        """Go on as if the trace had held these bytes, such as the text of a workbook's sheet."""
        self._chunks.close()
        self._chunks, self._ahead, self.head = chunks, [], b""
        self.with_head()

    def double_blocks(self) -> None:
        """For a reader that pays much for each block, whatever its size."""
        self._input.chunk_bytes *= 2

    def finish_empty(self) -> None:
        """End a trace that gave no bytes, raising the reason if it was not simply empty."""
        if self._failure:
            raise self._failure

    def blocks(self) -> Iterator[bytes]:
        """All the bytes, from the start, about a megabyte at a time."""
        ahead, self._ahead = b"".join(self._ahead), []
        yield ahead
        del ahead
        yield from iter(self._next_chunk, None)
        self.finish_empty()

    def lines(self, complete: bytes | None = None) -> Iterator[Lines]:
        """Blocks of whole lines.

        A last line without a newline is taken as cut off, unless it matches the regular expression `complete`.
        """
        rest, number = b"", 1
        ends_in_return = b"\n" not in self.head and b"\r" in self.head[:-1]
        for block in self.blocks():
            if number == 1 and not rest:
                block = block.removeprefix(codecs.BOM_UTF8)
            if ends_in_return:
                block = block.replace(b"\r", b"\n")
            end = block.rfind(b"\n") + 1
            if len(rest) + (block.find(b"\n") if end else len(block)) > MAX_LINE_BYTES:
                raise self.error(f"a line longer than {MAX_LINE_BYTES >> 20} MB: check the format", number)
            data, rest = (rest + memoryview(block)[:end], block[end:]) if end else (b"", rest + block)
            yield Lines(data, number)
            number += int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE))
        if not rest.strip():
            return
        if complete is not None and self.status.complete and re.fullmatch(complete, rest.strip(), re.DOTALL):
            yield Lines(rest + b"\n", number, unfinished=True)
        else:
            self.note_cut(f"line {number}")

    def records(self, layout: np.dtype) -> Iterator[np.ndarray]:
        """Read-only arrays of whole binary records."""
        rest, count = b"", 0
        for block in self.blocks():
            data = rest + block
            in_block = len(data) // layout.itemsize
            rest = data[in_block * layout.itemsize :]
            count += in_block
            yield np.frombuffer(data, layout, in_block)
        if rest:
            self.note_cut(f"record {count + 1}")

    def is_plain_file(self) -> bool:
        """Whether `path` can be opened again and holds `head` as it is."""
        if self.path == "-" or self.is_live:
            return False
        with Path(self.path).open("rb") as file:
            return file.read(len(self.head)) == self.head

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """The trace as a plain file, for formats that need to seek. Pipes and compressed files are copied."""
        if self.is_plain_file():
            yield Path(self.path)
            return
        with tempfile.NamedTemporaryFile(prefix="streamminer-") as copy:
            copy.writelines(self.blocks())
            copy.flush()
            yield Path(copy.name)

    def close(self) -> None:
        self._chunks.close()
        self._input.close()

    def _next_chunk(self) -> bytes | None:
        try:
            return next(self._chunks, None)
        except EOFError:
            self.note_cut("its compressed data")
        except StreamMinerError as error:
            self._failure = self.error(str(error))
        except Exception as error:  # each decompressor has error classes of its own
            self._failure = self.error(f"damaged or unreadable ({error}): copy or compress it again")
        return None


def _as_bytes_of_text(chunks: Iterator[bytes]) -> Generator[bytes, None, None]:
    """UTF-16, which PowerShell and Excel write, as UTF-8; anything else as it is."""
    for first in chunks:
        if first.startswith(UTF16_MARKS) and "\0" not in first[:64].decode("utf-16", "ignore"):
            decoder = codecs.getincrementaldecoder("utf-16")("replace")
            yield from (decoder.decode(chunk).encode() for chunk in chain([first], chunks))
        else:
            yield first
            yield from chunks if first else ()


def open_file(path: str | Path) -> AbstractContextManager[Trace]:
    """A file that belongs with a trace, or is read whole, for a `with` block."""
    return closing(Trace(path, ReadOptions()).with_head())
