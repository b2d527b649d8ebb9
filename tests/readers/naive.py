"""Slow, obvious readers: one line at a time, with regular expressions. They give lists of (time, type, ...)."""

import re
from collections import defaultdict

GEM5_LINE = re.compile(r" *(\d+): ([\w.]+): (.*)")
COMMIT = re.compile(r"Committing instruction with PC \((0x\w+)=>")
EXEC = re.compile(r"T\d+ : (0x\w+) .*?(?: A=(0x\w+))?  flags=\((.*)\)")
MISS = re.compile(r"access for (?:ReadReq|WriteReq|ReadSharedReq|ReadExReq|ReadCleanReq) \[(\w+):.* miss$")
SQUASH = re.compile(r"Squashing due to (branch|order)")
LEVELS = {"icache": "l1i_miss", "dcache": "l1d_miss", "l2": "l2_miss"}


def gem5_o3(lines, period=500):
    """Commits, loads, stores, calls, returns, misses and squashes of an O3 log, with the PC or address of each."""
    events, committed = [], None
    for line in lines:
        if not (parts := GEM5_LINE.match(line)):
            continue
        tick, name, message = parts.groups()
        if name.endswith("commit"):
            if match := COMMIT.search(message):
                committed = int(tick) // period
                events.append((committed, "commit", int(match[1], 16)))
            elif match := SQUASH.search(message):
                events.append((int(tick) // period, "mispredict" if match[1] == "branch" else "load_misspeculation", 0))
        elif name.endswith("cpu"):
            if committed is not None and (match := EXEC.match(message)):
                for flag in ("Load", "Store", "Call", "Return"):
                    if "Is" + flag in match[3]:
                        events.append((committed, flag.lower(), int(match[2] or match[1], 16)))
            committed = None
        elif match := MISS.match(message):
            events.append((int(tick) // period, LEVELS[name.rpartition(".")[2]], int(match[1], 16)))
    return events


def pipeview_commits(lines, period=500):
    retired = []
    for line in lines:
        if match := re.match(r"O3PipeView:fetch:\d+:(\w+):\d+:(\d+):", line):
            pc, sequence = int(match[1], 16), int(match[2])
        elif match := re.match(r"O3PipeView:retire:([1-9]\d*)", line):
            retired.append((sequence, int(match[1]) // period, pc))
    commits = []
    for _, cycle, pc in sorted(retired):
        commits.append((cycle, "commit", pc))
    return commits


def kanata(lines):
    """Commits and the RSD core's misses."""
    labels = {"i-cache-miss": "l1i_miss", "D$-miss": "l1d_miss", "Br-pred-miss": "mispredict"}
    cycle, pcs, found = 0, {}, {}
    for line in lines:
        command, *fields = line.rstrip("\n").split("\t")
        if command in ("C", "C="):
            cycle = int(fields[0]) + (cycle if command == "C" else 0)
        elif command == "L" and fields[1] == "0":
            pcs.setdefault(fields[0], int(re.match(r"\w+", fields[2])[0], 16))
        elif command == "L":
            for label, name in labels.items():
                if label in fields[2]:
                    found[cycle, name, fields[0]] = None
        elif command == "R" and int(fields[2]) == 0:
            found[cycle, "commit", fields[0]] = None
    return [(cycle, name, pcs.get(number, 0)) for cycle, name, number in found]


def vcd_samples(lines, clock, codes):
    """For each rising edge of the signal with the code `clock`, the text of each of `codes` just before it."""
    values, before, samples = defaultdict(lambda: "x"), defaultdict(lambda: "x"), []
    for line in lines:
        if re.fullmatch(r"#\d+\s*", line):
            before.update({code: values[code] for code in (clock, *codes)})
        elif match := re.fullmatch(r"b(\w+) (\S+)\s*|([01xz])(\S+)\s*", line):
            value, code = match[1] or match[3], match[2] or match[4]
            values[code] = value
            if code == clock and value == "1" and before[clock] == "0":
                samples.append([before[code] for code in codes])
    return samples


def block_vectors(lines):
    events, retired = [], 0
    for line in lines:
        if line.startswith("T"):
            pairs = [(int(block), int(count)) for block, count in re.findall(r":(\d+):(\d+)", line)]
            retired += sum(count for _, count in pairs)
            events += [(retired, block, count) for block, count in pairs]
    return events


def statistics(lines):
    """Each dump, as a dictionary of its rows."""
    dumps = []
    for line in lines:
        if "Begin Simulation Statistics" in line:
            dumps.append({})
        elif match := re.match(r"([\w.:]+) +(\d+) ", line):
            dumps[-1][match[1]] = int(match[2])
    return dumps


def commits(tracer, lines):
    """The cycle, PC and word of each line of an RTL core's log."""
    pattern = {
        "ibex": r"\s*\d+\s+(\d+)\s+(\w+)\s+(\w+)",
        "cva6": r"\s*\d+ns\s+(\d+) \w (\w+) \d (\w+)",
        "dasm": r"\s*(\d+) (\w+) \w \((\w+)",
        "rocket": r"C\d+:\s+(\d+) \[1\] pc=\[(\w+).*inst=\[(\w+)",
    }[tracer]
    return [(int(own[1]), int(own[2], 16), int(own[3], 16)) for own in map(re.compile(pattern).match, lines)]


def maden_cycles(lines):
    events, retired = [], 0.0
    for cycle, line in enumerate(lines):
        *types, ipc = line.split()
        events += [(cycle, name) for name in types]
        retired += float(ipc)
    return events, retired


def maden_blocks(lines):
    return [(number, letter) for number, line in enumerate(lines, 1) for letter in line.strip()]
