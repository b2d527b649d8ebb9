"""The small process between `watch` and the simulator it starts, so that the simulator can outlive `watch`.

It leads a session of its own, notes the exit status, and for gem5 turns the debug log into a published run.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simulator_adapters.adapter import ReadOptions
from simulator_adapters.gem5.launch import Gem5Log, gem5_log, is_gem5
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
    (folder / "process").write_text(str(os.getpid()))
    watched, abandoned, status, relay = True, False, None, None
    with ExitStack() as stack:
        log = stack.enter_context(gem5_log(job.command, ReadOptions(**job.options))) if is_gem5(job.command) else None
        spare_reader = os.open(log.fifo, os.O_RDONLY | os.O_NONBLOCK) if log else -1
        process = subprocess.Popen(log.command if log else job.command)
        if log:
            relay = threading.Thread(target=_relay, args=(log, process, spare_reader), daemon=True)
            relay.start()
        while not (told_to_stop or abandoned) and (status is None or (relay and relay.is_alive())):
            time.sleep(_POLL_SECONDS)
            if status is None and (status := process.poll()) is not None:
                (folder / "status").write_text(str(status))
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


def _relay(log: Gem5Log, process: subprocess.Popen[bytes], spare_reader: int) -> None:
    from streamminer.wire.publisher import Publisher

    try:
        stream = log.stream(finished=lambda: process.poll() is not None)
        with Publisher(source=stream.source) as publisher:
            for batch in stream:
                publisher.publish(batch)
            publisher.close(stream.status, f"gem5 {ending(status)}" if (status := process.wait()) else "")
    except (StreamMinerError, OSError) as error:
        print(f"streamminer: {error}", file=sys.stderr)
    finally:  # a log that cannot be mined must not end or block the simulation
        os.set_blocking(spare_reader, True)
        while process.poll() is None:
            if not os.read(spare_reader, 1 << 20):
                time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    try:
        supervise(Path(sys.argv[1]))
    except (StreamMinerError, OSError) as error:
        sys.exit(f"streamminer: {error}")
