"""Made-up snapshots, and a feed of them. `python fakes.py STATE` shows it in the dashboard."""

import math
import sys
import time
from dataclasses import replace
from itertools import product

from streamminer.options import Measure, Query
from streamminer.results.comparison import Change, Comparison, EpisodeChange, Pair, RuleChange
from streamminer.results.cycles import Place
from streamminer.results.episodes import Cost, Detail, EpisodeRow, Mined, PatternRow, Rule
from streamminer.results.phases import Forecast, Phase, Phases, Record
from streamminer.results.run import Alert, Snapshot

TYPES = ("l1d_miss", "stall", "mispredict", "branch_backward")
AWKWARD = ("<script>document.title='run'</script>", "$x^2$ [bold]b[/]", "缓存未命中", "\x1b[2J\x1b]0;owned\x07")
CYCLES = 1_000_000


def snapshot(query=None, types=TYPES, **changes):
    query = query or Query()
    episodes = [episode for length in (2, 3, 1) for episode in product(types, repeat=length)]
    rows = [_row(rank, episode, types) for rank, episode in enumerate(episodes)]
    rows = [
        row
        for row in rows
        if any(query.containing in name for name in row.episode)
        and row.episode[0] in (query.first or types)
        and row.episode[-1] in (query.last or types)
    ]
    rows.sort(key=lambda row: row.count if query.sort == "count" else row.surprise, reverse=not query.ascending)
    rows.sort(key=lambda row: row.episode != query.opened)
    rules = [Rule(row.episode[:-1], row.episode, 1 / (1 + n / 9), row.count, 2.5) for n, row in enumerate(rows)]
    rules = [rule for rule in rules if rule.before and query.opened in (None, rule.before, rule.episode)]
    patterns = (PatternRow("storm", " & ".join(types[:2]), 321, 0.01),)
    measure = query.measure or Measure()
    order = query.sort.replace("default", "surprise")
    mined = Mined(
        measure, query.span, 0, CYCLES - 1, CYCLES, len(rows), tuple(rows), tuple(rules), patterns, order=order
    )
    made = Snapshot(
        name=f"{types[0]}.elf",
        machine="narrow",
        state="running",
        events=2_500_000,
        first_cycle=0,
        last_cycle=CYCLES - 1,
        events_per_second=4.2e6,
        totals={name: 1_000_000 - 250_000 * rank for rank, name in enumerate(types)},
        origins={types[0]: "modelled"},
        instructions=800_000,
        ipc=0.8,
        ipc_history=tuple((cycle, (0.3, 1.4, 0.7)[cycle // 125_000 % 3]) for cycle in range(0, CYCLES, 5000)),
        results=(mined,),
        phases=_phases(types),
        query=query,
    )
    return replace(made, **changes)


def _row(rank, episode, types):
    function = f"walk_{types[0]}"
    detail = Detail(
        pcs=(Place(0x1040, function, 0.7), Place(0x2000, None, 0.3)),
        functions=(Place(None, function, 0.7),),
        cost=Cost(0.31, 1.2, 250_000 / (rank + 1)),
        history=tuple((cycle, 20 + 20 * math.sin(rank + cycle / 9e4)) for cycle in range(0, CYCLES, 10_000)),
    )
    count = 1000 + rank * 7919 % 9000
    trend = tuple(float((rank + step * step) % 7) for step in range(16))
    upper = count + 50 if rank == 2 else None
    return EpisodeRow(episode, count, count / CYCLES, upper, 9 / (rank + 1), 500 - rank, trend, rank - 3.5, detail)


def _phases(types):
    phases = tuple(
        Phase(number, share, ipc, 12.5, ((types[0], 40.0),), ((f"{name}_{types[1]}", 0.9),), (types[:2],))
        for number, (name, share, ipc) in enumerate((("chase", 0.375, 0.3), ("sum", 0.375, 1.4), ("sort", 0.25, 0.7)))
    )
    return Phases(
        phases=phases,
        intervals=100,
        timeline=tuple((start, start + 124_999, start // 125_000 % 3) for start in range(0, CYCLES, 125_000)),
        forecast=Forecast(1, 2, 0.62, 1.4, 2, 0.7),
        records=(Record("streamminer", 99, 7, 5, 1),),
        cycles_since_new_behaviour=750_000,
        transitions=((0.92, 0.08, 0.0), (0.02, 0.92, 0.06), (0.08, 0.0, 0.92)),
        emission_labels=types[:3],
        emissions=((0.9, 0.1, 0.0), (0.0, 1.0, 0.0), (0.2, 0.1, 0.7)),
    )


def comparison(types=TYPES):
    def change(name, before, after):
        return Change(name, 1000, 0.5, 1000 / before, 1000 / after, before, after, after / before, types[2])

    parts = (change(f"chase_{types[0]}", 0.2, 0.2), change(f"sum_{types[1]}", 0.9, 2.7))
    episodes = (EpisodeChange(types[:2], 12.0, 14.0, 3000.0, 3500.0, parts[0].name),)
    timeline = tuple((start, *((0.2, 0.2, 0), (0.9, 2.7, 1))[start // 250 % 2]) for start in range(0, 1000, 10))
    overall = change("overall", 0.15, 0.18)
    pair = Pair(types[0], types[0], overall, types[2], types[3], timeline, *[parts] * 3, *[episodes] * 3)
    return Comparison((pair,), (RuleChange(types[:1], types[:2], "same", 4, 0.8),))


class Feed:
    stopped = False

    """Answers a question only on `step`, as a busy miner would. Each step adds 1,000 events."""

    def __init__(self, **changes):
        self.query = Query(show="surprising")
        self.changes = changes
        self.steps = 0
        self.step()

    def step(self):
        self.steps += 1
        self._latest = snapshot(self.query, **{"events": 1000 * self.steps} | self.changes)

    def latest(self):
        return self._latest

    def ask(self, query):
        self.query = query


class RunningFeed(Feed):
    stepped = 0.0

    def latest(self):
        if time.monotonic() > self.stepped + 0.25:
            self.stepped = time.monotonic()
            self.step()
        return self._latest


STATES = {
    "running": {},
    "awkward": {"types": AWKWARD, "notes": AWKWARD, "alerts": (Alert(AWKWARD[3], 5000, 12.5, 10),)},
    "waiting": {"state": "waiting", "events": 0, "results": (), "phases": None, "ipc_history": ()},
    "disconnected": {"state": "disconnected", "final": True, "complete": False, "notes": ("the simulator died",)},
    "finished": {"state": "finished", "final": True},
    "empty": {"state": "finished", "final": True, "events": 0, "results": (), "phases": None, "totals": {}},
}

if __name__ == "__main__":
    from streamminer.views.dashboard import show

    show(RunningFeed(**STATES[sys.argv[1]]))
    print("the dashboard returned")
