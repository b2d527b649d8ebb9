"""Loads a bare RV32IM ELF file into the memory that the interpreter and the RTL core both start from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from simulator_adapters.builtin.catalogue import WORKLOADS, RunOptions, workload_path
from streamminer.cycles.symbols import read_program
from streamminer.errors import StreamMinerError
from streamminer.events import Functions

FREE_BYTES = 16 << 20
"""Memory above the program, for its heap and stack."""
MAX_PROGRAM_BYTES = 1 << 30
MEMORY_END = 0xFFFF_0000
"""The RTL core's start-up code lies above this address."""
PAGE_BYTES = 4096
COMPRESSED_OR_FLOAT_FLAGS = 0b111
_LUI, _ADDI, _JALR, _RA, _GP = 0x37, 0x13, 0x67, 1, 3
_EXIT = 0x05D00893, 0x00000073  # li a7, 93; ecall
HOW_TO_BUILD = "build it with -march=rv32im -mabi=ilp32 -static"


@dataclass(frozen=True)
class LoadedProgram:
    """`memory` holds the bytes from address `base` on. `arguments` go in a0, a1 and a2, and `stack` in sp."""

    name: str
    memory: np.ndarray
    base: int
    entry: int
    stack: int
    arguments: tuple[int, int, int]
    max_instructions: int
    functions: Functions

    def run_id(self, machine: object) -> str:
        """The same for the same program, input and machine, so a run may replace its own recording and no other."""
        hashed = hashlib.sha256(repr((self.base, self.entry, self.arguments, self.max_instructions, machine)).encode())
        hashed.update(self.memory[:-FREE_BYTES].data)
        return hashed.hexdigest()[:32]


def load_program(
    workload: str | Path, seed: int = 1, repeat: int | None = None, scale: int = 1, max_instructions: int | None = None
) -> LoadedProgram:
    """A shipped workload or an ELF file, ready to run."""
    RunOptions(seed=seed, repeat=repeat, scale=scale, max_instructions=max_instructions)  # checks them
    if repeat is None:
        repeat = WORKLOADS[str(workload)].rounds if workload in WORKLOADS else 1
    if max_instructions is None:
        max_instructions = 2**63
    path = workload_path(workload)
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            _check_header(path, elf)
            base, memory = _lay_out(path, elf)
            code = _start_up_code(elf)
        functions = read_program(path).functions
    except ELFError as error:
        raise StreamMinerError(f"{path}: not a readable ELF file ({error})") from error
    memory[len(memory) - code.nbytes :] = code.view(np.uint8)
    top = base + len(memory) - code.nbytes
    entry = top if len(code) else elf["e_entry"]
    return LoadedProgram(
        str(workload), memory, base, entry, (top - 16) & ~15, (seed, repeat, scale), max_instructions, functions
    )


def _check_header(path: Path, elf: ELFFile) -> None:
    if elf["e_machine"] != "EM_RISCV" or elf.elfclass != 32 or not elf.little_endian:
        raise StreamMinerError(f"{path}: a {elf.elfclass}-bit {elf.get_machine_arch()} program: {HOW_TO_BUILD}")
    if elf["e_type"] != "ET_EXEC":
        raise StreamMinerError(f"{path}: not a linked, static executable: {HOW_TO_BUILD}")
    if elf["e_flags"] & COMPRESSED_OR_FLOAT_FLAGS:
        raise StreamMinerError(f"{path}: uses compressed or floating-point instructions: {HOW_TO_BUILD}")


def _start_up_code(elf: ELFFile) -> np.ndarray:
    """For a program with `main` whose linker missed `_start`: sets gp, calls `main` and exits with its result."""
    tables = (section for section in elf.iter_sections() if isinstance(section, SymbolTableSection))
    symbols = {symbol.name: symbol for table in tables for symbol in table.iter_symbols()}
    if "main" not in symbols or "_start" not in symbols or symbols["_start"]["st_shndx"] != "SHN_UNDEF":
        return np.empty(0, "<u4")

    def with_address(name: str, opcode: int, register: int) -> tuple[int, int]:
        """`lui`, then an instruction that adds the rest of the symbol's address."""
        address = symbols[name]["st_value"] if name in symbols else 0
        upper, lower = (address + 0x800) & 0xFFFF_F000, address & 0xFFF
        return upper | register << 7 | _LUI, lower << 20 | register << 15 | register << 7 | opcode

    return np.array([*with_address("__global_pointer$", _ADDI, _GP), *with_address("main", _JALR, _RA), *_EXIT], "<u4")


def _lay_out(path: Path, elf: ELFFile) -> tuple[int, np.ndarray]:
    segments = [segment for segment in elf.iter_segments("PT_LOAD") if segment["p_memsz"]]
    if not segments:
        raise StreamMinerError(f"{path}: holds nothing to load: {HOW_TO_BUILD}")
    # Start-up code for ROM copies its data from the load address to the run address, so both must exist.
    places = [(segment[field], segment) for field in ("p_paddr", "p_vaddr") for segment in segments]
    base = min(start for start, _ in places) // PAGE_BYTES * PAGE_BYTES
    end = -(-max(start + segment["p_memsz"] for start, segment in places) // PAGE_BYTES) * PAGE_BYTES
    if end - base > MAX_PROGRAM_BYTES or end + FREE_BYTES > MEMORY_END:
        raise StreamMinerError(
            f"{path}: spans {base:#x} to {end:#x}: link it within 1 GiB, below {MEMORY_END - FREE_BYTES:#x}"
        )
    memory = np.zeros(end - base + FREE_BYTES, np.uint8)
    for start, segment in places:
        if segment["p_filesz"] > segment["p_memsz"] or len(data := segment.data()) < segment["p_filesz"]:
            raise StreamMinerError(f"{path}: the segment at {start:#x} is cut off or damaged: build the program again")
        memory[start - base : start - base + len(data)] = np.frombuffer(data, np.uint8)
    return base, memory
