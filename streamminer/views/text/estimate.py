"""Estimates as plain lines."""

from collections.abc import Iterator

from streamminer.results.estimate import Estimate, Estimated
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.text import section


def estimate_lines(estimate: Estimate) -> Iterator[str]:
    """Everything but the notes."""
    whole, machines = (
        estimate.overall,
        (estimate.before_machine or "the first machine", estimate.after_machine or "the second"),
    )
    yield printable(
        f"{estimate.name}: IPC {wording.decimal(whole.before_ipc)} on {machines[0]}, "
        f"about {wording.decimal(whole.ipc)} on {machines[1]} ({estimate.level:.0%} interval {_interval(whole)})"
    )
    if estimate.misfit is not None:
        yield f"By re-timing, which is {estimate.misfit:.0%} off the run's own cycles."
    else:
        yield f"Learned from {wording.plural(len(estimate.trained_on), 'program')}." + " Do not rely on it." * (
            not estimate.trusted
        )
    rows = [
        [
            *(
                wording.percent(part.share),
                wording.decimal(part.before_ipc),
                wording.decimal(part.ipc),
                _interval(part),
            ),
            wording.percent(part.unfamiliar_share) if estimate.method == "learned" or part.unfamiliar_share else "",
            printable(f"{part.name} {part.where}"),
        ]
        for part in estimate.phases
    ]
    yield from section("By phase", ["instructions", "IPC", "estimate", "interval", "unfamiliar", "phase"], rows, 5)


def _interval(part: Estimated) -> str:
    return f"{wording.decimal(part.low)} to {wording.decimal(part.high)}"
