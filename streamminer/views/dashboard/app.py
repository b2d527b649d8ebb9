"""Joins the terminal to the view: Textual supplies keys, resizing and the screen."""

import asyncio
import signal

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from streamminer.results.run import Feed
from streamminer.views.dashboard.frame import draw
from streamminer.views.dashboard.keys import press
from streamminer.views.dashboard.view import View

POLL_SECONDS = 0.1
QUITTING_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(feed: Feed) -> None:
    handlers = {number: signal.getsignal(number) for number in QUITTING_SIGNALS}
    try:
        asyncio.run(Dashboard(feed).run_async(mouse=False))  # the mouse stays the terminal's, so a PC can be copied
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Sheet(Widget):
    """The whole screen as one widget. Only lines that changed are repainted, as the miner shares the interpreter."""

    DEFAULT_CSS = "Sheet { width: 100%; height: 100%; }"

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view
        self._lines: list[Text] = []

    def redraw(self) -> None:
        before, self._lines = self._lines, draw(self._view, self.size.width, self.size.height)
        for row, line in enumerate(self._lines):
            if row >= len(before) or line != before[row]:
                self.refresh(Region(0, row, self.size.width, 1))

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else Text()
        return Strip(line.render(self.app.console)).adjust_cell_length(self.size.width).apply_style(self.rich_style)


class Dashboard(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = (Binding("ctrl+c", "quit", priority=True), Binding("ctrl+z", "suspend_process", priority=True))  # type: ignore[assignment]
    CSS = "Screen { background: ansi_default; color: ansi_default; overflow: hidden; }"

    def __init__(self, feed: Feed) -> None:
        super().__init__(ansi_color=True)  # the terminal's own palette suits light and dark backgrounds
        self._feed, self._view = feed, View(feed)
        self._sheet = Sheet(self._view)

    def compose(self) -> ComposeResult:
        yield self._sheet

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self._poll)
        for number in QUITTING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self.exit)

    def on_key(self, event: events.Key) -> None:
        if press(self._view, event.character if event.is_printable and event.character else event.key):
            self._sheet.redraw()
        else:
            self.exit()

    def _poll(self) -> None:
        if self._feed.stopped:
            self.exit()
        elif self._view.poll():
            self._sheet.redraw()
