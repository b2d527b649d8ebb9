"""The options of every command that mines episodes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamminer.cli.groups import option_group
from streamminer.errors import UsageError
from streamminer.phases.settings import LEVELS
from streamminer.snapshots.run import SHOWS, SORTS, SPANS, Query

if TYPE_CHECKING:
    from streamminer.events import Source
    from streamminer.phases import PhaseModel
    from streamminer.pipeline.miner import Miner
    from streamminer.pipeline.settings import Settings

TEXT_ROWS = 15
DETAILED_ROWS = 15


@dataclass(frozen=True)
class Mining:
    """What the user asked for. `folds` is set unless they chose a threshold, an order or a set to show."""

    settings: Settings
    asked: Query
    folds: bool = True
    model: PhaseModel | None = None

    def query(self, as_json: bool) -> Query:
        """JSON lists everything unless told otherwise; a person gets the few episodes that stand out."""
        if as_json:
            return self.asked
        return replace(
            self.asked, top=self.asked.top or TEXT_ROWS, show="surprising" if self.folds else self.asked.show
        )

    def printed(self, as_json: bool) -> Query:
        """The query for the last word on a run, which never leaves a person with an empty list by default."""
        return replace(self.query(as_json), or_frequent=self.folds and not as_json)

    def columns(self) -> tuple[str, ...] | None:
        """The optional columns that will be used, so that a recording unpacks no others; None for all."""
        settings = self.settings
        if settings.durations:
            return None
        return "pcs", "instructions", *(["cores"] if settings.core is not None else [])

    def miner(self, source: Source, live: bool = False, **arguments: Any) -> Miner:
        """A live miner always has report intervals, for its trends. `arguments` go to `Miner`."""
        from streamminer.pipeline.miner import Miner

        settings = replace(self.settings, interval=self.settings.interval or "auto") if live else self.settings
        return Miner(settings, source=source, phase_model=self.model, **arguments)


def _mining(
    window: str,
    bounds: Sequence[str],
    rename: Sequence[str],
    group: Sequence[str],
    ipc_events: bool,
    ipc_classes: int | None,
    ipc_max: float | None,
    ipc_period: int | None,
    core: str,
    interval: int | None,
    top: int | None,
    sort: str | None,
    show: str | None,
    model: Path | None,
    level: str | None,
    frozen: bool,
    **plain: Any,
) -> Mining:
    from streamminer.episodes.derived import IpcClasses
    from streamminer.pipeline.settings import Settings

    for name in ("count", "kind", "keep", "ignore", "split_by_pc", "durations", "first", "last"):
        plain[name] = _listed(plain[name])
    filters = {name: plain.pop(name) for name in ("span", "ascending", "first", "last", "min_length", "distinct")}
    asked = Query(
        sort=sort or "surprise", top=top, show=show or "all", details=min(top or DETAILED_ROWS, 100), **filters
    )
    classes = {"classes": ipc_classes, "highest": ipc_max, "period_cycles": ipc_period}
    given: dict[str, Any] = {name: value for name, value in classes.items() if value is not None}
    renamed = dict(_pair("--rename", "OLD=NEW", text) for text in rename)
    for name, members in (_pair("--group", "NAME=TYPE,TYPE", text) for text in group):
        renamed |= dict.fromkeys(_listed([members]), name)
    settings = Settings(
        window=None if window.lower() == "none" else _number("--window", window, "a number of cycles, or none"),
        bounds=[pair for text in bounds for pair in _bounds(text)],
        rename=renamed,
        ipc_events=IpcClasses(**given) if ipc_events or given else None,
        core=core if core in ("all", "each") else _number("--core", core, "a number, each or all"),
        interval="auto" if interval is None and (asked.span != "run" or sort == "change") else interval,
        top=top,
        **plain,
    )
    if 0 < (longest := max((search.max_length for search in settings.searches.values()), default=0)) < asked.min_length:
        raise UsageError(f"--min-length {asked.min_length} needs a --max-length of at least that, not {longest}")
    folds = show is None and sort in (None, "surprise", "cost") and not any([asked.ascending, asked.first, asked.last])
    folds &= settings.min_count is None and settings.min_frequency is None and settings.max_length != 1
    if model is None:
        if level or frozen:
            raise UsageError("--level and --frozen apply to a phase model: give --model")
        return Mining(settings, asked, folds)
    from streamminer.phases import load_model

    return Mining(settings, asked, folds, load_model(model).at(level or "fine", frozen))


def _listed(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip())


def _number(option: str, text: str, wanted: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", text.strip()):
        raise UsageError(f"{option} must be {wanted}, not {text!r}")
    return int(text)


def _pair(option: str, form: str, text: str) -> tuple[str, str]:
    left, _, right = (part.strip() for part in text.partition("="))
    if not left or not right:
        raise UsageError(f"{option} must look like {form}, not {text!r}")
    return left, right


def _bounds(text: str) -> list[tuple[int, int]]:
    wanted = "a pair such as 3:5, or a list such as 4,8,16"
    if text.count(":") == 1:
        first, second = (_number("--bounds", part, wanted) for part in text.split(":"))
        return [(first, second)]
    cycles = sorted(_number("--bounds", part, wanted) for part in text.split(","))
    return [(first, second) for first in cycles for second in cycles if first <= second]


def _types(name: str, text: str) -> Callable[..., Any]:
    return click.option(name, metavar="TYPE,...", multiple=True, help=text)


def _whole(*names: str, text: str, **more: Any) -> Callable[..., Any]:
    return click.option(*names, type=int, metavar="N", help=text, **more)


mining_options = option_group(
    "mining",
    _mining,
    click.option(
        "--count", metavar="NAME,...", multiple=True, default=["winepi"], help="winepi (default), minepi or nonoverlap."
    ),
    click.option("--kind", metavar="NAME,...", multiple=True, default=["serial"], help="serial (default) or parallel."),
    click.option("--window", metavar="N|none", default="32", help="The window in cycles (32)."),
    _whole("--max-length", text="The most events in an episode (3; with --pattern, 0)."),
    _whole("--min-count", text="List episodes that count at least this (else the 30,000 most frequent)."),
    click.option("--min-frequency", type=float, metavar="F", help="The same, as count / windows."),
    click.option(
        "--min-confidence", type=float, metavar="F", default=0.0, help="List rules with at least this confidence."
    ),
    click.option(
        "--rules",
        type=click.Choice(["default", "prefix", "all", "none"]),
        default="default",
        help="Which subepisodes are conditions.",
    ),
    click.option(
        "--bounds", metavar="W1:W2", multiple=True, help="MINEPI rules b[W1] => a[W2]; 4,8,16 gives every pair."
    ),
    click.option(
        "--pattern", "patterns", metavar="TEXT", multiple=True, help="Count '(a & b) -> c'; add '> RATE' for an alert."
    ),
    _whole("--top", text=f"List N episodes and N rules ({TEXT_ROWS}; in JSON, all)."),
    click.option("--sort", type=click.Choice(SORTS), help="The order of the list (surprise)."),
    click.option("--ascending", is_flag=True, help="Smallest first."),
    click.option(
        "--show", type=click.Choice(SHOWS), help="Which episodes to list (those that stand out; in JSON, all)."
    ),
    _whole("--min-length", default=1, text="List only episodes of N events or more."),
    _types("--first", "List only episodes that start with one of these."),
    _types("--last", "List only episodes that end with one of these."),
    click.option("--distinct", is_flag=True, help="List only episodes in which no type repeats."),
    _types("--keep", "Mine only these types."),
    _types("--ignore", "Mine all but these types."),
    click.option("--rename", metavar="OLD=NEW", multiple=True, help="Give a type another name."),
    click.option("--group", metavar="NAME=TYPE,...", multiple=True, help="Mine several types as one."),
    _types("--split-by-pc", "Make a type for each PC of these, such as l1d_miss@0x1040c."),
    _types("--durations", "Turn these into TYPE_start and TYPE_end; their value is their length."),
    click.option("--ipc-events", is_flag=True, help="Add ipc_up and ipc_down where the IPC class changes."),
    _whole("--ipc-classes", text="How many IPC classes (8)."),
    click.option("--ipc-max", type=float, metavar="F", help="The IPC at the top of the last class (4)."),
    _whole("--ipc-period", text="The cycles over which IPC is taken (64)."),
    _whole("--from", "start", text="Start at this cycle, to skip warm-up."),
    _whole("--to", "end", text="Stop before this cycle."),
    click.option(
        "--core", metavar="N|each|all", default="all", help="Mine one core, each apart, or across all (default)."
    ),
    _whole("--interval", text="Also report on every N cycles."),
    click.option(
        "--span", type=click.Choice(SPANS), default="run", help="The whole run, the recent intervals or the last one."
    ),
    _whole("--recent", default=8, text="How many intervals are recent (8)."),
    click.option("--phases", is_flag=True, help="Without a model, find phases in the run itself when it ends."),
    click.option("--blocks", is_flag=True, help="Also split the run into program blocks and mine each."),
    click.option(
        "--model",
        "--phase-model",
        "model",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Track and forecast phases with this model.",
    ),
    click.option(
        "--level", type=click.Choice(LEVELS), help="The model's fine phases (default), coarse ones or states."
    ),
    click.option("--frozen", is_flag=True, help="Forecast from training alone: learn nothing from this run."),
)
