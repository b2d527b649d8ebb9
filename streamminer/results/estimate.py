"""The estimate for a new program, as a result."""

from dataclasses import dataclass
from typing import Any

from streamminer.results.result import Result, Table


@dataclass(frozen=True)
class Estimated:
    """The IPC expected on the second machine for a whole run or one phase.

    Attributes:
        share: of the run's instructions.
        low, high: the interval around `ipc`.
        unfamiliar_share: the share of its cycles spent in behaviour unlike anything in training.
    """

    name: str
    share: float
    before_ipc: float
    ipc: float
    low: float
    high: float
    unfamiliar_share: float
    where: str = ""


@dataclass(frozen=True)
class Estimate(Result):
    """A new program's IPC on the second machine. Intervals aim to hold with probability `level`.

    Attributes:
        method: "re-timed", or "learned" from the programs of a speed model.
        misfit: the share of the run's own cycles by which re-timing is off.
        trusted: False for a learned model that has not shown that it works on new programs.
    """

    name: str
    overall: Estimated
    level: float
    before_machine: str = ""
    after_machine: str = ""
    trained_on: tuple[str, ...] = ()
    phases: tuple[Estimated, ...] = ()
    notes: tuple[str, ...] = ()
    method: str = "learned"
    misfit: float | None = None
    trusted: bool = True

    TABLES = ("estimates",)

    def table(self, name: str) -> Table:
        """The whole run, then each phase."""
        return None, ({"run": self.name, **vars(part)} for part in (self.overall, *self.phases))

    def json_fields(self) -> dict[str, Any]:
        """The whole run's figures, such as `ipc`, stand at the top."""
        whole = {name: value for name, value in vars(self.overall).items() if name not in ("name", "share", "where")}
        return whole | {name: value for name, value in vars(self).items() if name != "overall"}
