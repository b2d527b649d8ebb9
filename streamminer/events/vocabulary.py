"""The event types that adapters share, and the role of every type."""

from typing import Literal

Role = Literal[
    "commit", "access", "branch", "fetch miss", "data miss", "outer miss", "flush", "effect", "idle", "count", "own"
]

STANDARD_TYPES: dict[str, Role] = {
    "commit": "commit",
    "load": "access",
    "store": "access",
    "call": "branch",
    "return": "branch",
    "branch_forward": "branch",
    "branch_backward": "branch",
    "branch_not_taken": "branch",
    "mispredict": "flush",
    "squash": "effect",
    "load_misspeculation": "flush",
    "l1i_miss": "fetch miss",
    "l1d_miss": "data miss",
    "l2_miss": "outer miss",
    "stall": "effect",
}
"""A run may well have none of one. Readers number the types in this order."""

_OTHER_TYPES: dict[str, Role] = {
    "block": "count",
    "idle": "idle",
    "l3_miss": "outer miss",
    "atomic_miss": "data miss",
    # These say more of a miss that has an event of its own, or of the wait behind one.
    **dict.fromkeys(("coherence_miss", "upgrade_miss", "merged_miss", "dram_row_miss"), "effect"),
    **dict.fromkeys(("rob_full", "iq_full", "lq_full", "sq_full", "registers_full"), "effect"),
    **dict.fromkeys(("prefetch", "prefetch_hit", "warmup_end", "region_begin", "region_end"), "effect"),
}

PROGRAM_ROLES: tuple[Role, ...] = ("commit", "access", "branch", "count")
"""Events that the program makes on any machine."""
CAUSE_ROLES: tuple[Role, ...] = ("fetch miss", "data miss", "outer miss", "flush", "own")
"""Events that the machine adds, and that may cost cycles. A type of the user's own is one."""


def role(name: str) -> Role:
    """A type that was split by PC, such as `l1d_miss@0x1040c`, has the role of the whole."""
    name = name.partition("@")[0]
    return STANDARD_TYPES.get(name) or _OTHER_TYPES.get(name, "own")


def types_with(*roles: Role) -> tuple[str, ...]:
    """The standard types that have one of these roles, in order."""
    return tuple(name for name, own in STANDARD_TYPES.items() if own in roles)


def is_cause(name: str) -> bool:
    return role(name) in CAUSE_ROLES


def is_program(name: str) -> bool:
    return role(name) in PROGRAM_ROLES


STALL_CYCLES = 8
"""This many cycles without a commit are a `stall`."""
ASLEEP_CYCLES = 10_000
"""No core waits this long without a reason. If none was given, the core slept or was not traced."""
