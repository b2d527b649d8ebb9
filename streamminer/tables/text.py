"""Text as editors and spreadsheets save it: UTF-8, UTF-16 with its byte order mark, or Windows-1252."""

import codecs
from typing import Any

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


codecs.register_error("windows", _as_windows)


def decoded(data: bytes) -> str:
    """Each stray byte is judged by itself, so a name reads the same wherever a file is cut into blocks."""
    return data.decode("utf-16", "replace") if data.startswith(UTF16_MARKS) else data.decode("utf-8-sig", "windows")
