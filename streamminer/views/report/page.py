"""Fills the report's templates."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from streamminer.options import Measure
from streamminer.results.comparison import Comparison
from streamminer.results.episodes import EpisodeRow, Rule
from streamminer.results.phases import Phases
from streamminer.results.run import Snapshot
from streamminer.results.study import Grouping, Study
from streamminer.safe_text import printable
from streamminer.views import differences, wording
from streamminer.views.report import charts, study_charts, summary
from streamminer.views.report.drawing import cause_colour, colour
from streamminer.views.report.selection import Run
from streamminer.views.report.states import state_diagram
from streamminer.views.text.cycles import diagram_lines, gain_table

CHARTED = 12
"""Runs, and pairs, after this many get no charts, which take long to draw."""
BYTES_FOR_CHARTS, BYTES_FOR_TABLES = 5_000_000, 8_000_000
"""Once the page is this large, what follows goes without them. It then ends under 10 MB."""
RATES_CHARTED = 4
TYPES_BY_PHASE = 20


@dataclass
class Room:
    """What the page still has room for. The templates ask as they go."""

    used_bytes: int = 0

    @property
    def charts(self) -> bool:
        return self.used_bytes < BYTES_FOR_CHARTS

    @property
    def tables(self) -> bool:
        return self.used_bytes < BYTES_FOR_TABLES


def render(
    runs: Sequence[Run] = (),
    comparisons: Sequence[Comparison] = (),
    size: int = 10,
    bottom: bool = False,
    groupings: Sequence[Grouping] = (),
    studies: Sequence[Study] = (),
) -> str:
    """The whole page. `size` and `bottom` are those that the runs were selected with."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": printable,
        "phase": wording.phase,
        "base64": lambda svg: b64encode(svg.encode()).decode(),
    }
    room, page = Room(), []
    parts = environment.get_template("page.html").generate(
        room=room,
        runs=runs,
        titles=_titles(runs),
        comparisons=comparisons,
        groupings=groupings,
        studies=studies,
        study_charts=study_charts,
        differences=differences,
        end="Bottom" if bottom else "Top",
        charted=CHARTED,
        size=size,
        words=wording,
        summary=summary,
        charts=charts,
        state_diagram=state_diagram,
        colour=colour,
        cause_colour=cause_colour,
        diagram_lines=diagram_lines,
        gain_table=gain_table,
        episode_chart=_episode_chart,
        rule_chart=_rule_chart,
        time_chart=_time_chart,
        highest_rates=_highest_rates,
    )
    for part in parts:
        room.used_bytes += len(part.encode())
        page.append(part)
    return "".join(page)


def _titles(runs: Sequence[Run]) -> list[str]:
    """Runs of one name, as in a sweep over seeds, are told apart by their files, or else by their position."""
    titles = [wording.title(run.snapshot) or "run" for run in runs]
    files = [f"{title} ({printable(run.file)})" if run.file else title for title, run in zip(titles, runs, strict=True)]
    uses, file_uses = Counter(titles), Counter(files)
    return [
        title if uses[title] == 1 else file if file_uses[file] == 1 else f"{title} (run {number})"
        for number, (title, file) in enumerate(zip(titles, files, strict=True), 1)
    ]


def _highest_rates(phases: Phases) -> list[tuple[str, float]]:
    """Each type that reaches 0.5 in some phase, with its highest rate."""
    highest: Counter[str] = Counter()
    for phase in phases.phases:
        highest |= Counter(dict(phase.rates))
    return [(name, rate) for name, rate in highest.most_common(TYPES_BY_PHASE) if rate >= 0.5]


def _episode_chart(rows: Sequence[EpisodeRow], measure: Measure, run: Snapshot) -> Markup:
    bars = [
        charts.Bar(
            wording.episode(row.episode, measure, run.origins),
            f"{wording.count(row, short=True)} ({wording.frequency(row)})",
            row.count,
            row.count,
        )
        for row in rows
    ]
    bounded = any(row.upper is not None for row in rows)
    return charts.bars_and_pie(bars, "Shares of these " + ("lower bounds" if bounded else "counts"))


def _rule_chart(rules: Sequence[Rule], measure: Measure, run: Snapshot) -> Markup:
    bars = [
        charts.Bar(
            wording.rule(rule, measure, run.origins, short=True),
            f"{wording.percent(rule.confidence)} (count {wording.compact(rule.count)})",
            rule.confidence,
            rule.count,
        )
        for rule in rules
    ]
    return charts.bars_and_pie(bars, "Shares of these rules' counts")


def _time_chart(run: Run) -> Markup:
    snapshot = run.snapshot
    rates = [
        (wording.episode(row.episode, selection.mined.measure, snapshot.origins), row.detail.history)
        for selection in run.selections[:1]
        for row in selection.leading
        if row.detail and row.detail.history
    ]
    if not (rates or snapshot.ipc_history or (snapshot.phases and snapshot.phases.timeline)):
        return Markup()
    return charts.over_time(snapshot, rates[:RATES_CHARTED])
