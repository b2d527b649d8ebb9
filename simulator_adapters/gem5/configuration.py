"""Describes the first detailed core of gem5's config.ini as a machine. It runs inside gem5 too: standard library only.

The cycles that are added to gem5's own latencies are those of its pipeline and ports, as pointer chases show them.
"""

from __future__ import annotations

from configparser import ConfigParser
from re import sub

_UNLIMITED = 4096
_LATENCIES = {
    "multiply": "IntMult",
    "divide": "IntDiv",
    "float": "FloatAdd",
    "float_multiply": "FloatMult",
    "float_divide": "FloatDiv",
    "float_root": "FloatSqrt",
}
_RUBY_CYCLES = {"l1d.cycles": 3, "l2.cycles": 20, "l2.fill_cycles": 0, "memory.cycles": 100}
"""Only a start: Ruby's depend on its protocol and network."""


class _Object:
    """A section. What it lacks is empty, so that a path through other kinds of object leads nowhere."""

    def __init__(self, sections: ConfigParser, name: str) -> None:
        self._sections, self.name = sections, name
        self.values = dict(sections[name]) if sections.has_section(name) else {}
        self.kind = self.values.get("type", "")

    def number(self, key: str, default: int = 0) -> int:
        return int(words[0]) if (words := self.values.get(key.lower(), "").split()) and words[0].isdigit() else default

    def linked(self, key: str) -> list[_Object]:
        return [_Object(self._sections, name) for name in self.values.get(key.lower(), "").split()]

    def __getitem__(self, key: str) -> _Object:
        return next(iter(self.linked(key)), None) or _Object(self._sections, "")

    def peers(self, port: str) -> list[_Object]:
        return [_Object(self._sections, sub(r"\.[^.]*$", "", own.name)) for own in self.linked(port)]

    @property
    def ticks(self) -> int:
        """Of its clock."""
        domain = self["clk_domain"]
        return domain.number("clock") or (domain.number("clk_divider") and domain.number("clk_divider") * domain.ticks)


def settings_of(text: str) -> dict[str, int]:
    """Every setting of a machine file; none if no core is O3 or Minor.

    It adds `latencies_vary` where those of misses cannot be read off the file, so that re-timing measures them.
    """
    sections = ConfigParser(interpolation=None, strict=False, delimiters="=")
    sections.read_string(text)
    objects = [_Object(sections, name) for name in sections.sections()]
    cores = [own for own in objects if own.kind.endswith(("O3CPU", "MinorCPU"))]
    if not cores:
        return {}
    core = min(cores, key=lambda own: "O3" not in own.kind)
    wired = next((own for own in (core, *objects) if "dcache_port" in own.values), core)  # until it is switched in
    pipeline = _out_of_order(core) if "O3" in core.kind else _in_order(core)
    line_bytes = next((own.number("cache_line_size") for own in objects if "cache_line_size" in own.values), 64)
    memory = _memory(wired, objects, core.ticks or 1)
    pipeline["core.ordered_stores"] = core.values.get("needstso") == "true"
    return {"memory.line_bytes": line_bytes, "core.stall_cycles": 8, **pipeline, **_predictor(core), **memory}


def _out_of_order(core: _Object) -> dict[str, int]:
    queues = core.linked("instQueues") or [core]
    units = [unit for queue in queues for unit in queue["fuPool"].linked("FUList")]
    operations = [(unit.number("count"), own) for unit in units for own in unit.linked("opList")]

    def count(kind: str) -> int:
        return max(sum(count for count, own in operations if own.values.get("opclass") == kind), 1)

    latencies = {own.values.get("opclass"): own.number("opLat") for _, own in operations}
    stages = ("fetch", "decode", "rename", "dispatch", "issue", "wb", "commit")
    delays = ("fetchToDecodeDelay", "decodeToRenameDelay", "renameToIEWDelay", "iewToCommitDelay", "commitToFetchDelay")
    return {
        "core.width": min(core.number(f"{stage}Width", 8) for stage in stages),
        "core.reorder_buffer": core.number("numROBEntries"),
        "core.issue_queue": sum(own.number("numIQEntries") or own.number("numEntries") for own in queues),
        "core.load_queue": core.number("LQEntries"),
        "core.store_queue": core.number("SQEntries"),
        "core.fetch_queue": core.number("fetchQueueSize"),
        "core.in_order": False,
        "core.front_end_cycles": sum(core.number(name, 1) for name in delays),
        "core.commit_cycles": core.number("renameToIEWDelay", 2) + core.number("commitToRenameDelay", 1) + 2,
        "core.squash_width": core.number("squashWidth", _UNLIMITED),
        "core.memory_ports": count("MemRead"),
        "core.multipliers": count("IntMult"),
        "core.dividers": count("IntDiv"),
        **dict.fromkeys(("core.load_speculation", "core.store_sets", "core.late_stores"), True),
        **{f"core.{name}_cycles": latencies.get(kind) or 1 for name, kind in _LATENCIES.items()},
    }


