"""What ELF files tell of an address: its function, source line, instruction or data symbol."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Functions, Source

_LONGEST_INSTRUCTION = 16
_RELATIVE_JUMP = re.compile(r"((?:c\.)?(?:b(?:eq|ne|lt|ge|gt|le)[uz]?|j|jal)(?: \w+,)*) (-?(?:0x[0-9a-f]+|\d+))")
"""Capstone gives the targets of these RISC-V instructions as distances."""
# For each of ELF's machines and word sizes, Capstone's architecture and modes.
_DISASSEMBLERS = {
    ("EM_RISCV", 32): ("RISCV", "RISCV32", "RISCVC"),
    ("EM_RISCV", 64): ("RISCV", "RISCV64", "RISCVC"),
    ("EM_X86_64", 64): ("X86", "64"),
    ("EM_386", 32): ("X86", "32"),
    ("EM_AARCH64", 64): ("ARM64",),
    ("EM_ARM", 32): ("ARM",),
}


class Names:
    """Finds the symbol that holds each address.

    Of several names for one thing it gives the shortest, unless `written_name` knows another that is as public:
    a compiler folds functions with equal code, and keeps the lines of one.
    """

    def __init__(self, symbols: Functions, written_name: Callable[[int], str | None] = lambda start: None) -> None:
        self.symbols = sorted(symbols, key=lambda own: (own[0], own[1], -len(own[2]), own[2]))
        self._written_name = written_name
        self.starts = np.array([start for start, _, _ in self.symbols], np.uint64)
        self._sizes = np.array([*(size for _, size, _ in self.symbols), 0], np.uint64)

    def slots(self, addresses: np.ndarray) -> np.ndarray:
        """Indexes into `symbols`, or -1."""
        addresses = np.asarray(addresses, np.uint64)
        slots = np.searchsorted(self.starts, addresses, side="right") - 1
        return np.where(addresses - np.append(self.starts, np.uint64(0))[slots] < self._sizes[slots], slots, -1)

    def name(self, slot: int) -> str | None:
        if slot < 0:
            return None
        start, _, name = self.symbols[slot]
        aliases = [own for first, _, own in self.symbols[max(slot - 8, 0) : slot] if first == start]
        aliases = [own for own in aliases if name not in own and not demangled(own).startswith("_")]
        return demangled(written if aliases and (written := self._written_name(start)) in aliases else name)

    def of(self, addresses: np.ndarray) -> list[str | None]:
        return list(map(self.name, self.slots(addresses).tolist()))


@lru_cache(4096)
def demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    import cxxfilt

    try:
        return cxxfilt.demangle(name)
    except cxxfilt.InvalidName:
        return name


@dataclass(frozen=True)
class Location:
    """`line` is the innermost, as "file.c:12". `inlined` names the calls that led there, innermost first."""

    line: str | None = None
    inlined: tuple[str, ...] = ()
    function: str | None = None


class Program:
    """One ELF file, at the addresses it was linked for.

    Attributes:
        is_movable: it is a position-independent program or a shared library.
        entries: where its functions start, also those that state no size.
        code: the address, file offset and size of each executable segment.
    """

    def __init__(self, path: Path) -> None:
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile
        from elftools.elf.sections import SymbolTableSection

        self.path = path
        try:
            with path.open("rb") as file:
                elf = ELFFile(file)
                tables = [section for section in elf.iter_sections() if isinstance(section, SymbolTableSection)]
                symbols = [symbol for table in tables for symbol in table.iter_symbols()]
                loaded = [segment.header for segment in elf.iter_segments("PT_LOAD")]
        except ELFError as error:
            raise StreamMinerError(f"{path}: not a readable ELF file ({error})") from error
        functions, data = (
            sorted({(own["st_value"], own["st_size"], own.name) for own in symbols if own["st_info"]["type"] == kind})
            for kind in ("STT_FUNC", "STT_OBJECT")
        )
        self.functions, self.data = ([own for own in kind if own[1]] for kind in (functions, data))
        self.entries = np.unique(np.array([start for start, _, _ in functions if start], np.uint64))
        self.is_movable = elf["e_type"] == "ET_DYN"
        self.code = [(own.p_vaddr, own.p_offset, own.p_filesz) for own in loaded if own.p_flags & 1]
        self._base = min((own.p_vaddr for own in loaded), default=0)
        self._machine = elf["e_machine"], elf.elfclass
        self._locations: dict[int, Location] = {}

    def holds(self, address: int) -> bool:
        return any(start <= address < start + size for start, _, size in self.code)

    def location(self, address: int) -> Location:
        if address not in self._locations:
            frames = self._lines.lookup(address - self._base) if self._lines else []
            lines = [
                f"{PurePath(own.full_path).name}:{own.line}" if own.full_path and own.line else None for own in frames
            ]
            calls = zip(frames, lines[1:], strict=False)
            inlined = tuple(f"{demangled(frame.symbol)} at {line or '?'}" for frame, line in calls)
            self._locations[address] = Location(lines[0], inlined, frames[-1].symbol) if frames else Location()
        return self._locations[address]

    def instruction(self, address: int, shown_at: int) -> str | None:
        if self._disassembler is None:
            return None
        offset = next(offset + address - start for start, offset, size in self.code if start <= address < start + size)
        code = self._bytes[offset : offset + _LONGEST_INSTRUCTION].tobytes()
        text = next((f"{own[2]} {own[3]}".strip() for own in self._disassembler.disasm_lite(code, shown_at, 1)), None)
        if text and self._machine[0] == "EM_RISCV" and (jump := _RELATIVE_JUMP.fullmatch(text)):
            return f"{jump[1]} {shown_at + int(jump[2], 0):#x}"
        return text

    @cached_property
    def _bytes(self) -> np.ndarray:
        return np.fromfile(self.path, np.uint8, max(offset + size for _, offset, size in self.code))

    @cached_property
    def _lines(self) -> Any:
        from symbolic.debuginfo import Archive
        from symbolic.exceptions import SymbolicError

        try:
            return next(Archive.open(str(self.path)).iter_objects()).make_symcache()
        except SymbolicError:
            return None

    @cached_property
    def _disassembler(self) -> Any:
        import capstone

        if self._machine not in _DISASSEMBLERS:
            return None
        architecture, *modes = _DISASSEMBLERS[self._machine]
        return capstone.Cs(
            getattr(capstone, f"CS_ARCH_{architecture}"), sum(getattr(capstone, f"CS_MODE_{own}") for own in modes)
        )


def read_program(path: str | Path) -> Program:
    """Each file is read once, unless it changes."""
    return _read(Path(path), Path(path).resolve(), Path(path).stat().st_mtime_ns)


@lru_cache(64)
def _read(path: Path, resolved: Path, changed: int) -> Program:
    return Program(path)


def moved(symbols: Iterable[tuple[int, int, str]], offset: int) -> Functions:
    return [(start + offset, size, name) for start, size, name in symbols]


class Symbols:
    """All that is known of a run's addresses. The programs are read only when a line or an instruction is wanted."""

    def __init__(self, source: Source) -> None:
        self._paths = list(source.programs)
        self.functions = Names(source.functions, lambda start: self.location(start).function)

    @cached_property
    def _programs(self) -> list[tuple[Program, int]]:
        return [(read_program(path), offset) for path, offset in self._paths]

    @cached_property
    def data(self) -> Names:
        return Names([own for program, offset in self._programs for own in moved(program.data, offset)])

    def location(self, pc: int) -> Location:
        found = (program.location(pc - offset) for program, offset in self._programs if program.holds(pc - offset))
        return next(found, Location())

    def instruction(self, pc: int) -> str | None:
        found = (
            program.instruction(pc - offset, pc) for program, offset in self._programs if program.holds(pc - offset)
        )
        return next(found, None)
