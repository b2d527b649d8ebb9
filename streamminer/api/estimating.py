"""Predicts a program's IPC on another machine."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from streamminer.api.traces import Reading, Trace
from streamminer.option_kinds import INPUT, OUTPUT, Kind, keywords_of, option
from streamminer.options import COMMON, PHASES, KnownPhases, OneCore
from streamminer.tables.writing import SUFFIXES, write_table

if TYPE_CHECKING:
    from streamminer.comparison import SpeedModel
    from streamminer.phases import PhaseModel
    from streamminer.results.estimate import Estimate


@dataclass(frozen=True, kw_only=True)
class EstimateOptions(Reading, KnownPhases, OneCore):
    target: str | Path | None = option(
        None, Kind("MACHINE", str), COMMON, "The second machine: a TOML file, gem5's config.ini, or a built-in one."
    )
    model: SpeedModel | str | Path | None = option(None, INPUT, COMMON, "The speed model, from `compare --output`.")
    output: str | Path | None = option(None, OUTPUT, COMMON, "Save the table (.csv, .tsv, .jsonl, .parquet).")
    phase_model: PhaseModel | str | Path | None = option(None, INPUT, PHASES, "Name the phases with this model.")


@keywords_of(EstimateOptions)
def estimate(trace: Trace, options: EstimateOptions) -> Estimate:
    """Predict a program's IPC on a second machine, from its trace on the first."""
    from simulator_adapters.builtin.catalogue import read_settings
    from streamminer import comparison
    from streamminer.pipeline.plan import known_phases

    options.check_output(options.output, [trace, options.target], SUFFIXES)
    model = options.model
    model = comparison.load_model(model) if isinstance(model, str | Path) else model
    stream = options.stopping.guard(options.open(trace))
    target, name = (
        (None, "") if options.target is None else (read_settings(options.target), _name(Path(options.target)))
    )
    result = comparison.estimate(
        stream, model, target=target, target_name=name, phase_model=known_phases(options), core=options.core
    )
    if options.output and not options.stopping.requested:
        write_table(result.frame(), options.output)
    return result


def _name(path: Path) -> str:
    """Every run of gem5 has a config.ini, in a folder of its own."""
    return path.resolve().parent.name if path.name == "config.ini" else path.stem
