"""Compiles the plug-in for one gem5 binary, once. It runs inside gem5, so it imports little."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

_SOURCES = Path(__file__).parent / "plugin"
_HEADER = Path(__file__).parent.parent / "include" / "streamminer.h"
_MACROS = ("TRACING_ON", "NUMBER_BITS_PER_SET")
_FAST = ("-O2", "-fvisibility-inlines-hidden", "-ftls-model=initial-exec")
_BUILD_MARK = "params/SimObject.hh"


class BuildError(Exception):
    """One line that says why there is no plug-in, and what would give one."""


def plugin_for(
    binary: Path, source: str | None, settings: Mapping[str, object], announce: Callable[[str], object]
) -> Path:
    """The plug-in, from the user's cache if it is there. `settings` are those that gem5 was built with."""
    own_files = b"".join(path.read_bytes() for path in sorted([*_SOURCES.iterdir(), _HEADER]))
    built = binary.stat()
    key = hashlib.sha256(f"{binary} {built.st_size} {built.st_mtime_ns}".encode() + own_files).hexdigest()[:24]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamminer")
    if (plugin := cache / f"gem5-{key}.so").exists():
        return plugin
    tree, build = _folders(binary, source)
    macros = [f"{name}={int(settings[name])}" for name in _MACROS if name in settings]  # type: ignore[call-overload]
    macros += ["GEM5_DEBUG"] * (binary.suffix == ".debug") if settings["TRACING_ON"] else ["NDEBUG"]
    includes = [build, tree / "src", tree / "include", tree / "ext", _HEADER.parent]
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++17", "-w", "-fPIC", "-fno-access-control", "-fno-strict-aliasing"),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        *(f"-D{macro}" for macro in macros),
        *(f"-I{folder}" for folder in includes),
        str(_SOURCES / "plugin.cc"),
    ]
    if not source:
        _check_age(binary, tree, _run([*command, "-MM"]))
    announce(f"compiling the plug-in for {binary.name}; this is done once")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        made, linking = Path(folder, plugin.name), shlex.split(os.environ.get("LDFLAGS", ""))
        _run([*command, *_FAST, "-shared", "-o", str(made), *linking, "-lzmq", "-pthread"])
        made.replace(plugin)
    return plugin


def _folders(binary: Path, source: str | None) -> tuple[Path, Path]:
    """gem5's source tree, and the folder with the headers that were generated for this binary."""
    given = Path(source) if source else binary.parent
    builds = [own for own in (binary.parent, given) if (own / _BUILD_MARK).exists()]
    builds = builds[:1] or sorted(own.parent.parent for own in given.glob(f"build/*/{_BUILD_MARK}"))
    trees = [own for own in (given, *given.parents) if (own / "src/sim/sim_object.hh").exists()]
    if not trees or len(builds) != 1:
        lack = "several builds are in" if len(builds) > 1 else "gem5's built source tree is not at"
        raise BuildError(f"{lack} {given}: give this binary's build folder, such as gem5/build/X86, as `gem5_source`")
    return trees[0], builds[0]


def _check_age(binary: Path, tree: Path, rule: str) -> None:
    """A header that changed after the build may lay gem5's objects out differently, and crash the plug-in."""
    for word in re.findall(r"(?:\\ |[^\s\\])+", rule):
        header = Path(word.replace("\\ ", " "))
        if tree in header.parents and header.stat().st_mtime > binary.stat().st_mtime:
            raise BuildError(f"{header} is newer than {binary.name}: rebuild gem5, or give the tree as `gem5_source`")


def _run(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise BuildError(f"there is no compiler {command[0]}: install it, or name one in CXX") from None
    if not done.returncode:
        return done.stdout
    if re.search(r"zmq\.h.*(No such file|not found)|cannot find -lzmq", done.stderr):
        raise BuildError("ZeroMQ's development files are missing: install libzmq3-dev or zeromq-devel")
    errors = [line for line in done.stderr.splitlines() if "error" in line]
    raise BuildError([*errors, f"{command[0]} failed"][0][:300])
