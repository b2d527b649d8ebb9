"""What the user is looking at: the page, the question asked of the feed, and the snapshot that answers it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rich.text import Text

from streamminer.options import Measure, Query
from streamminer.results.episodes import Mined
from streamminer.results.run import Feed, Snapshot

Drawing = TypeVar("Drawing", bound=Callable[..., list[Text]])

LISTED = 100
"""Episodes at first. The list grows as the user scrolls."""


@dataclass
class Page:
    """One page and the place in it. `subject` is the episode or phase that it shows.

    `held` is the key of the row the cursor was moved to: the cursor follows that row as the ranking changes.
    """

    name: str
    subject: Any = None
    cursor: int = 0
    held: Any = None
    scroll: int = 0
    rows_shown: int = 10


@dataclass(frozen=True)
class Panel:
    """A kind of page.

    Attributes:
        draw: gives its lines for a width and height. Unless it `scrolls` itself, the screen scrolls them.
        hints: the keys to offer on its last line.
        key, meaning: the key that goes to it from anywhere, and its line in the help.
        rows: gives what tells its rows apart, if it has a cursor.
        opens: gives the page and the subject that Enter opens on such a row.
        asks: gives what the page adds to the question, for its subject. The answer is `View.opened`.
    """

    draw: Callable[["View", int, int], list[Text]]
    hints: tuple[str, ...] = ("Esc back",)
    key: str = ""
    meaning: str = ""
    scrolls: bool = False
    rows: Callable[["View"], Sequence[Any]] = lambda view: ()
    opens: Callable[[Any], tuple[str, Any]] | None = lambda row: ("episode", row)
    asks: Callable[[Any], dict[str, Any]] = lambda subject: {}


PANELS: dict[str, Panel] = {}


def panel(name: str, *hints: str, **about: Any) -> Callable[[Drawing], Drawing]:
    """Makes a function that draws lines a page of the dashboard. `about` are the other fields of `Panel`."""

    def register(draw: Drawing) -> Drawing:
        PANELS[name] = Panel(draw, hints or Panel.hints, **about)
        return draw

    return register


class View:
    """The dashboard's state.

    Attributes:
        live: the newest snapshot, even while paused.
        listed: the snapshot that the lists show.
        opened: the snapshot that describes the page's subject, once it has come.
        pending: the last question has not been answered yet.
        typing: the filter being typed, if one is.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._core = 0
        self.live = self.listed = feed.latest()
        self.opened: Snapshot | None = None
        self.pages = [Page("overview")]
        self.paused = False
        self.pending = False
        self.filter = ""
        self.typing: str | None = None
        self.started_with = self.query = replace(feed.query, show=feed.query.show.replace("default", "all"))
        self.ask(top=max(LISTED, feed.query.top or 0))

    @property
    def page(self) -> Page:
        return self.pages[-1]

    @property
    def panel(self) -> Panel:
        return PANELS[self.page.name]

    @property
    def mined(self) -> Mined:
        return self.result(self.listed)

    def result(self, snapshot: Snapshot) -> Mined:
        """The result for the chosen core, of the snapshot's first measure."""
        cores = [mined for mined in snapshot.results if mined.measure == snapshot.results[0].measure]
        return cores[self._core % len(cores)] if cores else Mined(self.query.measure or Measure())

    def next_core(self) -> None:
        self._core += 1

    def poll(self) -> bool:
        """Take the feed's newest snapshot. True if there was one."""
        in_sight = self.pages[0].scroll + self.pages[0].rows_shown
        if in_sight > self.query.details and not self.paused:  # details are costly, so only rows reached get them
            self.query = replace(self.query, details=in_sight, top=max(self.query.top or 0, in_sight + LISTED // 2))
            self._send()
        latest = self._feed.latest()
        if latest is self.live:
            return False
        self.live = latest
        self._take()
        return True

    def toggle_pause(self) -> None:
        self.paused = not self.paused
        self._take()

    def ask(self, **changes: Any) -> None:
        """Change the question. A paused view takes the one snapshot that answers it, and stays paused."""
        self.query = replace(self.query, **changes, details=self.pages[0].rows_shown)
        self.pending = True
        self.pages[0] = Page("overview", rows_shown=self.pages[0].rows_shown)
        self._send()

    def enter(self, name: str, subject: Any = None) -> None:
        self.pages.append(Page(name, subject))
        self._send()

    def switch(self, name: str) -> None:
        """Go to a page beside the overview, or back from it."""
        self.pages[1:] = [] if self.page.name == name else [Page(name)]
        self._send()

    def back(self) -> None:
        self.pages.pop()
        self._send()

    def keys(self) -> Sequence[Any]:
        """What tells apart the rows of the page's list; empty on a page that only scrolls."""
        return self.panel.rows(self)

    def cursor(self) -> int:
        keys, page = self.keys(), self.page
        page.cursor = keys.index(page.held) if page.held in keys else max(0, min(page.cursor, len(keys) - 1))
        return page.cursor

    def move(self, rows: int) -> None:
        if keys := self.keys():
            self.page.held = keys[max(0, min(self.cursor() + rows, len(keys) - 1))]
        else:
            self.page.scroll = max(0, self.page.scroll + rows)

    def _question(self) -> Query:
        return replace(self.query, **self.panel.asks(self.page.subject))

    def _send(self) -> None:
        if self._question() != self._feed.query:
            self.opened = None
            self._feed.ask(self._question())
        self._take()

    def _take(self) -> None:
        question = self._question()
        if self.live.query != question:
            return
        if self.panel.asks(self.page.subject):
            if self.opened is None or not self.paused:
                self.opened = self.live
        elif self.pending or not self.paused:
            self.listed, self.pending = self.live, False
