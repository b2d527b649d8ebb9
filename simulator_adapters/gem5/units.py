"""What the objects in gem5's output are: from the run's config.ini if it lies there, and else from their names."""

import configparser
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simulator_adapters.gem5.layout import Layout, in_natural_order, miss_by_name
from simulator_adapters.io.trace import Trace

_CPU = re.compile(r"(?:\w*cpus?|cores?|start|switch|detailed|atomic|timing|minor|kvm|o3)_?(\d{0,4})")
_SWITCHED = re.compile(r"(?:.*o3|.*\D)(\d{0,4})")  # a library processor's own key, and then the core
_CONTROLLER = re.compile(r"(?:caches?|cntrl|controllers?|[-_])(\d{1,4})$")
_RUBY = re.compile(r"(\d{1,4}) +L(\d)Cache")


@dataclass(frozen=True)
class Unit:
    """`cpu` is the path of the CPU that holds it, if one does. `miss` is the type of its misses, should it have any."""

    core: int
    miss: str
    cpu: str = ""
    is_ruby: bool = False


def layout_beside(trace: Trace) -> Layout:
    """gem5 writes config.ini first, so one that is newer than the trace is from a later run."""
    path = trace.folder / "config.ini"
    with suppress(OSError, ValueError, KeyError, configparser.Error):
        if trace.path != "-" and (trace.is_live or path.stat().st_mtime <= Path(trace.path).stat().st_mtime):
            layout = Layout(path.read_text("latin-1"))
            if layout.periods and layout.line_bytes > 0:
                return layout
    return Layout("")


class Units:
    """Without a layout, cores are numbered as their names are, and cluster by cluster in alphabetical order."""

    def __init__(self, layout: Layout | None = None) -> None:
        self.layout = layout or Layout("")
        self._cores: dict[tuple[str, int], int] = {}
        self._private: set[str] = set()
        self._ruby_offset = 0

    def describe(self, names: Iterable[str]) -> list[Unit]:
        """Give together all the names that are known, since some are told by the others."""
        places = {name: _place(name) for name in names}
        self._ruby_offset |= any(name.endswith("L0Cache") for name in places)
        self._private |= {miss_by_name(name) for name, (cpu, _, _) in places.items() if cpu}
        for _, cluster, index in sorted(places.values(), key=lambda own: (in_natural_order(own[1]), own[2])):
            if cluster != _NO_CLUSTER and (cluster, index) not in self._cores:
                taken = set(self._cores.values())
                self._cores[cluster, index] = max(taken) + 1 if index in taken else index
        return [self._unit(name, *place) for name, place in places.items()]

    def _unit(self, name: str, cpu: str, cluster: str, index: int) -> Unit:
        if ruby := _RUBY.fullmatch(name):
            level = int(ruby[2]) + self._ruby_offset
            return Unit(int(ruby[1]) * (level == 1), f"l{level}{'d' * (level == 1)}_miss", is_ruby=True)
        cpu = next((own for own in self.layout.cores if f"{name}.".startswith(f"{own}.")), cpu)
        if cache := self.layout.caches.get(name):
            return Unit(max(cache.core, 0), cache.miss, cpu)
        miss = miss_by_name(name)
        if miss == "l2_miss" and not cpu and miss in self._private:  # a shared cache behind the cores' own
            miss = "l3_miss"
        return Unit(self.layout.cores.get(cpu, self._cores.get((cluster, index), index)), miss, cpu)


_NO_CLUSTER = "."


def _place(name: str) -> tuple[str, str, int]:
    """The path of the CPU that holds an object, that of its cluster, and its number there."""
    paths, parts = name.split("."), name.lower().split(".")
    for depth, part in enumerate(parts):
        is_wrapped = parts[depth + 1 : depth + 2] == ["core"]
        if cpu := _CPU.fullmatch(part) or (is_wrapped and _SWITCHED.fullmatch(part)):
            return ".".join(paths[: depth + 1 + is_wrapped]), ".".join(parts[:depth]), int(cpu[1] or 0)
    index = next(filter(None, map(_CONTROLLER.search, reversed(parts))), None)
    return "", _NO_CLUSTER, int(index[1]) if index else 0
