"""Results as plain lines, for a pipe or for after the dashboard has closed."""

from collections.abc import Iterator, Sequence

from streamminer.views import wording


def columns(header: Sequence[str], rows: Sequence[Sequence[str]], numbers: int) -> Iterator[str]:
    """A table whose first `numbers` columns align right. A column with nothing in it is left out."""
    used = [index for index in range(len(header)) if any(row[index] not in ("", wording.MISSING) for row in rows)]
    widths = {index: max(len(row[index]) for row in (header, *rows)) for index in used}
    for row in (header, *rows) if rows else ():
        yield "  ".join(
            (row[index].rjust if index < numbers else row[index].ljust)(widths[index]) for index in used
        ).rstrip()


def section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], numbers: int) -> list[str]:
    return ["", title, *columns(header, rows, numbers)] if rows else []
