"""The small process between `watch` and the simulator it starts, so that the simulator can outlive `watch`.

It leads a session of its own, notes the exit status, and turns the log of a gem5 without plug-in into a published run.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simulator_adapters.adapter import ReadOptions
from simulator_adapters.gem5.handover import LOG, Log
from simulator_adapters.gem5.launch import log_stream
from streamminer.errors import StreamMinerError

YOUNG_SECONDS = 300
"""A simulator that has run for less than this is cheap to start again."""

_POLL_SECONDS = 0.02
_STOP_SECONDS = 3


@dataclass(frozen=True)
class Job:
    """`logs` + ".out" and ".err" hold the simulator's output; `options` are those of `open_trace`."""

    command: list[str]
    options: dict[str, Any]
    logs: str
    on_quit: str
    recording: bool
    watch_process: int
    started_at: float
    environment: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def load(folder: Path) -> "Job":
        return Job(**json.loads((folder / "job").read_text()))

    def stops_with_watch(self, on_quit: str) -> bool:
        return on_quit == "stop" or (on_quit == "auto" and time.time() - self.started_at < YOUNG_SECONDS)


def ending(status: int) -> str:
    """How a process ended, from its `returncode`."""
    return (
        f"was killed by signal {-status} ({signal.strsignal(-status)})"
        if status < 0
        else f"exited with status {status}"
    )


def supervise(folder: Path) -> None:
    """Run the job in `folder` until it ends, SIGTERM arrives, or a killed `watch` leaves a run not worth keeping."""
    job, told_to_stop = Job.load(folder), []
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.append(True))
    _fill_in(folder / "process", os.getpid())
    watched, abandoned, status, relay = True, False, None, None
    process = subprocess.Popen(job.command, env=os.environ | job.environment)
    while not (told_to_stop or abandoned) and (status is None or (relay and relay.is_alive())):
        time.sleep(_POLL_SECONDS)
        if status is None and (status := process.poll()) is not None:
            _fill_in(folder / "status", status)
        if not (relay and relay.is_alive()) and (folder / LOG).exists():
            log = Log(*json.loads((folder / LOG).read_text()))
            (folder / LOG).unlink()
            relay = threading.Thread(target=_relay, args=(log, ReadOptions(**job.options), process), daemon=True)
            relay.start()
        if watched and os.getppid() != job.watch_process:
            watched, abandoned = False, not job.recording and job.stops_with_watch(job.on_quit)
    if told_to_stop or abandoned:
        if abandoned:
            shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGTERM)
        os.killpg(0, signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
        os.killpg(0, signal.SIGKILL)


def _fill_in(path: Path, number: int) -> None:
    """Write over the blanks that keep its room."""
    with suppress(OSError), path.open("r+") as file:
        file.write(str(number))


def _relay(log: Log, options: ReadOptions, process: subprocess.Popen[bytes]) -> None:
    from streamminer.wire.publisher import Publisher

    def finished() -> bool:
        with suppress(ProcessLookupError):
            os.kill(log.process, 0)
            return False
        return True

    spare_reader = os.open(log.path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        stream = log_stream(log, options, finished)
        with Publisher(source=stream.source) as publisher:
            for batch in stream:
                publisher.publish(batch)
            status = process.wait() if log.process == process.pid else 0
            publisher.close(stream.status, f"gem5 {ending(status)}" if status else "")
    except (StreamMinerError, OSError) as error:
        print(f"streamminer: {error}", file=sys.stderr)
    finally:  # a log that cannot be mined must not end or block the simulation
        os.set_blocking(spare_reader, True)
        while not finished() and Path(log.path).is_fifo():
            if not os.read(spare_reader, 1 << 20):
                time.sleep(_POLL_SECONDS)
        os.close(spare_reader)


if __name__ == "__main__":
    try:
        supervise(Path(sys.argv[1]))
    except (StreamMinerError, OSError) as error:
        sys.exit(f"streamminer: {error}")
