"""The way back from the miner to the simulator.

Skipped instructions and questions travel as events, so that a recording holds all that the advice depends on.
"""

import struct
from typing import NamedTuple

ASK, SKIP = "streamminer.ask", "streamminer.skip"
"""An `ASK` ends an interval. A `SKIP` has a PC, and as its value how many instructions ran fast in the bytes there."""
SKIP_BYTES = 16
STEERED_VARIABLE = "STREAMMINER_STEERED"
LAYOUT = struct.Struct("<QQdii?3x")


class Advice(NamedTuple):
    """What the miner says of the next interval. Phases are numbered from 0, and -1 is unknown.

    Attributes:
        instructions: about how many to run before asking again.
        wait_instructions: until the phase is expected to change.
        probability: that the next interval is in `next_phase`.
        phase, next_phase: of the last interval, and of the next.
        detail: run it in detail and emit its events; otherwise run it fast, and `skip` its instructions.
    """

    instructions: int = 10_000
    wait_instructions: int = 0
    probability: float = 0.0
    phase: int = -1
    next_phase: int = -1
    detail: bool = True
