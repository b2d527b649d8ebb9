"""Function names for program counters, from an ELF file's symbol table."""

from pathlib import Path

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from streamminer.errors import StreamMinerError
from streamminer.events import Functions


def read_functions(path: str | Path) -> Functions:
    """The (start address, size in bytes, name) of every function in an ELF file."""
    try:
        with Path(path).open("rb") as file:
            tables = [section for section in ELFFile(file).iter_sections() if isinstance(section, SymbolTableSection)]
            symbols = [symbol for table in tables for symbol in table.iter_symbols()]
    except ELFError as error:
        raise StreamMinerError(f"{path}: not a readable ELF file ({error})") from error
    functions = (symbol for symbol in symbols if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"])
    return sorted({(symbol["st_value"], symbol["st_size"], symbol.name) for symbol in functions})


def function_names(functions: Functions, pcs: np.ndarray) -> list[str | None]:
    """The function that holds each of `pcs`, or None where there is none."""
    ordered = sorted(functions)
    starts = np.array([start for start, _, _ in ordered], np.uint64)
    slots = np.searchsorted(starts, np.asarray(pcs, np.uint64), side="right") - 1
    return [
        ordered[slot][2] if slot >= 0 and int(pc) < ordered[slot][0] + ordered[slot][1] else None
        for pc, slot in zip(pcs, slots.tolist(), strict=True)
    ]
