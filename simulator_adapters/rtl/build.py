"""Compiles VexRiscv and its harness with Verilator, once, into the user's cache folder."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from streamminer.errors import StreamMinerError
from streamminer.files import atomic_output

FOLDER = Path(__file__).parent
HARNESS = [FOLDER / name for name in ("vexriscv.cpp", "observer.h", "system.h", "signals.vlt")]
HEADER = FOLDER.parent / "include" / "streamminer.h"
VERILOG = "VexRiscv_Full.v"
COMMAND = (
    *("verilator", "--cc", "--exe", "--build", "-j", "2", "-O3", "--x-assign", "fast", "--x-initial", "fast"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--top-module", "VexRiscv", "-o", "vexriscv"),
    *("-MAKEFLAGS", "OPT_FAST=-O2", "-CFLAGS", "-I..", "-LDFLAGS", "-lzmq -pthread"),
    *("signals.vlt", VERILOG, "vexriscv.cpp"),
)
INSTALL = "install Verilator, libzmq's headers and a C++ compiler (Debian: apt install verilator libzmq3-dev g++ make)"
SHOWN_LINES = 15


def executable() -> Path:
    """The compiled core. It is built again whenever a source changes."""
    package = find_spec("pythondata_cpu_vexriscv")
    if package is None or package.origin is None:
        advice = "pip install pythondata-cpu-vexriscv" + ("" if shutil.which("verilator") else f", and {INSTALL}")
        raise StreamMinerError(f"`machine=vexriscv` needs the core's Verilog: {advice}")
    sources = [*HARNESS, HEADER, Path(package.origin).parent / "verilog" / VERILOG]
    hashed = hashlib.sha256(repr(COMMAND).encode() + b"".join(source.read_bytes() for source in sources))
    path = user_cache_path("streamminer") / f"vexriscv-{hashed.hexdigest()[:16]}"
    if not path.exists():
        _build(sources, path)
    path.chmod(0o755)
    return path


def _build(sources: list[Path], path: Path) -> None:
    if not shutil.which("verilator"):
        raise StreamMinerError(f"`machine=vexriscv` needs Verilator: {INSTALL}")
    print("streamminer: building VexRiscv with Verilator; later runs reuse it", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="streamminer-") as folder:
        for source in sources:  # Verilator's makefiles cannot take paths with blanks
            shutil.copy(source, folder)
        done = subprocess.run(COMMAND, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            errors = done.stderr.splitlines()[-SHOWN_LINES:]
            raise StreamMinerError("\n".join([f"building VexRiscv failed: {INSTALL}", *errors]))
        with atomic_output(path) as file:
            file.write(Path(folder, "obj_dir", "vexriscv").read_bytes())
