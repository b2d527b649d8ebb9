"""Watches the live runs of a study side by side."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator_adapters.adapter import ReadOptions
from simulator_adapters.gem5.launch import Gem5Options
from streamminer.comparison.study import cell_of
from streamminer.errors import GateError, StreamMinerError, UsageError, system_failure
from streamminer.events.selection import STOPPED, Stop
from streamminer.results.run import Snapshot
from streamminer.results.study import Cell

if TYPE_CHECKING:
    from streamminer.api.studying import StudyOptions

SECONDS_BETWEEN_UPDATES = 0.25
_FUNCTIONS = 200
_LABELLED = re.compile(r"(?s)(?:([\w.+-]+)\.([\w+-]+)=)?(.*)")


def is_endpoint(run: str) -> bool:
    return bool(re.match(r"([\w.+-]+=)?(ipc|tcp)://", run))


class LiveRun:
    """One simulator. `cell` is what is known of it so far; any thread may read it."""

    def __init__(self, given: str, number: int, options: StudyOptions) -> None:
        program, machine, run = (part or "" for part in _LABELLED.findall(given)[0])
        self.cell, self.stop = Cell(program, machine, run, "queued"), Stop()
        self._planned, self._functions = self.cell, Counter[str]()
        try:
            self.command = None if is_endpoint(run) else shlex.split(run)
        except ValueError as error:
            raise UsageError(f"`simulators`: cannot split {run!r} into words: {error}") from None
        if self.command == [] or re.match(r"[\w+-]+=", run):
            raise UsageError(f"{given!r}: write a command or an endpoint, with any label before it as PROGRAM.MACHINE=")
        name = f"{program}.{machine}" if machine else f"run-{number}"
        model = options.phase_model and str(options.phase_model).replace("{program}", program)
        self._gate = options.gate
        self._keywords: dict[str, Any] = {
            **options.keywords(ReadOptions),
            **options.keywords(Gem5Options),
            **options.counting(),
            "sample": options.sample,
            **{"start": options.start, "end": options.end, "keys": options.keys, "phase_model": model},
            "endpoint": None if self.command else run,
            "record": options.record and Path(options.record, f"{name}.smr"),
            "fail_if": [clause.text for clause in options.gate.clauses if clause.is_early],
        }

    def watch(self) -> None:
        from streamminer.api.watching import watch

        if self.stop.requested:
            self.cell = replace(self.cell, state="missing", problem=STOPPED)
            return
        self.cell = replace(self.cell, state="running")
        try:
            own = {"top": _FUNCTIONS, "stop": self.stop, "on_update": self._update, "show_output": False}
            self._update(watch(self.command, **self._keywords, **own))  # type: ignore[arg-type]
        except OSError as error:
            self.cell = replace(self._planned, state="failed", problem=system_failure(error))
        except StreamMinerError as error:
            is_verdict, problem = (
                isinstance(error, GateError | UsageError),
                "; ".join(map(str.strip, str(error).splitlines())),
            )
            if error.result is None:
                self.cell = replace(self._planned, state="failed", problem=problem)
                return
            self._update(error.result, "" if is_verdict else problem)
            if isinstance(error, GateError) and not error.result.complete:
                self._gate.stopped_by.append(f"{self.cell.title}: {problem.partition(': ')[2]}")

    def _update(self, snapshot: Snapshot, problem: str = "") -> None:
        """Its phase is the function that took most cycles since the last update, after any number from a model."""
        cell, planned = cell_of(snapshot, problem), self._planned
        functions = Counter({name: sum(causes.values()) for name, causes in cell.functions.items()})
        latest, self._functions = (functions - self._functions).most_common(1), functions
        forecast = snapshot.phases and snapshot.phases.forecast
        words = [str(forecast.current) if forecast.current >= 0 else "?"] if forecast else []
        phase = "" if snapshot.final else " ".join(words + [name for name, _ in latest]) or self.cell.phase
        labels = planned if planned.machine else cell
        self.cell = replace(cell, program=labels.program, machine=labels.machine, run=planned.run, phase=phase)


def live_runs(endpoints: Sequence[str], options: StudyOptions) -> list[LiveRun]:
    runs = [LiveRun(given, number, options) for number, given in enumerate([*endpoints, *options.simulators], 1)]
    for title, uses in Counter(run.cell.title for run in runs if run.cell.machine or not run.command).items():
        if uses > 1:
            raise UsageError(f"{title} is given twice")
    if (options.record or options.sample) and not runs:
        raise UsageError("`record` and `sample` are for live runs: give `simulators` or endpoints")
    return runs


def watch_all(runs: Sequence[LiveRun], finished: Sequence[Cell], options: StudyOptions) -> list[Cell]:
    """Endpoints are all watched at once, and `jobs` simulators are run at a time."""
    if options.record:
        Path(options.record).mkdir(parents=True, exist_ok=True)
    options.stopping.guarding = True
    with ThreadPoolExecutor(len(runs)) as attached, ThreadPoolExecutor(options.jobs or os.cpu_count()) as launched:
        jobs = [(launched if run.command else attached).submit(run.watch) for run in runs]
        try:
            while wait(jobs, SECONDS_BETWEEN_UPDATES).not_done and not options.stopping.requested:
                if options.on_update:
                    options.on_update(_with_progress([run.cell for run in runs], finished))
        finally:
            for run in runs:
                run.stop.requested = True
    for job in jobs:
        job.result()
    # One that names no machine stands for a machine of its own.
    return [
        replace(run.cell, program=run.cell.program or "program", machine=run.cell.machine or f"run-{number}")
        for number, run in enumerate(runs, 1)
    ]


def _with_progress(cells: Sequence[Cell], finished: Sequence[Cell]) -> list[Cell]:
    """Few simulators know how long they will run, but a finished run of the same program does."""
    lengths = {cell.program: cell.instructions for cell in (*finished, *cells) if cell.state == "complete"}
    return [
        replace(cell, progress=cell.instructions / length)
        if cell.state == "running"
        and cell.instructions
        and cell.instructions <= (length := lengths.get(cell.program) or 0)
        else cell
        for cell in cells
    ]
