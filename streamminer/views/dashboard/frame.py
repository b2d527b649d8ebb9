"""One whole screen: the run's state on top, a page, then alerts and the keys."""

from rich.text import Text

from streamminer.results.run import Snapshot
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.dashboard import cycles, pages  # noqa: F401 - they register themselves
from streamminer.views.dashboard.lines import apart, padded, visible
from streamminer.views.dashboard.view import View

STATES = {"waiting": "◌ waiting", "running": "● running", "disconnected": "✕ disconnected", "finished": "■ finished"}
STATE_STYLES = {"waiting": "yellow", "running": "green", "disconnected": "red", "finished": "cyan"}


def draw(view: View, width: int, height: int) -> list[Text]:
    """Exactly `height` lines of at most `width` cells."""
    top = [_title(view, width), _figures(view, width)]
    bottom = [] if view.page.name == "alerts" else _notices(view.live, width)
    room, more = max(height - len(top) - len(bottom) - 1, 0), False
    body = view.panel.draw(view, width, room)
    if not view.panel.scrolls:
        part = visible(view.page, len(body), room)
        body, more = body[part], part.stop < len(body)
    lines = padded([*top, *padded(body, room), *bottom, _hints(view, width, more)], height)
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _title(view: View, width: int) -> Text:
    run = view.live
    state = STATES[run.state]
    if run.progress is not None and not run.final:
        state += f" {int(run.progress * 100)}%"
    if not run.complete:
        state += ", incomplete"
    style = STATE_STYLES[run.state] if run.complete else "red"
    right = Text.assemble(" ", (" view paused " * view.paused, "reverse"), " ", (state, "bold " + style), " ")
    return apart(Text.assemble((" streamminer ", "bold reverse"), " ", (wording.title(run), "bold")), right, width)


def _figures(view: View, width: int) -> Text:
    """The miner's progress, which goes on while the view is paused."""
    run = view.live
    left = Text.assemble(
        f" {wording.compact(run.events)} events  ",
        ""
        if run.final
        else f"{wording.compact(round(run.events_per_second))}/s  lag {wording.compact(run.lag_events)}  ",
        (f"lost {wording.compact(run.lost_events)}", "bold red" if run.lost_events else ""),
    )
    legend = wording.legend(run, short=True)
    return apart(
        left, Text.assemble((legend + " ", "dim")) if left.cell_len + len(legend) + 2 < width else Text(), width
    )


def _notices(run: Snapshot, width: int) -> list[Text]:
    """The newest alert and the newest note."""
    lines = []
    if run.alerts:
        lines.append(_notice(" ! " + wording.alert(run.alerts[-1]), len(run.alerts), "bold red", width))
    if notes := wording.notes(run):
        lines.append(_notice(" " + printable(notes[-1]), len(notes), "yellow", width))
    return lines


def _notice(text: str, count: int, style: str, width: int) -> Text:
    more = f" a: all {count} " if count > 1 else " a: more " if len(text) > width else ""
    return apart(Text.assemble((text, style)), Text.assemble((more, "dim")), width)


def _hints(view: View, width: int, more_below: bool) -> Text:
    if view.typing is not None:
        typed = Text.assemble((" filter: ", "bold"), printable(view.typing), (" ", "reverse"))
        return apart(
            typed, Text.assemble(("" if view.typing else "miss, miss -> or -> miss; then Enter ", "dim")), width
        )
    left, right = Text(), Text.assemble(_hint("? help"), _hint("q quit"))
    per_core = view.mined.core is not None and view.page.name in ("overview", "rules", "episode")
    for hint in ("↓ more",) * more_below + ("n core",) * per_core + view.panel.hints:
        if left.cell_len + len(hint) + 2 + right.cell_len <= width:
            left.append_text(_hint(hint))
    return apart(left, right, width)


def _hint(hint: str) -> Text:
    key, meaning = hint.split()
    return Text.assemble(" ", (key, "bold"), " ", (meaning, "dim"), " ")
