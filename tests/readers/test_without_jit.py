"""Every reader, recordings and the built-in simulator give the same events as plain Python as they do compiled."""

import json
import os
import subprocess
import sys
from pathlib import Path

from replay_tools.recording import write_recording
from simulator_adapters import open_trace
from simulator_adapters.builtin import simulate
from streamminer.events import COLUMNS, Batch
from tests.builtin.test_untimed_traces import SAMPLES
from tests.readers.samples import EVERY_FORMAT


def every_run(folder):
    streams = {
        f"{workload} on {machine}": simulate(workload, machine, max_instructions=1500)
        for workload, machine in (("alias", "wide"), ("queens", "narrow"), ("primes", "inorder"))
    }
    for name, (content, options) in (EVERY_FORMAT | {name: (data, {}) for name, data in SAMPLES.items()}).items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        streams[name] = open_trace(folder / name, **options)
    write_recording(open_trace(folder / "gem5"), folder / "run.smr")
    streams["recording"] = open_trace(folder / "run.smr")
    runs = {name: Batch.join(list(stream)) for name, stream in streams.items()}
    return {name: [list(run.names), *(run.column(own).tolist() for own in COLUMNS)] for name, run in runs.items()}


def test_plain_python_gives_the_same_events(tmp_path):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-m", "tests.readers.test_without_jit", tmp_path]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    plain = json.loads(done.stdout)
    assert [name for name, run in every_run(tmp_path).items() if run != plain[name] or not run[1]] == []


if __name__ == "__main__":
    print(json.dumps(every_run(Path(sys.argv[1]))))
