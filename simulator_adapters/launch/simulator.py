"""Starts a simulator for `watch`, finds it again after a restart, and decides its fate when `watch` ends."""

import fcntl
import hashlib
import itertools
import json
import logging
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from simulator_adapters.adapter import ReadOptions
from simulator_adapters.gem5.handover import ERRORS, LOG, MESSAGES
from simulator_adapters.gem5.launch import Gem5Options, environment
from simulator_adapters.launch.supervisor import Job, ending
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Stream
from streamminer.option_kinds import Options
from streamminer.safe_text import printable
from streamminer.wire.advice import STEERED_VARIABLE
from streamminer.wire.endpoints import ENDPOINT_VARIABLE, KEYS_VARIABLE, is_listening, private_folder, resolve_endpoint

_SHOWN_LINES = 20
_SHOWN_BYTES = 1 << 14
_BACKTRACE = re.compile(r"(?s)--- BEGIN LIBC BACKTRACE ---.*")  # gem5's would hide its reason
_SILENT_SECONDS = 10
_SILENT = (
    "has neither published nor started a gem5 that can be reached, so no events are coming yet: "
    "a script that starts gem5 must keep PYTHONPATH and the STREAMMINER variables, and stay on this machine"
)


class Simulator:
    """A private folder that the same command, run again from the same place, finds again.

    `watch` holds a lock on the file `watch` in it, and the supervisor one on `alive`; a death frees either.
    """

    def __init__(self, command: Sequence[str], record: str | Path | None, endpoint: str | None) -> None:
        self._command, self._record = [str(word) for word in command], record
        identity = json.dumps([str(Path.cwd()), self._command, record and str(Path(record).resolve()), endpoint])
        stem = hashlib.sha256(identity.encode()).hexdigest()[:12]
        for copy in itertools.count():
            self._folder = private_folder() / f"{stem}-{copy}"
            self._folder.mkdir(exist_ok=True)
            if (lock := _lock(self._folder / "watch")) is not None:
                self._watch_lock = lock
                break
        self.endpoint = endpoint or f"ipc://{self._folder}/events"
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._job: Job | None = None
        with suppress(FileNotFoundError, ValueError):  # an earlier watch's, even if that run has since ended
            self._job = Job.load(self._folder)
        self._errors_shown = False
        self._said: list[str] = []

    def running(self) -> bool:
        """Whether the supervisor lives. gem5's does so until its last events are acknowledged."""
        if (lock := _lock(self._folder / "alive")) is not None:
            os.close(lock)
        return lock is None and self._folder.exists()

    def start(self, on_quit: str, keys: str | None, options: Options) -> None:
        """`options` holds those of `ReadOptions` and `Gem5Options`."""
        if not shutil.which(self._command[0]):
            raise StreamMinerError(f"{self._command[0]}: no such program, or it cannot be run: give its path")
        added = environment(self._command, options.part(Gem5Options), self._folder)
        if is_listening(resolve_endpoint(self.endpoint, bool(keys or os.environ.get(KEYS_VARIABLE)))):
            raise StreamMinerError(f"{self.endpoint}: another program is listening there: choose another endpoint")
        added |= {STEERED_VARIABLE: "1"} if getattr(options, "sample", None) else {}
        # A simulator that prints may die of a full disk, and the recording's is the one that the user chose.
        stem = Path(self._record).absolute().with_suffix("") if self._record else private_folder() / "simulator"
        logs = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        reading = options.keywords(ReadOptions)
        job = Job(self._command, reading, logs, on_quit, bool(self._record), os.getpid(), time.time(), added)
        try:
            (self._folder / "job").write_text(json.dumps(asdict(job), default=str))
            for name in ("status", "process"):  # their room is taken now, in case the disk fills
                (self._folder / name).write_text(" " * 20)
        except OSError as error:
            raise StreamMinerError(f"{self._folder}: {error.strerror}: set TMPDIR to a folder with room") from None
        for name in (ERRORS, LOG, MESSAGES):
            (self._folder / name).unlink(missing_ok=True)
        with (
            (self._folder / "alive").open("a") as alive,
            Path(f"{logs}.out").open("xb") as output,
            Path(f"{logs}.err").open("xb") as errors,
        ):
            fcntl.flock(alive, fcntl.LOCK_EX)  # inherited, so no moment passes in which a started run looks dead
            self._job = job
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", "simulator_adapters.launch.supervisor", self._folder],
                stdin=subprocess.DEVNULL if os.isatty(0) else None,
                stdout=output,
                stderr=errors,
                env=os.environ | {ENDPOINT_VARIABLE: self.endpoint} | ({KEYS_VARIABLE: keys} if keys else {}),
                pass_fds=[alive.fileno()],
                start_new_session=True,
            )

    def checked(self, stream: Stream) -> Stream:
        """`stream`, lasting until the simulator has exited, and failing if it did."""

        def batches() -> Iterator[Batch]:
            try:
                yield from self._with_messages(stream)
            except StreamMinerError as error:
                self._wait(1)
                raise self._failure(str(error)) or error from None
            while not self._wait(0.1):
                yield Batch.empty()
            self._relay_messages(stream.status.notes)
            if failure := self._failure():
                stream.status.complete = False
                raise failure

        stream.source.name = stream.source.name or Path(self._command[0]).name
        return replace(stream, batches=batches())

    def leave(self, on_quit: str, show_output: bool) -> None:
        """Stop the simulator or leave it waiting, and say where its output is."""
        job = self._job
        try:
            if job and self.running() and not job.stops_with_watch(on_quit):
                _say(
                    "the simulator is kept, and waits for a miner: run the same command to go on, or stop it with"
                    f" kill {self._supervisor_process()}; its output goes to {job.logs}.out and .err"
                )
                return
            if self.running():
                with suppress(ProcessLookupError):
                    os.kill(self._supervisor_process(), signal.SIGTERM)
                self._wait(10)
                if show_output:
                    _say("stopped the simulator")
            if self._supervisor:
                self._supervisor.wait()
            shutil.rmtree(self._folder, ignore_errors=True)
            if job:
                for suffix in (".out", ".err"):
                    self._hand_over(Path(job.logs + suffix), show_output)
        finally:
            os.close(self._watch_lock)

    def _with_messages(self, stream: Stream) -> Iterator[Batch]:
        """What is said before the first event is a note only until then."""
        notes, early, doubts_at = stream.status.notes, list[str](), time.monotonic() + _SILENT_SECONDS
        for batch in (batches := iter(stream)):
            if len(batch):
                notes[:] = [note for note in notes if note not in early]
                yield batch
                break
            if time.monotonic() > doubts_at and not (self._folder / ERRORS).exists() and not stream.source.run_id:
                doubts_at = float("inf")
                with suppress(OSError), (self._folder / MESSAGES).open("a") as messages:
                    print(f"{self._command[0]} {_SILENT}", file=messages)
            early += self._relay_messages(notes)
            yield batch
        yield from batches

    def _relay_messages(self, notes: list[str]) -> list[str]:
        new = [line for line in dict.fromkeys(self._read(MESSAGES).split("\n")[:-1]) if line not in self._said]
        for line in new:
            _say(printable(line))
        self._said += new
        notes += new
        return new

    def _supervisor_process(self) -> int:
        while not (text := self._read("process")) and self.running():  # it is still starting
            time.sleep(0.01)
        if not text:
            raise ProcessLookupError
        return int(text)

    def _read(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return (self._folder / name).read_text().strip(" ")
        return ""

    def _wait(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.running() and time.monotonic() < deadline:
            time.sleep(0.01)
        return not self.running()

    def _failure(self, stream_error: str = "") -> StreamMinerError | None:
        """What to report once the simulator has ended badly, with the end of its error output."""
        status = self._read("status")
        if self._job is None or (not status and self.running()) or (status == "0" and not stream_error):
            return None
        how = ending(int(status)) if status else "was stopped, or could not be started"
        redirected = self._read(ERRORS)
        lines, is_all = _last_lines(Path(redirected or f"{self._job.logs}.err"))
        lines = [line for line in lines if not _repeats(line, stream_error)]
        self._errors_shown = is_all and not redirected
        cause = f"{self._command[0]} {how}" + ("; its error output ends:" if lines else "")
        return StreamMinerError("\n".join([*filter(None, [stream_error]), cause, *(f"  {line}" for line in lines)]))

    def _hand_over(self, log: Path, show: bool) -> None:
        """Short output is shown; long output stays in its file."""
        lines, is_all = _last_lines(log)
        if show and not is_all:
            _say(f"the simulator's {'error ' * (log.suffix == '.err')}output is in {log}")
            return
        if show and not (self._errors_shown and log.suffix == ".err"):
            for line in lines:
                print(printable(line), file=sys.stderr)
        log.unlink(missing_ok=True)


def _lock(path: Path) -> int | None:
    """A descriptor that holds the lock on `path`, or None if another holds it or has just removed the path."""
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)  # NFS locks only what is open for writing
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)
    return None


def _last_lines(log: Path) -> tuple[list[str], bool]:
    """The end of a log, and whether that is all of it."""
    with suppress(FileNotFoundError), log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - _SHOWN_BYTES))
        text = file.read().decode(errors="replace").replace("simulator is waiting for", "simulator had to wait for")
        lines = (shown := _BACKTRACE.sub("", text)).expandtabs().splitlines()
        return lines[-_SHOWN_LINES:], not start and len(lines) <= _SHOWN_LINES and shown == text
    return [], True


def _repeats(line: str, error: str) -> bool:
    """Whether this is the supervisor's own copy of an error that also came with the stream."""
    return line.startswith("streamminer: ") and line.removeprefix("streamminer: ") in error


def _say(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        logging.getLogger("streamminer").warning("%s", text)
