"""Finds the program and the machine of each run of a study."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamminer.errors import StreamMinerError, UsageError
from streamminer.results.study import Cell
from streamminer.tables.writing import suffixes

Label = tuple[str, str]

_HEADINGS = {"file": "run", "path": "run", "recording": "run", "trace": "run"}
_HEADINGS |= {"workload": "program", "benchmark": "program", "config": "machine", "configuration": "machine"}
_SCALES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
NUMBER = re.compile(r"(\d+(?:\.\d+)?)(?:\s?([kmg])i?b?\b)?", re.IGNORECASE)


def value_of(number: re.Match[str]) -> float:
    """A setting such as `64`, `256k` or `2MB`."""
    return float(number[1]) * _SCALES[(number[2] or "").lower()]


def read_table(path: str | Path) -> list[Cell]:
    """Rows of `run`, `program` and `machine`. Any other column that has one value for each machine is a setting."""
    from streamminer.tables.reading import read_cells

    rows = read_cells(path)
    headers = [[_HEADINGS.get(name.lower(), name.lower()) for name in row] for row in rows]
    top = next((index for index, header in enumerate(headers) if "machine" in header and len(header) > 1), None)
    if top is None or ("run" in headers[top]) != ("program" in headers[top]):
        raise StreamMinerError(f"{path}: give the columns run, program and machine; or machine and its settings")
    cells, names = [], [name for name in ("run", "program", "machine") if name in headers[top]]
    values: dict[str, dict[str, set[float | str]]] = defaultdict(lambda: defaultdict(set))
    for number, row in enumerate(rows[top + 1 :], 1):
        fields, place = dict(zip(headers[top], row, strict=False)), f"{path}: row {number} below the header"
        if len(row) > len(headers[top]):
            raise StreamMinerError(f"{place} has more cells than the header")
        if lacking := [name for name in names if not fields.get(name)]:
            raise StreamMinerError(f"{place} has no {lacking[0]}")
        cells.append(Cell(fields.get("program", ""), fields["machine"], fields.get("run", "")))
        for name, text in fields.items():
            if name and text and name not in names:
                values[name][fields["machine"]].add(_setting(text, place))
    fixed = {name: own for name, own in values.items() if max(map(len, own.values())) == 1}
    return [
        replace(cell, settings={name: value for name, own in fixed.items() for value in own[cell.machine]})
        for cell in cells
    ]


def _setting(text: str, place: str) -> float | str:
    if re.fullmatch(r"[1-9]\d{0,2}(([,.\s]\d{3}){2,}|[,\s]\d{3})", text):
        raise StreamMinerError(f"{place}: write {text!r} without marks between thousands, and with a decimal point")
    with suppress(ValueError):
        number = NUMBER.fullmatch(plain := text.replace(",", "."))
        if math.isfinite(value := value_of(number) if number else float(plain)):
            return value
    return text


def labelled(cells: Sequence[Cell], named: Collection[int], baseline: str | None) -> list[Cell]:
    """The cells of files, each with a program and a machine of its own. Those at the positions `named` keep theirs.

    The others keep what they recorded if that tells them apart and has the baseline, and else go by their paths.
    """
    free = [index for index in range(len(cells)) if index not in named]
    recorded = [(cell.program, cell.machine) for cell in cells]
    by_path = dict(zip(free, _by_path([cells[index] for index in free], baseline), strict=True)) if free else {}
    # A file that could not be read joins the row and the column of the files that are named like it.
    alike = [{by_path[own][side]: recorded[own][side] for own in free if all(recorded[own])} for side in (0, 1)]
    unrecorded = {
        index: (alike[0].get(program, program), alike[1].get(machine, machine))
        for index, (program, machine) in by_path.items()
        if not all(recorded[index])
    }
    tried = [[way.get(index, label) for index, label in enumerate(recorded)] for way in (unrecorded, by_path)]
    labels = min(tried, key=lambda own: (len(set(own)) < len(own), baseline not in (None, *(name for _, name in own))))
    for label, uses in Counter(labels).most_common(1):
        if uses > 1:
            first, second, *_ = (cell.run for cell, own in zip(cells, labels, strict=True) if own == label)
            raise UsageError(
                f"{first} and {second} are both {label[0]} on {label[1]}: "
                "name the files PROGRAM.MACHINE.smr, or list them in a `table`"
            )
    return [replace(cell, program=own[0], machine=own[1]) for cell, own in zip(cells, labels, strict=True)]


def numbered(cells: Sequence[Cell]) -> Iterator[Cell]:
    """A live run cannot be made again, so equal labels are told apart rather than refused."""
    seen = Counter[str]()
    for cell in cells:
        seen[cell.title] += 1
        yield replace(cell, program=f"{cell.program} ({seen[cell.title]})") if seen[cell.title] > 1 else cell


def _by_path(cells: Sequence[Cell], baseline: str | None) -> list[Label]:
    """The machine is the part of each path that stands where the baseline does, and the program is what else varies.

    Parts are folders, and the pieces of a name between its dots. Both are counted from the end.
    """
    paths = [Path(cell.run).absolute() for cell in cells]
    stems = [path.name[: len(path.name) - len("".join(suffixes(path)))].split(".") for path in paths]
    folders = [list(path.parent.parts) for path in paths]
    places = ((kind, own.index(baseline) - len(own)) for kind in (stems, folders) for own in kind if baseline in own)
    in_folders = max(map(len, stems)) == 1 and len({own[-1] for own in folders}) > 1
    kind, place = next(places, (folders if in_folders else stems, -1))
    while kind is stems and place < -1 and all(len(own) > 2 and own[-1] == stems[0][-1] for own in stems):
        kind = stems = [own[:-1] for own in stems]  # sort.wide.stats.txt
        place += 1
    machines = [own.pop(max(place, -len(own))) for own in kind]
    common = set(folders[0]).intersection(*folders)
    folders = [[part for part in own if part not in common] for own in folders]
    is_one_name = any(folders) and all(own == stems[0] for own in stems)  # as with gem5's stats.txt
    programs = [
        "/".join(filter(None, [*folder, "" if is_one_name else ".".join(stem)])) or "program"
        for folder, stem in zip(folders, stems, strict=True)
    ]
    return list(zip(programs, machines, strict=True))
