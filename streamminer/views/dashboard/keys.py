"""What each key does. The help page is drawn from the same table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamminer.options import COUNTS, KINDS, SHOWS, SORTS, SPANS, Measure
from streamminer.views import wording
from streamminer.views.dashboard.view import PANELS, View

TO_THE_END = 10**9


@dataclass(frozen=True)
class Key:
    names: tuple[str, ...]
    label: str
    meaning: str
    act: Callable[[View], None]


def press(view: View, name: str) -> bool:
    """Act on a character or a named key. False when it is time to quit."""
    if view.typing is not None:
        _type(view, view.typing, name)
    elif name == "q":
        return False
    elif name in _BY_NAME:
        _BY_NAME[name].act(view)
    elif page := next((page for page, own in PANELS.items() if own.key == name), None):
        view.switch(page)
    return True


def _after(current: Any, choices: Sequence[Any]) -> Any:
    return choices[(choices.index(current) + 1) % len(choices)]


def _measure(view: View) -> Measure:
    return view.query.measure or view.mined.measure


def _next_counter(view: View) -> None:
    measure = _measure(view)
    count = _after(measure.count, COUNTS)
    if view.started_with.measure is None:
        view.started_with = replace(view.started_with, measure=measure)
    window = (view.started_with.measure or measure).window
    if count == "winepi":
        window = window or Measure().window  # winepi cannot do without one
    view.ask(measure=replace(measure, count=count, window=window))


def _next_kind(view: View) -> None:
    measure = _measure(view)
    if view.page.name == "episode":
        view.back()  # its types would spell another episode
    if view.started_with.measure is None:
        view.started_with = replace(view.started_with, measure=measure)
    kind, first = _after(measure.kind, KINDS), view.started_with.measure or measure
    gaps = first if kind == "serial" else Measure()  # only serial episodes have them
    view.ask(measure=replace(measure, kind=kind, min_gap=gaps.min_gap, max_gap=gaps.max_gap))


def _open(view: View) -> None:
    if view.panel.opens and (keys := view.keys()):
        key = view.page.held = keys[view.cursor()]
        view.enter(*view.panel.opens(key))


def _back(view: View) -> None:
    if len(view.pages) > 1:
        view.back()
    elif view.filter:
        _filter(view, "")


def _start_typing(view: View) -> None:
    view.typing = view.filter


def _type(view: View, typed: str, name: str) -> None:
    if name in ("enter", "escape"):
        view.typing = None
        if name == "enter":
            _filter(view, typed.strip())
    elif name == "backspace":
        view.typing = typed[:-1]
    elif name == "ctrl+u":
        view.typing = ""
    elif len(name) == 1:
        view.typing = typed + name


def _filter(view: View, text: str) -> None:
    """`miss` keeps episodes with such a type, `miss ->` those that start with one, `-> miss` those that end so."""

    def types(part: str) -> tuple[str, ...]:
        names = view.live.totals
        return (part,) if part in names else tuple(name for name in names if part and part in name)

    before, arrow, after = (part.strip() for part in text.partition("->"))
    first, last = (types(before), types(after)) if arrow else ((), ())
    matched = bool(arrow) and bool(first) == bool(before) and bool(last) == bool(after)
    view.filter = text
    if text and view.query.show == "surprising":
        view.ask(show="all")  # few stand out, and those that match still come first
    elif not text:
        view.ask(show=view.started_with.show)
    if not text:
        view.ask(containing="", first=view.started_with.first, last=view.started_with.last)
    elif matched:
        view.ask(containing="", first=first, last=last)
    else:
        view.ask(containing=text, first=(), last=())


KEYS = (
    Key(("up",), "↑ ↓", "move or scroll; PgUp, PgDn, Home and End go further", lambda view: view.move(-1)),
    Key(("down",), "", "", lambda view: view.move(1)),
    Key(("pageup",), "", "", lambda view: view.move(-view.page.rows_shown)),
    Key(("pagedown",), "", "", lambda view: view.move(view.page.rows_shown)),
    Key(("home",), "", "", lambda view: view.move(-TO_THE_END)),
    Key(("end",), "", "", lambda view: view.move(TO_THE_END)),
    Key(("enter", "right"), "Enter", "open the episode, cause, function or phase", _open),
    Key(("escape", "left", "backspace"), "Esc", "go back, or clear the filter", _back),
    Key(("c",), "c", f"counter: {', '.join(COUNTS)}", _next_counter),
    Key(("k",), "k", f"kind: {', '.join(KINDS)}", _next_kind),
    Key(
        ("t",),
        "t",
        f"time range: {', '.join(wording.SPANS.values())}",
        lambda view: view.ask(span=_after(view.query.span, SPANS)),
    ),
    Key(
        ("s",),
        "s",
        f"sort by {', '.join(SORTS)}",
        lambda view: view.ask(
            sort=_after(view.mined.order if view.query.sort == "default" else view.query.sort, SORTS)
        ),
    ),
    Key(("o",), "o", "order: largest or smallest first", lambda view: view.ask(ascending=not view.query.ascending)),
    Key(("f",), "f", f"fold: {', '.join(SHOWS)}", lambda view: view.ask(show=_after(view.query.show, SHOWS))),
    Key(("d",), "d", "only episodes in which no type repeats", lambda view: view.ask(distinct=not view.query.distinct)),
    Key(("n",), "n", "next core, where each is mined apart", View.next_core),
    Key(("/",), "/", "filter: `miss` anywhere, `miss ->` first, `-> miss` last", _start_typing),
    Key((" ",), "Space", "pause the view; the miner goes on", View.toggle_pause),
)
_BY_NAME = {name: key for key in KEYS for name in key.names}
