"""The live view in a terminal. It reads a `Feed` and nothing else."""

import os

from streamminer.results.run import Feed


def available() -> bool:
    """Whether keys can be read and a screen drawn. Textual reads standard input and draws on standard error."""
    return all(os.isatty(descriptor) for descriptor in (0, 1, 2)) and os.environ.get("TERM") != "dumb"


def show(feed: Feed) -> None:
    """Run the dashboard until the user quits, then restore the terminal. The user's keys change `feed.query`."""
    from streamminer.views.dashboard.app import run

    for name in ("COLUMNS", "LINES"):  # exported by some shells, they would pin the size
        os.environ.pop(name, None)
    run(feed)
