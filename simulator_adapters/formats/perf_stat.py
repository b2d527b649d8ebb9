"""The output of `perf stat -I`, plain, with `-x` or with `-j`, as a series of its counters."""

import re
from collections.abc import Iterator

from simulator_adapters.formats.intervals import Intervals
from simulator_adapters.io.trace import Lines, Trace
from streamminer.events import Batch, then_flush
from streamminer.tables.text import decoded

MAX_PLACES = 1 << 16
_TIME = r"\s*(?P<time>\d{1,9}\.\d{9})"
_PLACE = r"CPU\d+|[SN]\d+(?:-[A-Z]+\d+)*~\d+|.{1,32}?-\d+"  # a CPU; a socket, core or node, and its CPUs; a thread
_COUNT = r"(?P<count><not \w+>|\d{1,15}|\d{1,3}(?:[,.'\u2019\u202f\xa0]\d{3}){1,4})(?P<fraction>[.,]\d\d)?"
_LAYOUTS = [
    rf"{_TIME}\s+(?:(?P<place>{_PLACE})\s+)?{_COUNT}\s+(?:(?:\w+|%) +(?=[^\s#(]))?(?P<name>[^\s#(]\S*)".replace(
        "~", " +"
    ),
    rf"{_TIME}~(?:(?P<place>{_PLACE})~)?{_COUNT}~[^,;|\t]*~(?P<name>[\w.-]+/[^/]*/\w*|[^,;|\t]+)~".replace(
        "~", "[,;|\t]"
    ),
    rf'{{"interval" :{_TIME}, (?:"\w+" : "(?P<place>[^"]*)", (?:"aggregate-number" : \d+, )?)?'
    rf'"counter-value" : "{_COUNT}(?:\d{{4}})?", "unit" : "[^"]*", "event" : "(?P<name>[^"]+)"',
]
_CYCLES, _INSTRUCTIONS = r"cycles|cpu-cycles|cpu_clk_unhalted\.thread", r"instructions|inst_retired\.any"

Counts = dict[str, dict[str, int]]
"""Of one interval: by place, the count of each counter."""


def read(trace: Trace) -> Iterator[Batch]:
    run = _Run(trace)
    yield from then_flush(map(run.update, trace.lines(complete=rb".*(%\)|\}|,)")), run.finish)
    if not run.intervals.clocks:
        raise trace.error("no counter was counted: run `perf stat -I 1000`, without --metric-only")


class _Run:
    """The time of a place is the cycles counted there so far; or milliseconds, if cycles are not counted."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self.intervals = trace, Intervals()
        self._layouts = [re.compile(own, re.ASCII) for own in reversed(_LAYOUTS)]
        self._seconds, self._counts = 0.0, Counts()
        self._cores: dict[str, int] = {}
        self._has_cycles: bool | None = None

    def update(self, block: Lines) -> Batch:
        for number, line in enumerate(decoded(block.data).split("\n"), block.first_line):
            if not (match := next(filter(None, (own.match(line[:1000]) for own in self._layouts)), None)):
                if re.match(_TIME + r"[\s,;|]+(CPU\d+[\s,;|]+)?\d[^#]*$", line[:1000]) and ",,," not in line:
                    raise self._trace.error("not a counter's line: mend or remove it", number)
                continue  # a heading, a further metric, or the program's own output
            if (seconds := float(match["time"])) < self._seconds:
                raise self._trace.error("time goes back: give one run to a file", number)
            if seconds > self._seconds:
                self._close()
            self._seconds, name = seconds, match["name"].strip()
            if match["count"] == "<not supported>":
                self._trace.note(f"this machine does not count {name}")
                continue
            count = float((re.sub(r"\D", "", match["count"]) or "0") + (match["fraction"] or "").replace(",", "."))
            place = re.split(r"[\s,;|]+\d+$", match["place"] or "")[0]
            self._counts.setdefault(place, {}).setdefault(name, round(count))  # several groups may each have it
            if len(self._counts) + len(self._cores) > MAX_PLACES:
                raise self._trace.error(f"over {MAX_PLACES // 2:,} CPUs or threads: count them together", number)
        return self.intervals.release(min(self.intervals.clocks.values(), default=0))

    def finish(self) -> Batch:
        self._close()
        return self.intervals.release()

    def _close(self) -> None:
        for place, counts in self._counts.items():
            cycles, retired = _named(_CYCLES, counts), _named(_INSTRUCTIONS, counts)
            if self._has_cycles is None:
                self._has_cycles, self._trace.source.time_unit = bool(cycles), 0.0 if cycles else 0.001
            cpu = re.fullmatch(r"(?:CPU)?(\d{1,4})", place)
            core = self._cores.setdefault(place, int(cpu[1]) if cpu else len(self._cores))
            time = self.intervals.clocks.get(core, 0) + sum(map(counts.__getitem__, cycles))
            for name, count in counts.items():
                if count:
                    end = time if self._has_cycles else round(self._seconds * 1000)
                    self.intervals.add(core, end, name, count, self._has_cycles and name in retired)
        self._counts = {}


def _named(pattern: str, counts: dict[str, int]) -> list[str]:
    """The counters that add up to one quantity: one for each kind of core, or one each for user and kernel."""
    found = [match for name in counts if (match := re.fullmatch(rf"(\w+/)?(?:{pattern})(?:[:/](\w*)/?)?", name))]
    whole = [match for match in found if not re.search("[ukh]", match[2] or "")] or found
    return list({(match[1], re.sub("[^ukh]", "", match[2] or "")): match[0] for match in whole}.values())
