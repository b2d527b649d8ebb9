"""What each object of a gem5 run is, from its config.ini. It also runs inside gem5, so it imports little."""

from __future__ import annotations

import configparser
import re
from collections.abc import Iterator
from dataclasses import dataclass

SHARED = -1
_LEVELS = {
    "l1i_miss": r"icache|l1[-_]?i|il1",
    "l1d_miss": r"dcache|l1[-_]?d|dl1|l1(?!\d)",
    "l2_miss": r"l2",
    "l3_miss": r"l3|llc|hnf",
}
_OUTWARD_PORTS = ("mem_side", "mem_side_ports", "mem_side_port")


def miss_by_name(path: str) -> str:
    """The type of a cache's misses. One that is just called `cache` goes by the objects that hold it."""
    parts = path.lower().split(".")
    for part in reversed(parts if parts[-1] in ("cache", "cachememory") else parts[-1:]):
        for miss, pattern in _LEVELS.items():
            if re.search(pattern, part):
                return miss
    return re.sub(r"[-_]?\d+$", "", parts[-1])[:64] + "_miss"


@dataclass(frozen=True)
class Cache:
    """`miss` is the type of its misses, and `core` may be `SHARED`. Only Ruby's have a `controller`."""

    miss: str
    core: int
    controller: str = ""


class Layout:
    """
    Attributes:
        objects: the parameters of each object, by its path.
        cores: the core of each CPU. CPUs that are switched for one another share a number.
        caches: inner levels first.
    """

    def __init__(self, config: str) -> None:
        parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=",))
        parser.optionxform = str  # type: ignore[assignment, method-assign]
        parser.read_string(config)
        self.objects = {path: dict(parser[path]) for path in sorted(parser.sections(), key=in_natural_order)}
        self.cores = self._cores()
        caches = {**self._classic_caches(), **self._ruby_caches()}
        self.caches = dict(sorted(caches.items(), key=lambda pair: (pair[1].miss[:2], pair[1].miss != "l1i_miss")))

    def values(self, parameter: str, paths: list[str] | None = None) -> list[str]:
        """The distinct words of a parameter, in all objects or in those of a list."""
        owners = [self.objects.get(path, {}) for path in (self.objects if paths is None else paths)]
        return list(dict.fromkeys(word for own in owners for word in own.get(parameter, "").split()))

    @property
    def line_bytes(self) -> int:
        return int([*self.values("cache_line_size"), "64"][0])

    @property
    def periods(self) -> list[int]:
        """The ticks that a cycle of a CPU may last."""
        return [period for period in map(int, self.values("clock", self.values("clk_domain", [*self.cores]))) if period]

    @property
    def programs(self) -> list[str]:
        """The files that the processes run, or else the kernel."""
        processes = [self.objects.get(path, {}) for path in self.values("workload", [*self.cores])]
        files = [own.get("executable") or own.get("cmd", "").partition(" ")[0] for own in processes]
        return list(dict.fromkeys(filter(None, files))) or self.values("object_file") or self.values("bootloader")

    def _cores(self) -> dict[str, int]:
        cpus = {path: own for path, own in self.objects.items() if own.keys() >= {"cpu_id", "numThreads"}}
        cpus = {path: own for path, own in cpus.items() if "exitOnError" not in own}  # not another's checker
        places = {path: (own.get("system", ""), int(own["cpu_id"])) for path, own in cpus.items()}
        running = sorted((path for path in cpus if cpus[path].get("switched_out") != "true"), key=places.__getitem__)
        cores = {path: core for core, path in enumerate(running)}
        by_place = {places[path]: core for path, core in cores.items()}
        return {path: cores.get(path, by_place.get(places[path], 0)) for path in cpus}

    def _peers(self, path: str, *ports: str) -> list[str]:
        return [peer.rpartition(".")[0] for port in ports for peer in self.values(port, [path])]

    def _outward(self, path: str, passed: tuple[str, ...] = ()) -> Iterator[tuple[str, int]]:
        """Each classic cache on the way from `path` to memory, with its level."""
        own = self.objects.get(path, {})
        if path not in passed and "Bridge" not in own.get("type", ""):
            if "mshrs" in own:
                yield path, 1 + sum("mshrs" in self.objects[earlier] for earlier in passed)
            for peer in self._peers(path, *_OUTWARD_PORTS):
                yield from self._outward(peer, (*passed, path))

    def _classic_caches(self) -> dict[str, Cache]:
        """A cache's level is its place between a CPU and memory, whatever its name."""
        misses = {path: miss_by_name(path) for path, own in self.objects.items() if "mshrs" in own}
        cores: dict[str, set[int]] = {path: set() for path in misses}
        for cpu, core in self.cores.items():
            walkers = [(path, "port") for path in self.objects if path.startswith(f"{cpu}.mmu.")]
            for owner, port in (*walkers, (cpu, "icache_port"), (cpu, "dcache_port")):
                for path, level in (found for peer in self._peers(owner, port) for found in self._outward(peer)):
                    cores[path].add(core)
                    if owner == cpu:
                        misses[path] = f"l{level}{port[0] * (level == 1)}_miss"
        return {path: Cache(misses[path], min(own) if len(own) == 1 else SHARED) for path, own in cores.items()}

    def _ruby_caches(self) -> dict[str, Cache]:
        sequencers = {
            peer: core for cpu, core in self.cores.items() for peer in self._peers(cpu, "icache_port", "dcache_port")
        }
        controllers = {path: own for path, own in self.objects.items() if "transitions_per_cycle" in own}
        starts_at_zero = any("L0Cache" in own["type"] for own in controllers.values())
        caches = {}
        for controller, own in controllers.items():
            core = sequencers.get(own.get("sequencer", ""), SHARED)
            for parameter, path in own.items():
                if self.objects.get(path, {}).get("type") == "RubyCache":
                    miss = miss_by_name(path if parameter.startswith("cache") else parameter)
                    if starts_at_zero and (level := re.search(r"L([12])Cache", own["type"])):
                        miss = f"l{int(level[1]) + 1}_miss"
                    elif core != SHARED and miss not in _LEVELS:
                        miss = "l1d_miss"
                    caches[path] = Cache(miss, core, controller)
        return caches


def in_natural_order(name: str) -> list[object]:
    """A key that sorts `cpu2` before `cpu10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,9})", name))]
