"""What a sampled run says of the whole."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sampling:
    """
    Attributes:
        ipc: of the whole run, with every skipped interval estimated.
        low, high: hold the true IPC 19 times in 20; None while there are too few samples to tell.
        detailed_share: of the instructions, with those that only warmed the pipeline.
        samples: the intervals that were measured.
    """

    ipc: float
    low: float | None
    high: float | None
    detailed_share: float
    samples: int

    def __str__(self) -> str:
        bounds = "too few samples for bounds" if self.high is None else f"95% within {self.low:.3f} to {self.high:.3f}"
        return (
            f"estimated from the {self.detailed_share:.1%} that ran in detail: "
            f"IPC {self.ipc:.3f} ({bounds}), and every cycle and count"
        )