def _in_order(core: _Object) -> dict[str, int]:
    units = core["executeFuncUnits"].linked("funcUnits")
    latencies = {
        own.values.get("opclass"): unit.number("opLat")
        for unit in units
        for own in unit["opClasses"].linked("opClasses")
    }
    return {
        "core.width": core.number("executeIssueLimit", 2),
        "core.reorder_buffer": core.number("executeInputBufferSize", 7),
        **dict.fromkeys(("core.issue_queue", "core.load_queue"), _UNLIMITED),
        "core.store_queue": core.number("executeLSQStoreBufferSize", 5),
        "core.fetch_queue": 16,
        "core.front_end_cycles": 5,
        "core.commit_cycles": 0,
        "core.squash_width": 0,
        "core.memory_ports": core.number("executeMemoryIssueLimit", 1),
        **dict.fromkeys(("core.multipliers", "core.dividers"), 1),
        **dict.fromkeys(("core.in_order", "core.load_speculation", "core.store_sets", "core.late_stores"), True),
        **{f"core.{name}_cycles": latencies.get(kind) or 1 for name, kind in _LATENCIES.items()},
    }


def _predictor(core: _Object) -> dict[str, int]:
    """The nearest built-in one."""
    unit = core["branchPred"]
    directions = unit["conditionalBranchPred"] if unit["conditionalBranchPred"].kind else unit
    is_local = directions.kind == "LocalBP"
    counters = directions.number("localPredictorSize") // 2 if is_local else directions.number("globalPredictorSize")
    return {
        "predictor.counters": counters or 1 << 16,
        "predictor.history_bits": 0 if is_local else (counters or 1 << 16).bit_length() - 1,
        "predictor.targets": unit["btb"].number("numEntries") or unit.number("BTBEntries", 4096),
        "predictor.return_stack": unit["ras"].number("numEntries") or unit.number("RASSize", 16),
    }


def _memory(core: _Object, objects: list[_Object], ticks: int) -> dict[str, int]:
    instruction, data = (_path(core, port) for port in ("icache_port", "dcache_port"))
    caches = [own for own in data if "tag_latency" in own.values]
    l1i = next((own for own in instruction if "tag_latency" in own.values), None)
    if not caches or not l1i:
        ruby = {own.name.lower(): own for own in objects if own.kind == "RubyCache"}
        shapes = [
            next((own for name, own in ruby.items() if any(word in name for word in words)), core["none"])
            for words in (("l1i", "icache"), ("l1d", "dcache"), ("l2",))
        ]
        requests = data[0].number("max_outstanding_requests", 16) if data else 16
        return (
            _shapes(*shapes)
            | _RUBY_CYCLES
            | {"l1i.cycles": 1, "l1d.misses_in_flight": requests, "latencies_vary": True}
        )

    def cycles_until(last: _Object) -> float:
        """From the core's request to the answer of `last`."""
        total = 0.0
        for own in data[: data.index(last) + 1]:
            look_up, read = own.number("tag_latency"), own.number("data_latency")
            hit = look_up + read if own.values.get("sequential_access") == "true" else max(look_up, read)
            crossing = own.number("frontend_latency") + own.number("forward_latency") + own.number("header_latency")
            crossing += own["snoop_filter"].number("lookup_latency")
            total += (hit if own is last else look_up + crossing + own.number("response_latency")) * own.ticks
        dram, waits = last["dram"], ("static_frontend_latency", "static_backend_latency", "latency")
        total += sum(map(last.number, waits)) + sum(map(dram.number, ("tRCD", "tCL", "tBURST")))
        return total / ticks

    first, second, memory = (cycles_until(own) for own in (caches[0], caches[:2][-1], data[-1]))
    fill = round(caches[1].number("response_latency") * caches[1].ticks / ticks) if len(caches) > 1 else 0
    return _shapes(l1i, caches[0], caches[:2][-1]) | {
        "l1i.cycles": l1i.number("tag_latency") - 1,
        "l1d.cycles": round(first) + 1,
        "l1d.misses_in_flight": caches[0].number("mshrs"),
        "l2.cycles": round(second - first if len(caches) > 1 else memory - first) - 1,
        "memory.cycles": max(round(memory - second) - fill - 2, 0) * (len(caches) > 1),
        "l2.fill_cycles": fill,
        "latencies_vary": len(caches) > 2 or data[-1].kind != "SimpleMemory",
    }


def _shapes(*caches: _Object) -> dict[str, int]:
    named = zip(("l1i", "l1d", "l2"), caches, strict=True)
    keys = (("bytes", "size", 1 << 15), ("ways", "assoc", 8))
    return {f"{name}.{ours}": own.number(theirs, usual) for name, own in named for ours, theirs, usual in keys}


def _path(core: _Object, port: str) -> list[_Object]:
    """The objects from a port of the core to the memory."""
    path = core.peers(port)[:1]
    while path and len(path) < 16:
        below = [own for name in ("mem_side", "mem_side_ports", "mem_side_port") for own in path[-1].peers(name)]
        below = [own for own in below if own.kind.endswith(("Cache", "XBar", "Memory", "Ctrl", "Monitor"))]
        if not below:
            break
        path.append(below[0])
    return path
