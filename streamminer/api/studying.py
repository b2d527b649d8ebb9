"""Sets many programs against many machines."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import simulator_adapters
import streamminer
from simulator_adapters.adapter import ReadOptions
from simulator_adapters.gem5.launch import Gem5Options
from streamminer.api.traces import Reading, log
from streamminer.comparison.gate import RUN_FIGURES, Gated
from streamminer.comparison.options import Contrasting
from streamminer.errors import StreamMinerError, UsageError, system_failure
from streamminer.executors import open_executor, stop_if_abandoned
from streamminer.files import atomic_output
from streamminer.option_kinds import INPUT, OUTPUT, SWITCH, Kind, keywords_of, number, option, several, text, whole
from streamminer.options import COMMON, CONNECTION, COUNTING, DEFAULT_WINDOW, MAX_JOBS, SCALE, OneCore, Scale
from streamminer.tables.writing import SUFFIXES, write_table

if TYPE_CHECKING:
    from streamminer.events import Batch
    from streamminer.results.study import Cell, Study

MOST_READERS = 4
"""Files read at once unless `jobs` says otherwise. More threads would mostly wait for each other."""
_FUNCTIONS = 1000


@dataclass(frozen=True, kw_only=True)
class StudyOptions(Gem5Options, Gated, Scale, Reading, Contrasting, OneCore):
    """`on_update` is given the cells of the live runs, a few times a second."""

    FIGURES = ("speedup", "mean_speedup", *RUN_FIGURES)

    baseline: str | None = option(None, text("MACHINE"), COMMON, "What speed-ups are over (the first run's machine).")
    output: Sequence[str | Path] = option(
        (),
        several(OUTPUT, commas=False),
        COMMON,
        "A page (.html), everything (.json), or a row for each run (.csv, .tsv, .jsonl, .parquet); may be repeated.",
    )
    table: str | Path | None = option(None, INPUT, COMMON, "Columns run, program and machine, and any settings.")
    top: int = option(24, whole(1), COMMON, "Explain the N largest differences in text.")
    fresh: bool = option(False, SWITCH, COMMON, "Read every file again, even if it has not changed.")
    window: int = option(DEFAULT_WINDOW, whole(1), COUNTING, "The window of --pattern, in cycles.")
    simulators: Sequence[str] = option(
        (),
        several(text("COMMAND"), commas=False, repeats=True),
        CONNECTION,
        "Start and watch this, with any label before it as PROGRAM.MACHINE=; may be repeated. No shell reads it.",
        "--simulator",
    )
    record: str | Path | None = option(None, Kind("FOLDER", OUTPUT.check), CONNECTION, "Record each live run here.")
    sample: float | None = option(
        None, number(0, 1, "SHARE", above=True), CONNECTION, "Steer each simulator to run this share in detail."
    )
    keys: str | None = option(None, Kind("FOLDER", str), CONNECTION, "CURVE keys; needed beyond this machine.")
    phase_model: str | Path | None = option(
        None, INPUT, CONNECTION, "Name live phases with this model; {program} stands for a run's label.", "--model"
    )
    jobs: int | None = option(  # type: ignore[assignment]
        None, whole(1, MAX_JOBS), SCALE, "Files read, or simulators run, at once (by the cores here)."
    )
    on_update: Callable[[Sequence[Cell]], object] | None = option(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(self.cycle_range):
            raise UsageError("a cycle is another point on each machine: give `start` and `end` as Ni or a function")
        if self.patterns:
            from streamminer.episodes.patterns import parse_named

            for pattern in self.patterns:
                parse_named(pattern)
        if self.follow:
            raise UsageError("a study reads finished files: leave out `follow`")

    def counting(self) -> dict[str, Any]:
        """The keywords of `mine` that give the cycle stack and the named patterns, and little else."""
        least = {"count": "minepi", "max_length": 0 if self.patterns else 1, "rules": "none", "sort": "count"}
        least |= {"retiming": False, "details": 0}
        return least | {"patterns": self.patterns, "core": self.core, "window": self.window}


@keywords_of(StudyOptions)
def study(runs: str | Path | Iterable[str | Path], options: StudyOptions) -> Study:
    """Give each program's speed-up on each machine, and the causes behind it.

    `runs` are traces, folders of them, or the endpoints of running simulators. A run that is missing or fails is
    marked as such in the result, and raises nothing unless a condition of `fail_if` needs it.
    """
    from streamminer.api.study_live import is_endpoint, live_runs, watch_all
    from streamminer.comparison.labels import labelled, numbered, read_table
    from streamminer.comparison.study import assemble, subjects

    given = [str(own) for own in ([runs] if isinstance(runs, str | PathLike) else runs)]
    table = read_table(options.table) if options.table else []
    files = _listed([own for own in given if not is_endpoint(own)], table, options)
    live = live_runs([own for own in given if is_endpoint(own)], options)
    if not files and not live:
        raise UsageError("give runs or folders, a `table` of them, or `simulators`")
    for output in options.output:
        options.check_output(output, [cell.run for cell in files], (".html", ".htm", ".json", *SUFFIXES))
    planned = [*files, *(run.cell for run in live)]
    if options.baseline and all(cell.machine not in ("", options.baseline) for cell in planned):
        raise _no_baseline(options.baseline, planned)

    named = {index for index, cell in enumerate(files) if cell.machine}
    cells = labelled(_read_all(files, options), named, options.baseline)
    cells = list(numbered([*cells, *watch_all(live, cells, options)])) if live else cells
    settings = {row.machine: row.settings for row in table if row.settings}
    cells = [replace(cell, settings=settings.get(cell.machine, {} if settings else cell.settings)) for cell in cells]
    has_baseline = any(cell.machine == options.baseline for cell in cells)
    result = assemble(cells, str(options.baseline) if has_baseline else cells[0].machine, options.builds)
    if not any(cell.cycles for cell in cells):
        raise StreamMinerError("\n".join(["no run could be measured", *result.notes[:10]]))
    try:
        if options.baseline and not has_baseline:
            raise _no_baseline(options.baseline, cells)
        for output in options.output:
            _save(result, output)
    except StreamMinerError as error:
        error.result = result if live else None  # files can be read again
        raise
    options.gate.check(result, subjects(result))
    return result


def _no_baseline(baseline: str, cells: Sequence[Cell]) -> UsageError:
    machines = list(dict.fromkeys(cell.machine for cell in cells))
    return UsageError(f"`baseline={baseline}`: no run is on that machine: choose from {', '.join(machines[:30])}")


def _save(result: Study, output: str | Path) -> None:
    suffix = Path(output).suffix.lower()
    if suffix in (".html", ".htm"):
        from streamminer.views.report.page import render

        with atomic_output(output) as file:
            file.write(render(studies=[result]).encode())
    elif suffix == ".json":
        with atomic_output(output) as file:
            file.write(f"{result.to_json()}\n".encode())
    else:
        write_table(result.frame(), output)
    log.info("wrote %s", output)


def _listed(given: Sequence[str], table: Sequence[Cell], options: StudyOptions) -> list[Cell]:
    """A cell for each file. A folder stands for the recordings in and below it or, without any, for all its files."""
    from streamminer.results.study import Cell

    paths, spared = [], {Path(own).resolve() for own in (*options.output, *options.files()) if own}
    for path in map(Path, given):
        if not path.exists():
            raise StreamMinerError(f"{path}: no such file or folder")
        inside = sorted(own for own in path.rglob("*") if own.is_file() and own.resolve() not in spared)
        inside = [own for own in inside if not any(part[0] == "." for part in own.relative_to(path).parts)]
        if path.is_dir() and not inside:
            raise StreamMinerError(f"{path}: the folder holds no trace")
        paths += [own for own in inside if own.suffix.lower() == ".smr"] or inside or [path]
    cells = {path.absolute(): Cell(run=str(path)) for path in paths}
    for row in (row for row in table if row.run):
        alike = [path for path in paths if path.parts[-len(Path(row.run).parts) :] == Path(row.run).parts]
        places = [*alike * (len(alike) == 1), Path(str(options.table)).parent / row.run, Path(row.run)]
        path = next((own for own in places if own.exists()), places[0])
        if cells.setdefault(path.absolute(), Cell()).machine:
            raise StreamMinerError(f"{options.table}: {row.run} is listed twice")
        cells[path.absolute()] = replace(row, run=str(path))
    return list(cells.values())


def _read_all(files: Sequence[Cell], options: StudyOptions) -> list[Cell]:
    """Each file's figures are kept in the user's cache as soon as it has been read."""
    from streamminer.views.progress import progress_bar

    reading = options.keywords(ReadOptions), {"start": options.start, "end": options.end}, options.counting()
    cached = {
        cell.run: _Cached(cell.run, reading, options.part(ReadOptions).files())
        for cell in files
        if Path(cell.run).exists()
    }
    found = {run: cell for run, own in cached.items() if not options.fresh and (cell := own.load())}
    jobs: dict[str, Future[Cell]] = {}

    def progress() -> tuple[str, float]:
        done = len(found) + sum(job.done() for job in list(jobs.values()))
        return f"{done} of {len(cached)} runs", done / len(cached)

    if len(found) < len(cached):
        workers = options.jobs or min(os.cpu_count() or 1, MOST_READERS)
        with open_executor(workers, options.scheduler) as executor, progress_bar(progress, options.progress):
            for run in (run for run in cached if run not in found):
                jobs[run] = executor.submit(measure, str(Path(run).resolve()) if options.scheduler else run, *reading)
                jobs[run].add_done_callback(cached[run].save)
            found = found | {run: job.result() for run, job in jobs.items()}
    cells = [found.get(own.run) or replace(own, problem=f"{own.run} does not exist") for own in files]
    labels = [own if own.machine else cell for own, cell in zip(files, cells, strict=True)]
    return [
        replace(cell, program=label.program, machine=label.machine, run=own.run)
        for cell, label, own in zip(cells, labels, files, strict=True)
    ]


def measure(path: str, reading: dict[str, Any], points: dict[str, Any], counting: dict[str, Any]) -> Cell:
    """One file's cell. It may run on another machine."""
    from streamminer.api.mining import mine
    from streamminer.comparison.parts import ranged
    from streamminer.comparison.study import cell_of
    from streamminer.events import Source
    from streamminer.results.study import Cell

    def batches() -> Iterator[Batch]:
        for batch in stream:
            stop_if_abandoned()
            yield batch

    source = Source()
    try:
        stream = ranged(Reading(**reading).open(path), **points)
        source = stream.source
        cell = cell_of(mine(replace(stream, batches=batches()), **counting, top=_FUNCTIONS))
    except OSError as error:
        cell = Cell(state="failed", problem=system_failure(error))
    except StreamMinerError as error:
        cell = cell_of(error.result, str(error)) if error.result else Cell(state="failed", problem=str(error))
    return replace(
        cell, program=source.name.removesuffix(".elf"), machine=source.machine, settings=dict(source.machine_settings)
    )


