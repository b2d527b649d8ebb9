"""The settings that describe a machine. `simulator_adapters/builtin/machines/narrow.toml` explains each."""

from collections.abc import Mapping

from streamminer.errors import StreamMinerError

RANGES = {
    "core.width": (1, 64),
    "core.reorder_buffer": (1, 4096),
    "core.issue_queue": (1, 4096),
    "core.load_queue": (1, 4096),
    "core.store_queue": (1, 4096),
    "core.fetch_queue": (0, 1024),
    "core.in_order": (False, True),
    "core.front_end_cycles": (1, 1000),
    "core.commit_cycles": (0, 1000),
    "core.squash_width": (0, 4096),
    "core.memory_ports": (1, 64),
    "core.load_speculation": (False, True),
    "core.store_sets": (False, True),
    "core.late_stores": (False, True),
    "core.ordered_stores": (False, True),
    "core.multipliers": (1, 64),
    "core.dividers": (1, 64),
    "core.multiply_cycles": (1, 1000),
    "core.divide_cycles": (1, 1000),
    "core.float_cycles": (1, 1000),
    "core.float_multiply_cycles": (1, 1000),
    "core.float_divide_cycles": (1, 1000),
    "core.float_root_cycles": (1, 1000),
    "core.stall_cycles": (1, 1_000_000),
    "predictor.counters": (1, 1 << 24),
    "predictor.history_bits": (0, 24),
    "predictor.targets": (1, 1 << 20),
    "predictor.return_stack": (1, 1 << 16),
    "l1i.bytes": (8, 1 << 24),
    "l1i.ways": (1, 64),
    "l1i.cycles": (0, 1000),
    "l1d.bytes": (8, 1 << 24),
    "l1d.ways": (1, 64),
    "l1d.cycles": (1, 1000),
    "l1d.misses_in_flight": (1, 1024),
    "l2.bytes": (8, 1 << 28),
    "l2.ways": (1, 64),
    "l2.cycles": (1, 10_000),
    "l2.fill_cycles": (0, 10_000),
    "memory.line_bytes": (8, 4096),
    "memory.cycles": (0, 100_000),
}
POWERS_OF_TWO = ("predictor.counters", "predictor.targets", "predictor.return_stack", "memory.line_bytes")
CACHES = ("l1i", "l1d", "l2")
CACHE_SETTINGS = ("memory.line_bytes", *(f"{cache}.{name}" for cache in CACHES for name in ("bytes", "ways")))
PREDICTOR_SETTINGS = tuple(name for name in RANGES if name.startswith("predictor."))

Machine = dict[str, int]
"""Every setting in `RANGES`, by its name there."""


def check_settings(settings: Mapping[str, object], place: object) -> None:
    """Of some of a machine's settings. `place` opens the message."""
    for name, value in settings.items():
        if name not in RANGES:
            raise StreamMinerError(f"{place}: unknown setting {name}: the settings are {', '.join(RANGES)}")
        least, most = RANGES[name]
        if not isinstance(value, int) or type(value) is not type(least) or not least <= value <= most:
            wanted = "true or false" if most is True else f"a whole number from {least} to {most:,}"
            raise StreamMinerError(f"{place}: {name} is {value!r}: it must be {wanted}")
        if name in POWERS_OF_TWO and value.bit_count() != 1:
            raise StreamMinerError(f"{place}: {name} is {value}: it must be a power of two")


def check_caches(machine: Machine, place: object) -> None:
    for cache in CACHES:
        sets, rest = divmod(machine[f"{cache}.bytes"], machine[f"{cache}.ways"] * machine["memory.line_bytes"])
        if rest or sets.bit_count() != 1:
            raise StreamMinerError(f"{place}: {cache}.bytes must be {cache}.ways x memory.line_bytes x a power of two")


def machine_of(settings: Mapping[str, int]) -> Machine | None:
    """What a source says of its machine, brought into range; None unless it gives every setting."""
    if RANGES.keys() - settings.keys():
        return None
    machine = {name: type(least)(min(max(settings[name], least), most)) for name, (least, most) in RANGES.items()}
    return machine | {name: 1 << machine[name].bit_length() - 1 for name in POWERS_OF_TWO}
