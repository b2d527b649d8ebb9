"""Branch traces, a hexadecimal PC and an outcome on each line, timed by the built-in model."""

from collections.abc import Iterator

import numpy as np

from simulator_adapters.builtin.timing import model_for
from simulator_adapters.io.trace import Trace
from simulator_adapters.scanning import Spans, count_before
from streamminer.events import Batch, operands
from streamminer.events.operands import Executed

KINDS = np.zeros(256, np.uint8)
KINDS[list(b"1tT")], KINDS[list(b"0nN")] = operands.TAKEN, operands.NOT_TAKEN
IS_SEPARATOR = np.isin(np.arange(256), list(b" \t,;"))
COMPLETE_LINE = rb"#.*|\w+[ \t,;]+[01tTnN]"


def read(trace: Trace) -> Iterator[Batch]:
    """The trace has no targets, so a taken branch counts as backward when the next branch is not after it."""
    trace.note("holds only branches, so each counts as one instruction")
    return model_for(trace, inferred=("branch_forward", "branch_backward")).run(_instructions(trace))


def _instructions(trace: Trace) -> Iterator[Executed]:
    last = np.empty(0, operands.INSTRUCTION)
    for block in trace.lines(COMPLETE_LINE):
        lines = Spans.content(block)[0]
        if not len(last):
            lines = _without_headings(lines)
        pcs, kinds, sound = _parse(lines)
        piece = Executed.blank(len(last) + sound, 0)
        branches = piece.instructions
        branches[: len(last)] = last
        branches["pc"][len(last) :], branches["kind"][len(last) :] = pcs[:sound], kinds[:sound]
        branches["target"][:-1] = branches["pc"][1:]
        last = branches[-1:]
        yield piece._replace(instructions=branches[:-1])
        if sound < len(lines):
            yield piece._replace(instructions=last)
            cause = f"{lines.text(sound)[:60]!r} is not a branch: write a hexadecimal PC, then 0, 1, t or n"
            raise trace.error(cause, block.line_at(lines.starts[sound]))
    if not len(last) and trace.status.complete:
        raise trace.error("no branches: each line needs a hexadecimal PC, then 0, 1, t or n")
    yield Executed(last, np.empty(0, operands.ACCESS))


def _without_headings(lines: Spans) -> Spans:
    """From the first line that starts with a PC."""
    rest = lines.leading_number(16)[1]
    has_pc = (rest.starts > lines.starts) & IS_SEPARATOR[rest.letters()] | (lines.which(b"0x", b"0X") >= 0)
    return lines[np.logical_or.accumulate(has_pc)]


def _parse(lines: Spans) -> tuple[np.ndarray, np.ndarray, int]:
    """Each line's PC and kind, and how many lines from the first are sound."""
    pcs, rest = lines.leading_number(16)
    kinds = KINDS[lines.data[lines.ends - 1]]
    bad = (rest.starts == lines.starts) | (kinds == 0) | (rest.lengths < 2) | ~IS_SEPARATOR[rest.letters()]
    if (padded := rest.lengths > 2).any():
        others = np.cumsum(~IS_SEPARATOR[lines.data], dtype=np.int32)
        bad |= padded & (others[rest.ends - 2] != others[rest.starts])
    return pcs.view(np.int64), kinds, count_before(bad)
