"""Predicts a program's IPC on another machine."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from streamminer.api.traces import Reading, Trace
from streamminer.option_kinds import INPUT, OUTPUT, keywords_of, option
from streamminer.options import COMMON, PHASES, KnownPhases, OneCore
from streamminer.tables.writing import SUFFIXES, write_table

if TYPE_CHECKING:
    from streamminer.comparison import SpeedModel
    from streamminer.phases import PhaseModel
    from streamminer.results.estimate import Estimate


@dataclass(frozen=True, kw_only=True)
class EstimateOptions(Reading, KnownPhases, OneCore):
    model: SpeedModel | str | Path | None = option(None, INPUT, COMMON, "The speed model, from `compare --output`.")
    output: str | Path | None = option(None, OUTPUT, COMMON, "Save the table (.csv, .tsv, .jsonl, .parquet).")
    phase_model: PhaseModel | str | Path | None = option(None, INPUT, PHASES, "Name the phases with this model.")


@keywords_of(EstimateOptions)
def estimate(trace: Trace, options: EstimateOptions) -> Estimate:
    """Predict a program's IPC on the second machine of a model, from its trace on the first."""
    from streamminer import comparison
    from streamminer.pipeline.plan import known_phases

    options.check_output(options.output, [trace], SUFFIXES)
    model = options.given("model")
    model = comparison.load_model(model) if isinstance(model, str | Path) else model
    stream = options.stopping.guard(options.open(trace))
    result = comparison.estimate(stream, model, phase_model=known_phases(options), core=options.core)
    if options.output and not options.stopping.requested:
        write_table(result.frame(), options.output)
    return result