class _Cached:
    """The cached cell of one file under one set of options. It holds while that file and streamminer's own do."""

    def __init__(self, path: str, options: object, other_files: Sequence[Any]) -> None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamminer", "studies")
        self._path = folder / hashlib.sha256(ascii((Path(path).resolve(), options)).encode()).hexdigest()
        files = [Path(path), *(Path(str(own).partition("@0x")[0]) for own in other_files if own)]
        stats = [own.stat() for own in files if own.exists()]
        self._stamp = repr([_installed(), *((own.st_size, own.st_mtime_ns, own.st_ctime_ns) for own in stats)])
        self._is_file = files[0].is_file()

    def load(self) -> Cell | None:
        import msgspec

        from streamminer.results.study import Cell

        with suppress(OSError, ValueError, msgspec.MsgspecError):
            stamp, cell = msgspec.json.decode(self._path.read_bytes(), type=tuple[str, Cell])
            return cell if stamp == self._stamp else None
        return None

    def save(self, job: Future[Cell]) -> None:
        from streamminer.results.result import encode

        if self._is_file and not job.cancelled() and not job.exception() and job.result().state == "complete":
            with suppress(OSError, ValueError):  # without a cache, the next study is only slower
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._path.write_bytes(encode([self._stamp, job.result()]).encode())


@cache
def _installed() -> int:
    """When the code that measures a run last changed."""
    folders = (Path(str(package.__file__)).parent for package in (streamminer, simulator_adapters))
    return max(path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*.py"))
