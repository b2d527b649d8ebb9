"""Runs in gem5's own Python, which may be old and has none of our libraries. `site/sitecustomize.py` starts it.

It attaches when the script first simulates: through the plug-in, or else by switching the debug log on.
"""

from __future__ import annotations

import atexit
import ctypes
import fcntl
import io
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import _m5.core
import _m5.event
import m5

from .building import BuildError, plugin_for
from .handover import CLAIM, ERRORS, FOLDER_VARIABLE, LOG, LOG_FLAGS, MESSAGES, MULTISIM, Log, variable
from .layout import Layout
from .steering import SWITCH, Steering, SteeringError

_FOLDER = Path(os.environ[FOLDER_VARIABLE]) if FOLDER_VARIABLE in os.environ else None
_METHOD, _SOURCE, _EVENTS = (os.environ.get(variable(f"gem5_{name}"), "") for name in ("method", "source", "events"))
_MARKS = {"workbegin": "region_begin", "workend": "region_end"}


def watch() -> None:
    run = _Run()
    _wrap(m5, "main", run.main)
    _wrap(sys.modules["m5.main"], "parse_options", run.parse_options)
    if os.environ.get("STREAMMINER_STEERED"):
        _wrap(m5, "instantiate", run.instantiate)
    _wrap(_m5.event, "simulate", run.simulate)
    _wrap(m5.stats, "dump", run.dump)
    _wrap(m5.stats, "reset", run.reset)


def _wrap(module: Any, name: str, wrapper: Callable[[Callable[[], Any]], Any]) -> None:
    """`wrapper` is given the original call, to make when it will."""
    original = getattr(module, name)
    setattr(module, name, lambda *given, **named: wrapper(partial(original, *given, **named)))


def _say(text: str) -> None:
    """Tell the user at once: through `watch` if that started this gem5, whose error output it keeps until the end."""
    if _FOLDER and _FOLDER.is_dir():
        with (_FOLDER / MESSAGES).open("a") as messages:
            print(text, file=messages)
    else:
        print(f"streamminer: {text}", file=sys.stderr)


def _refuse(text: str) -> None:
    print(f"streamminer: {text}", file=sys.stderr)
    sys.exit(1)  # gem5 takes only a number


class _Observer:
    """This one observes nothing."""

    def resume(self, was_reset: bool) -> None: ...

    def mark(self, name: str) -> None: ...

    def note_cycle(self, text: str) -> None:
        """A note in which each `{}` stands for the present cycle."""

    def close(self, failure: str) -> None: ...


