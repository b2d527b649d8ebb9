"""An output replaces only an earlier output of its own kind; and where compiled kernels are kept."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars
import pytest

from replay_tools.recording import write_recording
from streamminer.cli.main import main
from streamminer.errors import StreamMinerError
from streamminer.events import Source, Stream
from streamminer.files import atomic_output
from streamminer.tables.writing import write_table
from tests.wire.runs import looping_run

ELF = Path(__file__).parents[1] / "simulator_adapters/builtin/workloads/elf/crc.elf"


@pytest.fixture(autouse=True)
def traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        write_recording(Stream([looping_run(3000, seed)], Source(name)), f"{name}.smr")
        Path(f"{name}.csv").write_text(f"time,type\n1,x\n2,{name}\n")
    shutil.copy(ELF, "p.elf")
    Path("notes.json").write_text('{"mine": 1}')
    Path("page.html").write_text("<!doctype html><p>my own")
    Path("headless.csv").write_text("1,x\n2,y\n")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "phases train --output a.smr b.smr c.smr",
        "compare --output a.smr b.smr c.smr",
        "compare --output a.csv b.csv c.csv",
        "export --output a.smr b.smr",
        "export --output notes.json b.smr",
        "mine --output a.csv b.csv",
        "mine --rules-output headless.csv b.csv",
        "mine --output notes.json b.csv",
        "report --output page.html b.csv",
        "convert b.smr --elf p.elf --output p.elf",
        "convert b.smr --output p.elf",
        "convert --output a.smr b.smr",
        "simulate crc --output a.csv",
        "simulate crc --output a.smr",
    ],
)
def test_other_files_are_refused_before_the_work(command, capsys):
    before = files()
    assert main(command.split()) in (1, 2)
    assert files() == before
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    "command",
    [
        *(f"mine a.smr --output out.{suffix}" for suffix in ("json", "csv", "tsv", "jsonl", "parquet")),
        *(f"convert a.smr --output out.{suffix}" for suffix in ("smr", "csv.gz", "txt", "jsonl", "parquet")),
        "export a.smr --output out.json",
        "report a.csv --output out.html",
    ],
)
def test_a_command_replaces_its_own_output_and_keeps_the_mode(command):
    output = Path(command.split()[-1])
    output.touch(0o600)
    for _ in range(2):
        assert main(command.split()) == 0
    assert (output.stat().st_mode & 0o777, output.stat().st_size > 0) == (0o600, True)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "csv.gz"])
@pytest.mark.parametrize("old", [{"time": [1], "type": ["x"]}, {"name": ["x"], "salary": [1]}])
def test_a_table_found_to_be_another_stays_and_the_new_one_lies_beside_it(suffix, old):
    write_table(polars.DataFrame(old), path := Path(f"old.{suffix}"))
    before = path.read_bytes()
    with pytest.raises(StreamMinerError, match="the output is in"):
        write_table(polars.DataFrame({"time": [2], "type": ["y"]}), path)
    assert (path.read_bytes(), len(list(Path().glob(f"new-*-old.{suffix}")))) == (before, 1)


def test_models_replace_only_models_of_their_kind():
    def save(content):
        with atomic_output("m.model") as file:
            file.write(content)

    save(b"SMPHASES 1"), save(b"SMPHASES 2")
    with pytest.raises(StreamMinerError, match="holds a phase model"):
        save(b'{"format":"streamminer speed model"}')
    assert Path("m.model").read_bytes() == b"SMPHASES 2"


@pytest.mark.parametrize("output", ["out.smr", "out.parquet"])
def test_sigterm_leaves_no_file_of_a_library_call(output, tmp_path):
    script = f"""
import os, signal
from streamminer.api.traces import convert
from streamminer.events import Batch, Stream
def batches():
    yield Batch([1], [0], ("a",))
    os.kill(os.getpid(), signal.SIGTERM)
    yield Batch([2], [0], ("a",))
convert(Stream(batches()), output="{output}")"""
    before = files()
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (done.returncode, files()) == (128 + signal.SIGTERM, before)


def run_kernel(**variables):
    """What a run of one kernel logs. A file stands where each folder would be, since root may write anywhere."""
    Path("__pycache__").touch()
    Path("one.py").write_text("from streamminer.jit import kernel\n@kernel\ndef one():\n    return 1\n")
    own = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    script = "import logging; logging.basicConfig(level='INFO'); import one; one.one()"
    own |= {"XDG_CACHE_HOME": str(Path("a.csv").absolute()), "TMPDIR": str(Path.cwd())}
    return subprocess.run([sys.executable, "-c", script], env=own | variables, capture_output=True, text=True).stderr


def test_a_read_only_install_compiles_once_for_each_kind_of_processor():
    assert "later runs start at once" in run_kernel()
    assert run_kernel() == ""
    assert "later runs start at once" in run_kernel(NUMBA_CPU_NAME="generic")
    assert len({path.parent for path in Path().rglob("*.nbi")}) == 2


def test_the_users_cache_folder_is_used_and_no_folder_is_said():
    assert "every run compiles" in run_kernel(TMPDIR="a.csv")
    run_kernel(NUMBA_CACHE_DIR="chosen")
    assert [path.parts[0] for path in Path().rglob("*.nbi")] == ["chosen"]
