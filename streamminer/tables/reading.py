"""The one reader of tables."""

import codecs
import csv
import re
from pathlib import Path

from streamminer.errors import StreamMinerError

MAX_SMALL_TABLE_BYTES = 64 << 20
BLANKS = " "
_SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark


def read_cells(path: str | Path) -> list[list[str]]:
    """A small text table as rows of cells, without blank rows, `#` comments, quotes, padding or empty last cells.

    The separator is a tab, `;`, `|` or `,` if every row below a title and a header has it, and otherwise blanks.
    """
    with Path(path).open("rb") as file:
        data = file.read(MAX_SMALL_TABLE_BYTES + 1)
    if len(data) > MAX_SMALL_TABLE_BYTES:
        raise StreamMinerError(f"{path}: over {MAX_SMALL_TABLE_BYTES >> 20} MB, which is too large for this table")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="backslashreplace")
    lines = (re.sub(r"^\s*#.*|\s#(\s.*)?$", "", line).rstrip() for line in text.splitlines())
    filled = [line for line in lines if line.strip(_SEPARATORS + ' "')]
    body = filled[2:] or filled[-1:]
    separator = next((mark for mark in _SEPARATORS if all(mark in line for line in body)), BLANKS)
    try:
        return [_split(line.rstrip(separator), separator) for line in filled]
    except csv.Error as error:
        raise StreamMinerError(f"{path}: not a table ({error})") from None


def _split(line: str, separator: str) -> list[str]:
    line = line.strip().replace("\t", BLANKS) if separator == BLANKS else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
