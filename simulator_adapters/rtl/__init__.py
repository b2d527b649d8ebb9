"""VexRiscv, a real RTL core, run under Verilator on the built-in simulator's programs."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, BinaryIO, Self

from simulator_adapters.builtin.catalogue import workload_path
from simulator_adapters.builtin.program import LoadedProgram, load_program
from simulator_adapters.rtl.build import executable
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Stream
from streamminer.wire.subscriber import Subscriber


class Core:
    """One run of VexRiscv in a process of its own, which stops when the `with` block is left.

    Args:
        endpoint: where it publishes; empty for the default, None to publish nothing.
        output, errors: files for what the program prints and for the harness's messages; by default our own.
        keys: the folder from `streamminer keys`; by default `STREAMMINER_KEYS`.
    """

    def __init__(
        self,
        program: LoadedProgram,
        endpoint: str | None,
        output: IO[bytes] | None = None,
        errors: IO[bytes] | None = None,
        keys: str | None = None,
    ) -> None:
        core = executable()
        self._folder = tempfile.TemporaryDirectory(prefix="streamminer-")
        self._totals = Path(self._folder.name, "totals.json")
        command = [
            str(core),
            Path(program.name).name,
            "none" if endpoint is None else endpoint,
            keys or "",
            str(self._totals),
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=errors)
        assert self.process.stdin
        self._program, self._lifeline = program, self.process.stdin

    def start(self) -> None:
        """Hand over the program. Until then the core only listens for a miner."""
        with suppress(BrokenPipeError):  # it has said why, and its exit status tells the caller
            self._lifeline.write(_job(self._program))
            self._lifeline.flush()

    def totals(self) -> dict[str, int]:
        """The harness's own count of each event type, and of `cycles`, once the program has ended."""
        return json.loads(self._totals.read_text())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError):
            self._lifeline.close()
        self.process.wait()
        self._folder.cleanup()


def _job(program: LoadedProgram) -> bytes:
    """What `load_job` in vexriscv.cpp reads."""
    numbers = (program.base, len(program.memory), program.entry, program.stack, *program.arguments)
    lines = [" ".join(map(str, (*numbers, program.max_instructions, len(program.functions))))]
    lines += [f"{start} {size} {' '.join(name.split())}" for start, size, name in program.functions]
    return "\n".join([*lines, "."]).encode(errors="replace") + program.memory.tobytes()


def simulate(
    workload: str | Path,
    seed: int = 1,
    *,
    repeat: int | None = None,
    scale: int = 1,
    max_instructions: int | None = None,
    console: BinaryIO | None = None,
) -> Stream:
    """The events of a program on VexRiscv. The arguments are those of `simulator_adapters.builtin.simulate`."""
    program = load_program(workload, seed, repeat, scale, max_instructions)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamminer-"))
        printed, errors = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        endpoint = f"ipc://{folder}/events"
        subscriber = stack.enter_context(Subscriber(endpoint, exited=lambda: core.process.poll() is not None))
        core = stack.enter_context(Core(program, endpoint, printed, errors))
        source, arriving = subscriber.stream.source, iter(subscriber.stream)
        try:
            while not source.run_id:  # a run that fails waits for no miner, so ours attaches first
                next(arriving)
        except StreamMinerError as error:
            errors.seek(0)
            raise StreamMinerError(
                f"VexRiscv did not start: {errors.read().decode(errors='replace').strip()}"
            ) from error
        source = replace(
            source,
            run_id=program.run_id("vexriscv"),
            functions=program.functions,
            programs=[(str(workload_path(workload).resolve()), 0)],
        )
        running = stack.pop_all()

    def batches() -> Iterator[Batch]:
        with running:
            core.start()
            try:
                yield from arriving
            finally:
                printed.seek(0)
                if console:
                    console.writelines(printed)

    return Stream(batches(), source, subscriber.stream.status)
