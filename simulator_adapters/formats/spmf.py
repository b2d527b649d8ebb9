"""The input files of SPMF: one sequence of `ITEM ...|TIME` lines, or a database with a sequence on each line."""

import re
from collections.abc import Iterator

import numpy as np

from simulator_adapters.io.trace import Lines, Trace
from simulator_adapters.scanning import Spans, Vocabulary, count_before
from streamminer.events import MAX_TYPES, Batch, TypeTable
from streamminer.events.ordering import sort_all
from streamminer.tables.text import decoded

_END_OF_ITEMSET, _END_OF_SEQUENCE = range(2)


def read(trace: Trace) -> Iterator[Batch]:
    if re.search(rb"-1\s+-2\s", trace.head + b"\n"):
        trace.source.sequence_column = "line"
        return sort_all(_Items(trace).sequences())
    return _Items(trace).episodes()


class _Items:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._words, self._types = trace, Vocabulary(), TypeTable()
        self._names: dict[str, str] = {}
        self._ids = np.empty(0, np.uint16)

    def episodes(self) -> Iterator[Batch]:
        """Without any time stamps, the time is the number of the line."""
        latest, is_stamped = 0, None
        for block in self._trace.lines(complete=rb"[^|]*(\|\s*\d+)?"):
            lines, numbers = self._content(block)
            is_stamped = bool(lines.contains(b"|")[0]) if is_stamped is None and len(lines) else is_stamped
            stamps = lines.after(b"|")
            times, rest = stamps.leading_number()
            is_bad = (rest.lengths > 0) | ((stamps.lengths > 0) != bool(is_stamped))
            times = times.view(np.int64) if is_stamped else latest + 1 + np.arange(len(lines))
            words, owners = lines.before(b"|").split()
            is_bad[owners[words.leading_number()[1].lengths > 0]] = True
            sound = count_before(is_bad | (np.diff(times, prepend=latest) < 0))
            count = np.searchsorted(owners, sound)
            yield Batch(times[owners[:count]], self._typed(words[:count]), self._types.names)
            if sound < len(lines):
                cause = "not `ITEM ITEM|TIME`, all whole numbers" if is_bad[sound] else "time goes back"
                raise self._trace.error(f"{cause}: mend or remove the line", int(numbers[sound]))
            latest = int(times.max(initial=latest))

    def sequences(self) -> Iterator[Batch]:
        """-1 ends an itemset and -2 a sequence. An itemset's time is its `<TIME>`, or else its place, from 0."""
        done = 0
        for block in self._trace.lines(complete=rb".*-2"):
            lines, numbers = self._content(block)
            words, owners = lines.split()
            marks, is_stamp = words.which(b"-1", b"-2"), words.letters() == ord("<")
            values, rest = words.skip(is_stamp + 2 * (marks >= 0)).leading_number()
            itemsets: np.ndarray = np.cumsum(marks >= 0) - (marks >= 0)
            times = np.arange(len(words) + 1)
            times[itemsets] -= itemsets[np.searchsorted(owners, owners)]
            times[itemsets[is_stamp]] = values[is_stamp]
            is_bad = (rest.lengths > is_stamp) | ((marks == _END_OF_SEQUENCE) != (np.diff(owners, append=-1) != 0))
            sound = int(owners[is_bad.argmax()]) if is_bad.any() else len(lines)
            rows = np.flatnonzero((marks < _END_OF_ITEMSET) & ~is_stamp & (owners < sound))
            yield Batch(
                times[itemsets[rows]], self._typed(words[rows]), self._types.names, sequences=done + owners[rows]
            )
            if sound < len(lines):
                raise self._trace.error("not `ITEM ITEM -1 ITEM -1 -2`: mend or remove the line", int(numbers[sound]))
            done += len(lines)

    def _content(self, block: Lines) -> tuple[Spans, np.ndarray]:
        """The lines that hold items, and their numbers. Those like `@ITEM=7=name` name an item."""
        if b"@" in block.data:
            self._names |= dict(re.findall(r"(?m)^@ITEM=(\d+)=(.*\S)", decoded(block.data)))
        lines, numbers = Spans.content(block)
        is_kept = lines.which(b"@", b"%") < 0
        return lines[is_kept], numbers[is_kept]

    def _typed(self, words: Spans) -> np.ndarray:
        ids = self._words.ids(words)
        if len(self._words.words) > MAX_TYPES:
            raise self._trace.error(f"over {MAX_TYPES:,} different items: join or drop the rare ones")
        new = self._types.ids(self._names.get(word, word) for word in self._words.words[len(self._ids) :])
        self._ids = np.append(self._ids, new)
        return self._ids[ids]
