"""Writes runs as an HTML report, or as a timeline for Perfetto."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from streamminer.api.comparing import CompareOptions, compare, in_pairs
from streamminer.api.mining import MineOptions, Mining, mine
from streamminer.api.traces import Reading, Trace, expanded, is_file, log, recorded_apart
from streamminer.errors import StreamMinerError, UsageError
from streamminer.files import atomic_output
from streamminer.option_kinds import OUTPUT, SWITCH, choice, keywords_of, option, whole
from streamminer.options import COMMON, Episodes, Listing

ROWS, MOST_ROWS = 10, 100
TRACKS, MOST_TRACKS = 5, 32


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Mining):
    output: str | Path | None = option(None, OUTPUT, COMMON, "The page (.html).")
    top: int | None = option(None, whole(1, MOST_ROWS), COMMON, f"Chart the top N of each length ({ROWS}).")
    bottom: int | None = option(None, whole(1, MOST_ROWS), COMMON, "Chart the bottom N instead.")
    compare: bool = option(False, SWITCH, COMMON, "The traces are BEFORE AFTER pairs: one program on two machines.")
    group_by: str = option(
        "causes", choice("causes", "episodes"), COMMON, "Group runs by their costliest cause, or by episodes and rules."
    )


@keywords_of(ReportOptions)
def report(traces: Trace | Iterable[Trace], options: ReportOptions) -> None:
    """Write one HTML page that needs no network. A trace may also be a folder, saved JSON, or a result."""
    from streamminer.comparison.grouping import groupings, traits
    from streamminer.results.comparison import Comparison
    from streamminer.results.result import Result
    from streamminer.results.saved import is_saved, load_results
    from streamminer.results.study import Study
    from streamminer.views.report.selection import select

    output = Path(options.given("output"))
    size, from_bottom = options.bottom or options.top or ROWS, bool(options.bottom) or options.ascending
    if options.bottom and options.top:
        raise UsageError("give `top` or `bottom`, not both")
    given: list[Any] = (
        [traces] if isinstance(traces, Result | str | PathLike) or hasattr(traces, "batches") else list(traces)
    )
    # A folder often holds the page of the last time.
    runs: list[Any] = [own for own in expanded(given) if own in given or Path(str(own)).resolve() != output.resolve()]
    if options.follow and (options.compare or len(runs) > 1):
        raise UsageError("`follow` takes one trace: leave it out for several")
    options.check_output(output, runs, (".html", ".htm"))
    saved = [own for own in runs if is_file(own) and not options.format and is_saved(Path(str(own)))]
    shown, comparisons, studies, tops = [], [], [], []
    with atomic_output(output) as file:  # opened first, so that a wrong folder does not cost a long run
        if options.compare:
            pairs = in_pairs(runs)
            if unfit := [own for own in runs if own in saved or not is_file(own)]:
                raise StreamMinerError(f"{unfit[0]}: `compare` needs trace files; or report on a saved comparison")
            count = CompareOptions.default("count") if options.count == Mining.default("count") else options.count
            comparisons.append(compare(pairs, **options.keywords(CompareOptions, count=count, top=size, output=())))
        changes = {
            "phases": True,
            "top": None,
            "ascending": False,
            "details": size,
            "output": None,
        }
        for run in runs:
            if isinstance(run, Result) or run in saved:
                results: list[Any] = [run] if isinstance(run, Result) else load_results(str(run))
            else:
                results = [mine(run, **options.keywords(MineOptions, **changes))]
            for result in results:
                if isinstance(result, Comparison):
                    comparisons.append(result)
                elif isinstance(result, Study):
                    studies.append(result)
                else:
                    tops.append(traits(result, size))
                    shown.append(select(result, size, from_bottom, str(run) if is_file(run) else ""))
            if options.stopping.requested:
                break
        from streamminer.views.report.page import render

        file.write(render(shown, comparisons, size, from_bottom, groupings(tops, options.group_by), studies).encode())
    log.info("wrote %s", output)


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Reading, Listing, Episodes):
    output: str | Path | None = option(None, OUTPUT, COMMON, "The trace (.json).")
    top: int | None = option(TRACKS, whole(1, MOST_TRACKS), COMMON, "Episodes that get a track.")


@keywords_of(ExportOptions)
def export(trace: Trace, options: ExportOptions) -> None:
    """Write a run's phases, IPC and episode occurrences for ui.perfetto.dev. One cycle shows as a microsecond."""
    from streamminer.pipeline.timeline import lay_out
    from streamminer.views.perfetto import origin_cycle, write_perfetto

    output = options.given("output")
    options.check_output(output, [trace])
    if options.follow:
        raise UsageError("export needs a finished run: leave out `follow`")
    query = replace(options.part(Mining, details=0).query(brief=True), or_frequent=False)
    with ExitStack() as stack:
        reading = options if is_file(trace) else Reading(progress=options.progress)
        path = trace if is_file(trace) else stack.enter_context(recorded_apart(options.open(trace)))
        timeline = lay_out(lambda: reading.open(path), options, query)
    write_perfetto(timeline, output)
    shifted = [f"time 0 is cycle {origin:,}"] if (origin := origin_cycle(timeline)) else []
    for line in (*timeline.notes, *shifted, f"wrote {output}: open it at ui.perfetto.dev"):
        log.info("%s", line)
