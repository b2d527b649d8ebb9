"""Pieces of a screen, each a list of lines. A plain string given to any of them is text, never markup."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from streamminer.views.dashboard.view import Page

NAME_SHARE = 0.55
ROOMY_NAME_CELLS = 60


def fit(text: str, width: int) -> str:
    """`text` padded or cut to exactly `width` cells."""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "…"


def apart(left: Text, right: Text, width: int, filler: str = " ") -> Text:
    """Two texts at the ends of a line. The left one is cut if they do not both fit."""
    left.truncate(max(width - right.cell_len, 1), overflow="ellipsis")
    return Text.assemble(left, (filler * (width - left.cell_len - right.cell_len), "dim"), right)


def heading(title: str, width: int, remark: str = "", right: str = "") -> Text:
    left = Text.assemble(("─ ", "dim"), (title, "bold"), f" {remark} " if remark else " ")
    return apart(left, Text.assemble(f" {right} " if right else "", ("─", "dim")), width, "─")


def wrapped(text: str, width: int, style: str = "") -> list[Text]:
    lines = Text(text).wrap(_CONSOLE, max(width - 2, 1))
    return [Text.assemble(" ", (line.plain, style)) for line in lines]


def share_bar(share: float, width: int) -> str:
    return ("■" * round(share * width)).ljust(width)


def table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    width: int,
    cursor: int | None = None,
    sorted_by: str = "",
) -> list[Text]:
    """A header and rows. The first column takes the spare width; the last ones give way when it is scarce.

    A column that is empty in every row is left out.
    """
    sizes = {
        column: max(cell_len(row[column]) for row in (header, *rows))
        for column in range(1, len(header))
        if any(row[column] for row in rows)
    }
    name_cells = max(cell_len(row[0]) for row in (header, *rows))
    while len(sizes) > 1 and width - 3 - sum(size + 2 for size in sizes.values()) < min(name_cells, width * NAME_SHARE):
        del sizes[max(column for column in sizes if header[column] != sorted_by)]
    spare = width - 3 - sum(size + 2 for size in sizes.values())
    name_cells = max(1, min(spare, max(name_cells, ROOMY_NAME_CELLS)))

    def cells(row: Sequence[str]) -> str:
        return fit(row[0], name_cells) + "".join(row[column].rjust(size + 2) for column, size in sizes.items()) + " "

    lines = [Text.assemble(("  " + cells(header), "dim"))]
    for number, row in enumerate(rows):
        lines.append(Text.assemble(("▸ " + cells(row), "reverse") if number == cursor else "  " + cells(row)))
    return lines


def titled_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], width: int, cursor: int | None = None
) -> list[Text]:
    """A table whose header doubles as a heading, which saves a line."""
    first, *lines = table(header, rows, width, cursor)
    text = first.plain.rstrip()
    columns = text.lstrip().partition("  ")[2].lstrip()
    left = Text.assemble(heading(header[0], len(text) - len(columns) - 1), (f" {columns} ", "dim"))
    return [apart(left, Text(), width, "─"), *lines]


def visible(page: Page, rows: int, height: int, cursor: int | None = None) -> slice:
    """The part of a list of `rows` to show in `height` lines, scrolled to keep the cursor in sight."""
    page.rows_shown = height = max(height, 1)
    if cursor is not None:
        page.scroll = min(max(page.scroll, cursor - height + 1), cursor)
    page.scroll = max(0, min(page.scroll, rows - height))
    return slice(page.scroll, page.scroll + height)


def padded(lines: list[Text], height: int) -> list[Text]:
    return lines[: max(height, 0)] + [Text() for _ in range(height - len(lines))]


_CONSOLE = Console()