class _Run:
    def __init__(self) -> None:
        self._observer: _Observer | None = None
        self._steering: Steering | None = None
        self._simulate = _m5.event.simulate
        self._arguments: list[str] = []
        self._failure = ""
        self._dump_tick: int | None = None
        self._has_warmed = self._has_noted_dumps = False

    def main(self, original: Callable[[], Any]) -> None:
        try:
            original()
        except BaseException as error:
            self._failure = f"gem5's script ended with {error!r}"[:500] if getattr(error, "code", 1) else ""
            raise

    def parse_options(self, original: Callable[[], Any]) -> Any:
        options, self._arguments = original()
        if "multisim" in str(getattr(options, "m", "")):
            _refuse(MULTISIM)
        if _FOLDER and _FOLDER.is_dir():
            name = options.stderr_file if options.redirect_stderr else options.redirect_stdout and options.stdout_file
            (_FOLDER / ERRORS).write_text(str(Path(options.outdir, name).absolute()) if name else "")
        atexit.register(lambda: (self._observer or _Observer()).close(self._failure))  # after gem5's last dump
        return options, self._arguments

    def instantiate(self, original: Callable[[], Any]) -> Any:
        try:
            self._steering = Steering()
        except SteeringError as error:
            _refuse(f"sampling {error}")
        return original()

    def simulate(self, original: Callable[[], Any]) -> Any:
        self._observer = observer = self._observer or self._attach()

        def resumed(call: Callable[[], Any]) -> Any:
            observer.resume(False)
            return call()

        first = partial(resumed, original)
        event = self._steering.simulate(first, partial(resumed, self._simulate)) if self._steering else first()
        if event.getCause() in _MARKS:
            observer.mark(_MARKS[event.getCause()])
        return event

    def dump(self, original: Callable[[], Any]) -> None:
        self._dump_tick = m5.curTick()
        original()

    def reset(self, original: Callable[[], Any]) -> None:
        """A reset ends the warm-up, unless it comes with a dump, or the statistics since an earlier one were dumped."""
        original()
        if not self._observer:
            return
        self._observer.resume(True)
        if self._dump_tick is None or not (self._has_warmed or self._dump_tick == m5.curTick()):
            self._has_warmed, self._dump_tick = True, None
            self._observer.mark("warmup_end")
        elif not (self._has_warmed or self._has_noted_dumps):
            self._has_noted_dumps = True
            self._observer.note_cycle("gem5 dumped and reset its statistics in cycle {}: `start={}` begins there")

    def _attach(self) -> _Observer:
        if _FOLDER:
            try:
                fcntl.lockf(os.open(_FOLDER / CLAIM, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                _say("of several gem5s that run at once, only the first is mined: give each a watch of its own")
                return _Observer()
        config = io.StringIO()
        for own in m5.objects.Root.getInstance().descendants():
            own.print_ini(config)
        layout = Layout(config.getvalue())
        words = [Path(word).name for word in self._arguments if word not in layout.programs]
        titles = " ".join(Path(path).name for path in layout.programs) or "gem5", " ".join(words)
        try:
            if _METHOD == "log":
                raise BuildError("")
            binary = Path("/proc/self/exe" if sys.platform == "linux" else sys.executable).resolve()
            plugin = plugin_for(binary, _SOURCE, {**m5.defines.buildEnv, "TRACING_ON": _m5.core.TRACING_ON}, _say)
            library = ctypes.CDLL(str(plugin), os.RTLD_NOW)
        except (BuildError, OSError) as error:
            reason = f"gem5's plug-in cannot be built ({error})" if str(error) else ""
            if self._steering:
                _refuse(f"sampling needs gem5's plug-in; {reason or 'leave out --gem5-method'}")
            return _Log(layout, titles, reason)
        return _Plugin(library, layout, titles, config.getvalue(), self._steering)


class _Plugin(_Observer):
    def __init__(
        self, library: Any, layout: Layout, titles: tuple[str, str], config: str, steering: Steering | None
    ) -> None:
        self._library, self._layout, self._running = library, layout, set()  # type: ignore[var-annotated]
        self._cpus = {own.path(): own for own in m5.objects.Root.getInstance().descendants()}
        library.present_cycle.restype = ctypes.c_int64
        if not self._call("open_run", *titles, layout.line_bytes):
            sys.exit(1)
        for path in layout.programs:
            self._call("add_program", path)
        try:
            from .configuration import settings_of

            for name, value in settings_of(config).items():
                self._call("add_setting", name, ctypes.c_int64(int(value)))
        except Exception as error:  # no machine is so odd that it should cost the simulation
            self._call("note", f"this machine's settings could not be read ({error!r}), so the run is not re-timed")
        self._cores = {
            cpu: core for cpu, core in layout.cores.items() if not (steering and cpu == steering.twin.path())
        }
        self._silent = {cpu for cpu in self._cores if not self._add_cpu(cpu)}
        if steering:
            self._call("steer", steering.twin.path(), SWITCH, ctypes.c_uint64(steering.most_instructions))
        for path, cache in layout.caches.items():
            if not self._call("add_cache", path, cache.miss, cache.core, cache.controller):
                self._call("note", f"the cache {path} gives no events")
        if not layout.cores:
            self._call("note", "this gem5 run has no CPU, so it has no instructions")
        elif not layout.caches:
            self._call("note", "this gem5 run has no caches, so it has no cache misses")
        if "dram" in _EVENTS:
            controllers = [path for path, own in layout.objects.items() if "dram" in own]
            if not sum(self._call("add_dram", path) for path in controllers):
                self._call("note", "this gem5 run has no DRAM controller, so it has no row misses")
        if "tlb" in _EVENTS and layout.values("full_system") != ["true"] and "X86TLB" not in layout.values("type"):
            self._call("note", "only x86 uses its TLBs when gem5 emulates system calls, so there are no TLB misses")
        _wrap(os, "fork", self._fork)

    def resume(self, was_reset: bool) -> None:
        self._call("resume", was_reset)
        for cpu, core in self._cores.items():
            if cpu not in self._running and not self._cpus[cpu].switchedOut():
                model = self._layout.objects[cpu]["type"]
                if cpu in self._silent:
                    self._call("note", f"core {core} gives no events on its {model}, and that time counts as idle")
                elif any(self._layout.cores[own] == core == 0 for own in self._running):
                    self.note_cycle(f"gem5 switched to its {model} in cycle {{}}: `start={{}}` begins there")
                self._running.add(cpu)

    def mark(self, name: str) -> None:
        self._call("add_mark", name)

    def note_cycle(self, text: str) -> None:
        self._call("note", text.replace("{}", str(self._call("present_cycle"))))

    def close(self, failure: str) -> None:
        self._call("close_run", failure)

    def _add_cpu(self, cpu: str) -> bool:
        mmu = self._layout.objects.get(self._layout.objects[cpu].get("mmu", ""), {}) if "tlb" in _EVENTS else {}
        return bool(self._call("add_cpu", cpu, self._layout.cores[cpu], mmu.get("itb", ""), mmu.get("dtb", "")))

    def _fork(self, original: Callable[[], Any]) -> Any:
        self._call("note", "gem5 forked, and only the parent is mined")
        return original()

    def _call(self, function: str, *arguments: Any) -> int:
        encoded = (os.fsencode(own) if isinstance(own, str) else own for own in arguments)
        return getattr(self._library, function)(*encoded)


class _Log(_Observer):
    """gem5 has one debug output. If the user has a use for it, the log goes to that file, which is read as it grows."""

    def __init__(self, layout: Layout, titles: tuple[str, str], reason: str) -> None:
        if not _FOLDER or not _m5.core.TRACING_ON:
            lack = "only a gem5 that `watch` starts can use its log" if _m5.core.TRACING_ON else "gem5.fast has no log"
            _refuse(", and ".join(filter(None, [reason, lack])))
        assert _FOLDER
        options, notes = m5.options, [f"{reason}, so its log is read, which is slower"] * bool(reason)
        for note in notes:
            _say(note)
        notes += ["TLB and DRAM misses need gem5's plug-in"] * bool(_EVENTS)
        path, is_own_file = (
            _FOLDER / f"fifo-{os.getpid()}",
            options.debug_file not in ("cout", "cerr", "stdout", "stderr"),
        )
        if options.debug_flags or is_own_file:
            path = Path(options.outdir, options.debug_file if is_own_file else "debug.log").absolute()
            notes.append(f"{path} holds gem5's debug output, with that of the flags {LOG_FLAGS}")
            path.touch() if is_own_file else path.write_text("")
        else:
            os.mkfifo(path, 0o600)
        programs = [str(Path(own).absolute()) for own in layout.programs]
        log = Log(os.getpid(), str(path), str(Path(options.outdir).absolute()), *titles, programs, notes)
        (_FOLDER / "new").write_text(json.dumps(log))
        (_FOLDER / "new").replace(_FOLDER / LOG)
        if not is_own_file:
            m5.trace.output(str(path))
        for flag in LOG_FLAGS.split(","):
            if flag in m5.debug.flags:
                m5.debug.flags[flag].enable()
        os.register_at_fork(after_in_child=self._leave)
        self._fifo = path if path.is_fifo() else None

    def mark(self, name: str) -> None:
        if self._fifo and name == "warmup_end":  # gem5 flushes each of its own lines
            self._fifo.write_text(f"{m5.curTick()}: global: pseudo_inst::resetstats(0, 0)\n")

    def _leave(self) -> None:
        self._fifo = None
        m5.trace.disable()
