"""What a gem5 object is, from the name its user gave it."""

import re
from dataclasses import dataclass

_CPU = re.compile(r"(?:\w*cpus?|cores?|start|switch|detailed|atomic|timing|kvm)_?(\d{0,4})")
_LEVELS = {
    "l1i_miss": r"icache|l1[-_]?i|il1",
    "l1d_miss": r"dcache|l1[-_]?d|dl1",
    "l2_miss": r"l2",
    "l3_miss": r"l3|llc",
}


@dataclass(frozen=True)
class Unit:
    """`miss` is the type of its misses, should it be a cache."""

    core: int
    miss: str


class Units:
    """Numbers cores as their names do. CPUs that are switched for one another share a number."""

    def __init__(self) -> None:
        self._cores: dict[tuple[str, int], int] = {}

    def describe(self, name: str) -> Unit:
        parts = name.lower().split(".")
        own = parts[-1]
        miss = next((miss for miss, pattern in _LEVELS.items() if re.search(pattern, own)), None)
        miss = miss or re.sub(r"[-_]?\d+$", "", own)[:64] + "_miss"
        for depth, part in enumerate(parts):
            if cpu := _CPU.fullmatch(part):
                return Unit(self._number(".".join(parts[:depth]), int(cpu[1] or 0)), miss)
        index = re.search(r"(?:caches?|[-_])(\d{1,4})$", own)
        return Unit(int(index[1]) if index else 0, miss)

    def _number(self, cluster: str, index: int) -> int:
        if (cluster, index) not in self._cores:
            taken = set(self._cores.values())
            self._cores[cluster, index] = max(taken) + 1 if index in taken else index
        return self._cores[cluster, index]
