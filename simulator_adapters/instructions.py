"""What kind of instruction a line of a log describes, and the events of retiring it."""

import re
from typing import Any

import numpy as np

from simulator_adapters.io.event_buffer import INSTRUCTION_TYPES, EventBuffer

LOAD, STORE, CALL, RETURN, JUMP, CONDITIONAL, SYSTEM_CALL, COMPRESSED, X86, SKIPS_FOUR, GUESSED, MAY_FAULT = (
    1 << bit for bit in range(12)
)
CONTROL = CALL | RETURN | JUMP | CONDITIONAL
ENCODING = COMPRESSED | X86 | SKIPS_FOUR
"""The traits that tell how long a conditional branch is, and so whether it fell through."""

HORIZON_CYCLES = 50_000
"""The longest that a reader waits for something that explains an earlier cycle."""

RETIRED = np.dtype(
    [
        ("tick", "i8"),
        ("stamp", "i8"),
        ("pc", "u8"),
        ("micro", "i8"),
        ("traits", "i8"),
        ("address", "u8"),
        ("sequence", "i8"),
    ]
)
"""A retired instruction or micro-op. `stamp` is the earliest tick known of it; `micro` counts within an instruction.
`sequence` is the number that its cause events have, or 0."""

_CONDITIONS = "eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_LINK_REGISTER = r"(ra|x1|t0|x5)\b"
# RISC-V, Arm, MIPS and gem5's x86 micro-ops. The first pattern that matches decides.
_BY_DISASSEMBLY = [
    (SYSTEM_CALL, r"(ecall|svc|swi|syscall)\b"),
    (CALL, rf"(jal|jalr) +{_LINK_REGISTER}|c[_.]jalr?\b|jalr? +[^,]*$|(bl|blx|blr|call)\b|CALL_"),
    (RETURN, rf"(c[_.])?jr +(ft0, *)?{_LINK_REGISTER}|jalr +(zero|x0), *(0(x0)?\()?{_LINK_REGISTER}|ret\b|bx +lr|RET_"),
    (JUMP, r"(c[_.])?(j|jr|jal|jalr)\b|(b|br|bx)( |$)|JMP_"),
    (CONDITIONAL, rf"(c[_.])?b\.?({_CONDITIONS})[uz]?\b|[ct]bn?z\b|J[A-Z]+_|LOOP[A-Z]*_"),
]
_BY_ACCESS = [
    (LOAD, r"MemRead|^(c[_.])?f?l[bhwdq](u|sp)?\b|^(lr[_.]|amo|ld[a-z0-9]*\b)|_\w+ : ld"),
    (STORE, r"MemWrite|^(c[_.])?f?s[bhwdq](sp)?\b|^(sc[_.]|st[a-z0-9]*\b)|_\w+ : st"),
]
_CONTROL_PATTERNS = [(trait, re.compile(pattern)) for trait, pattern in _BY_DISASSEMBLY]
_ACCESS_PATTERNS = [(trait, re.compile(pattern)) for trait, pattern in _BY_ACCESS]


def traits_of_disassembly(text: str) -> int:
    """The traits of an instruction's text, which may end in gem5's op class."""
    text = text.strip()
    traits = next((trait for trait, pattern in _CONTROL_PATTERNS if pattern.match(text)), 0)
    accesses = [trait for trait, pattern in _ACCESS_PATTERNS if pattern.search(text)]
    traits |= STORE if "MemWrite" in text else accesses[0] if accesses else 0
    if traits & CONDITIONAL:
        traits |= X86 if text[0].isupper() else COMPRESSED if text[:2] in ("c_", "c.") else 0
        traits |= SKIPS_FOUR if re.search(r"limm +\w+, 0x4\b", text) else 0
    return traits | GUESSED


class Retirement:
    """Turns one thread's retired micro-ops, in program order, into events.

    The newest is held back, since only its successor shows whether it ends an instruction and where it went.
    """

    def __init__(self, buffer: EventBuffer, core: int = 0) -> None:
        self._buffer, self._core = buffer, core
        self._held = np.empty(0, RETIRED)

    @property
    def settled_tick(self) -> int | None:
        """No later event of this thread will precede this tick; None before the first instruction."""
        return int(self._held["tick"][0]) if len(self._held) else None

    def update(self, retired: np.ndarray, final: bool = False) -> None:
        rows = np.concatenate([self._held, retired, np.zeros(int(final), RETIRED)])
        rows["traits"][1:] |= rows["traits"][:-1] & SKIPS_FOUR * (rows["micro"][1:] > 0)
        if (may_fault := rows["traits"][:-1] & MAY_FAULT != 0).any():  # after a page fault it is logged again
            is_retried = may_fault & (rows["pc"][:-1] == rows["pc"][1:]) & (np.diff(rows["micro"]) == 0)
            rows = rows.compress(~np.append(is_retried, False))
        self._held = rows[len(rows) - (not final) :].copy()
        rows, following = rows[:-1], rows[1:]
        if not len(rows):
            return
        traits, pcs, targets = rows["traits"], rows["pc"], following["pc"]
        is_last = (following["micro"] == 0) | (targets != pcs)
        kinds = np.full((len(rows), 3), -1, np.int8)
        kinds[is_last, 0] = INSTRUCTION_TYPES.index("commit")
        kinds[traits & STORE != 0, 1] = INSTRUCTION_TYPES.index("store")
        kinds[traits & LOAD != 0, 1] = INSTRUCTION_TYPES.index("load")
        control = np.flatnonzero(is_last & (traits & CONTROL != 0))
        kinds[control, 2] = _control_kinds(traits[control], pcs[control], targets[control])
        values = np.zeros(kinds.shape, np.uint64)
        values[:, 1] = rows["address"]
        values[control, 2] = targets[control] * (kinds[control, 2] != INSTRUCTION_TYPES.index("branch_not_taken"))
        slots = np.flatnonzero(kinds.ravel() >= 0)
        owners, kinds = slots // 3, kinds.ravel()[slots]
        columns: dict[str, Any] = {"pcs": pcs[owners], "values": values.ravel()[slots], "cores": self._core}
        if rows["sequence"].any():
            columns["sequence_numbers"] = rows["sequence"][owners] * (kinds == INSTRUCTION_TYPES.index("commit"))
        self._buffer.add(kinds, rows["tick"][owners], **columns)
        guessed = np.flatnonzero(np.bincount(kinds[traits[owners] & GUESSED != 0]))
        self._buffer.mark_inferred(*(INSTRUCTION_TYPES[kind] for kind in guessed if kind))


def _control_kinds(traits: np.ndarray, pcs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Indexes into `INSTRUCTION_TYPES`; -1 for a branch whose outcome the log does not show."""
    steps = (targets - pcs).view(np.int64)
    fell_through = (
        (steps == 2)
        | ((steps == 4) & (traits & (COMPRESSED | X86) == 0))
        | ((steps == 6) & (traits & (X86 | SKIPS_FOUR) == X86))
    )
    cases = {
        "branch_not_taken": (traits & CONDITIONAL != 0) & fell_through,
        "call": traits & CALL != 0,
        "return": traits & RETURN != 0,
        "branch_forward": (targets != 0) & (pcs != 0) & (steps > 0),
        "branch_backward": (targets != 0) & (pcs != 0),
    }
    return np.select(list(cases.values()), [INSTRUCTION_TYPES.index(name) for name in cases], -1)
