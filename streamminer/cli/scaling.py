"""The options that spread a job over cores or a cluster."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass

import click

from streamminer.cli.groups import option_group
from streamminer.errors import UsageError
from streamminer.executors import MAX_JOBS, open_executor

CLUSTER_SHARDS = 64


@dataclass(frozen=True)
class Scale:
    """Where to run. With a scheduler, `jobs` is the number of parts to split one recording into."""

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.jobs <= MAX_JOBS:
            raise UsageError(f"--jobs must be from 1 to {MAX_JOBS:,}, not {self.jobs}")

    @property
    def shards(self) -> int:
        """How many parts to split one recording into; 1 means do not split it."""
        return CLUSTER_SHARDS if self.scheduler and self.jobs == 1 else self.jobs

    def executor(self, processes: bool = False) -> AbstractContextManager[Executor]:
        return open_executor(self.jobs, self.scheduler, processes)


scale_options = option_group(
    "scale",
    Scale,
    click.option("--jobs", type=int, default=1, metavar="N", help="Use N cores of this machine."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
)
