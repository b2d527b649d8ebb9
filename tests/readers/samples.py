"""Small traces of every format, made up for the tests, and ways to read them."""

import random
import struct
from collections import Counter

from simulator_adapters import open_trace
from streamminer.errors import StreamMinerError
from streamminer.events import Batch


def events(batch, *columns):
    """(time, type name, *columns) of each event."""
    extra = [getattr(batch, name).tolist() for name in columns]
    return list(zip(batch.times.tolist(), (batch.names[kind] for kind in batch.types), *extra, strict=True))


def totals(batch):
    return Counter(name for _, name in events(batch))


def load(path, **options):
    """The stream, read to its end, and all its events as one batch."""
    stream = open_trace(path, **options)
    batch = Batch.join([batch for batch in stream if len(batch)])
    assert (batch.times[1:] >= batch.times[:-1]).all()
    return stream, batch


def until_refused(path, **options):
    """The events that came before the error, and its message."""
    batches = []
    try:
        batches.extend(open_trace(path, **options))
    except StreamMinerError as error:
        return events(Batch.join(batches)), str(error)
    raise AssertionError("the trace was not refused")


LOOP = [
    (0x1000, "c_lw a5, 0(a3)", "MemRead", "IsInteger|IsLoad"),
    (0x1002, "addi a5, a5, 1", "IntAlu", "IsInteger"),
    (0x1006, "sw a5, 0(a3)", "MemWrite", "IsInteger|IsStore"),
    (0x100A, "beq a5, a0, 64", "IntAlu", "IsInteger|IsControl|IsDirectControl|IsCondControl"),
    (0x100E, "jal ra, 242", "IntAlu", "IsInteger|IsControl|IsDirectControl|IsUncondControl|IsCall"),
    (0x1100, "c_jr ra", "IntAlu", "IsInteger|IsControl|IsIndirectControl|IsUncondControl|IsReturn"),
    (0x1012, "bne a5, a1, -18", "IntAlu", "IsInteger|IsControl|IsDirectControl|IsCondControl"),
]


def loop_totals(rounds):
    """The last branch of the last round goes nowhere known."""
    once = dict.fromkeys(("load", "store", "branch_not_taken", "call", "return"), rounds)
    return {"commit": len(LOOP) * rounds, **once, "branch_backward": rounds - 1}


def gem5_o3(rounds=40, cpu="system.cpu", seed=1):
    """Each load misses in both levels while in flight; every fifth round ends in a misprediction."""
    rng, lines, cycle = random.Random(seed), [], 100

    def say(name, message, at=None):
        lines.append(f"{(cycle if at is None else at) * 500:7d}: {name}: {message}\n")

    for sequence in range(rounds * len(LOOP)):
        turn, (pc, text, kind, flags) = sequence // len(LOOP), LOOP[sequence % len(LOOP)]
        fetched, offset = cycle - 5, 0x40 * turn % 0x1000
        if kind == "MemRead":
            say(f"{cpu}.dcache", f"access for ReadReq [{0x7000 + offset:x}:{0x7003 + offset:x}] miss")
            say("system.l2", f"access for ReadSharedReq [{0x7000 + offset:x}:{0x703F + offset:x}] miss")
            say("system.l2", "access for WritebackDirty [9000:903f] miss")
            cycle += 20
        cycle += rng.choice([0, 1, 1, 2])
        say(f"{cpu}.icache", "access for ReadReq [0:3f] IF hit state: 6 (E) writable: 1")
        say(f"{cpu}.commit", f"[tid:0] [sn:{sequence}] Committing instruction with PC ({pc:#x}=>{pc + 4:#x}).(0=>1)")
        address = f" A={0x23000 + offset:#x}" if kind.startswith("Mem") else ""
        say(cpu, f"T0 : {pc:#x} @main+2    : {text:26} : {kind} :  D=0x{7:016x}{address}  flags=({flags})", fetched)
        if pc == 0x1012 and turn % 5 == 0:
            say(f"{cpu}.commit", f"[tid:0] Squashing due to branch mispred PC:{pc:#x} [sn:{sequence}]")
    return "".join(lines)


def pipeview(rounds=40, shuffle=6, seed=1):
    """Instruction `n` retires in cycle `n + 20`; a squashed one follows each round. Records come out of order."""
    rng, records = random.Random(seed), []
    for number in range(rounds * (len(LOOP) + 1)):
        is_squashed = number % (len(LOOP) + 1) == len(LOOP)
        pc, text = (0x1016, "nop") if is_squashed else LOOP[number % (len(LOOP) + 1)][:2]
        stages = ("decode", "rename", "dispatch", "issue", "complete")
        record = f"O3PipeView:fetch:{(number + 10) * 500}:0x{pc:08x}:0:{number + 1}:{text}\n"
        record += "".join(f"O3PipeView:{stage}:{(number + 11 + at) * 500}\n" for at, stage in enumerate(stages))
        record += f"O3PipeView:retire:{0 if is_squashed else (number + 20) * 500}:store:0\n"
        records.append((number + rng.uniform(0, shuffle), record))
    return "".join(record for _, record in sorted(records))


def statistics(dumps, reset=True):
    """Each dump is (instructions, data misses) over 1,000 cycles."""
    text, instructions, misses = "", 0, 0
    for number, (retired, missed) in enumerate(dumps, 1):
        instructions, misses = (retired, missed) if reset else (instructions + retired, misses + missed)
        spans = 1 if reset else number
        rows = {
            "simTicks": 500_000 * spans,
            "finalTick": 500_000 * number,
            "system.clk_domain.clock": 1000,
            "system.cpu_clk_domain.clock": 500,
            "system.cpu.numCycles": 1000 * spans,
            "system.cpu.ipc": "nan",
            "system.cpu.commitStats0.numInsts": instructions,
            "system.cpu.executeStats0.numLoadInsts": 77,
        } | ({"system.cpu.dcache.demandMisses::total": misses} if misses else {})
        text += "\n---------- Begin Simulation Statistics ----------\n"
        text += "".join(f"{name:50} {value:>10}     # a comment\n" for name, value in rows.items())
        text += "\n---------- End Simulation Statistics   ----------\n"
    return text


KANATA = (
    "Kanata\t0004\nC=\t-1\nC\t1\n"
    "I\t0\t4\t0\nS\t0\t0\tF\nL\t0\t1\ti-cache-miss\\n\nL\t0\t2\ti-cache-miss\\n\nC\t3\n"
    "I\t1\t5\t0\nI\t2\t6\t0\nI\t3\t7\t0\nL\t0\t0\t00001000: lw a0, 0x0(a5)\n"
    "L\t1\t0\t00001004: bne a0, zero, 0x10\n"
    "C\t  2\t\nR\t0\t0\t0\nL\t1\t1\tBr-pred-miss-ex\nC\t1\nR\t2\t1\t1\nR\t3\t1\t1\nL\t2\t0\t00001008: nop\n"
    "R\t1\t1\t0\nC\t1\n"
    "I\t4\t8\t0\nI\t5\t9\t0\nC\t2\nR\t4\t2\t0\nL\t4\t0\t00001014: add a0, a0, a1\nW\t5\t4\t0\n"
)

VCD = """$date today $end
$scope module top $end
$var wire 1 ! clk $end
$var wire 1 # valid $end
$var reg 8 b address [7:0] $end
$scope module core $end
$var wire 1 ! clk $end
$var wire 1 # valid $end
$var wire 1 $a ready $end
$var wire 8 % address [7:0] $end
$upscope $end
$upscope $end
$enddefinitions $end
$comment 1! #99 $end
#0
$dumpvars 0! x# 0$a bxx b b0 % $end
#5
1!
1#
b101 b
#10
0!
#15
1$a
1!
#20
0!
#25 1! 0#
b1z b
#30
0!
#35
1!
"""
SIGNALS = ["request=valid @ top.address", "idle=!valid", "done=valid & ready | top.address==0x7"]

HEARTBEATS = """*** ChampSim Multicore Out-of-Order Simulator ***
Heartbeat CPU 0 instructions: 1000 cycles: 500 heartbeat IPC: 2 cumulative IPC: 2 (Simulation time: 0 hr 0 min 1 sec)
Warmup complete CPU 0 instructions: 1000 cycles: 500 (Simulation time: 0 hr 0 min 1 sec)
Warmup complete CPU 1 instructions: 300 cycles: 200 (Simulation time: 0 hr 0 min 1 sec)
Heartbeat CPU 0 instructions: 2001 cycles: 1500 heartbeat IPC: 1 cumulative IPC: 1 (Simulation time: 0 hr 0 min 2 sec)
Heartbeat CPU 1 instructions: 1002 cycles: 900 heartbeat IPC: 1.1 cumulative IPC: 1 (Simulation time: 0 hr 0 min 2 sec)
Finished CPU 0 instructions: 1500 cycles: 1300 cumulative IPC: 1.154 (Simulation time: 0 hr 0 min 3 sec)
Heartbeat CPU 0 instructions: 3000 cycles: 2500 heartbeat IPC: 1 cumulative IPC: 1 (Simulation time: 0 hr 0 min 3 sec)
Simulation finished CPU 1 instructions: 1500 cycles: 2400 cumulative IPC: 0.625 (Simulation time: 00 hr 00 min 04 sec)
"""

PERF_STAT = "#           time             counts unit events\n" + "".join(
    f"""     {second}.000312000              43.91 msec task-clock                       #    0.439 CPUs utilized
     {second}.000312000          3,000,000      cycles:u                         #    3.000 GHz      (75.00%)
     {second}.000312000          {retired:9,}      instructions:u                   #    2.00  insn per cycle
     {second}.000312000                                                          #    0.10  stalled cycles per insn
     {second}.000312000      <not counted>      cache-misses                                         (0.00%)
"""
    for second, retired in enumerate((6_000_000, 600_000, 900), 1)
)

COMMIT_LINES = {
    "ibex": lambda cycle, pc, word, address: (
        f"{cycle * 2:15}\t{cycle:10}\t{pc:08x}\t{word:0{8 if word & 3 == 3 else 4}x}\tlw\tx10,0(x11)\t x10=0x00000001"
        + f" PA:0x{address:08x} load:0x00000000" * bool(address)
    ),
    "cva6": lambda cycle, pc, word, address: (
        f"{cycle * 20:8}ns {cycle:8} M {pc:08x} 0 {word:08x} lw a0, 0(a1)    a0  :0000000000000001"
        + f" VA: {address:016x} PA: {address + 4096:014x}" * bool(address)
    ),
    "dasm": lambda cycle, pc, word, address: f"{cycle:20} {pc:#x} M (0x{word:08x}) DASM({word:08x})",
    "rocket": lambda cycle, pc, word, base: (
        f"C0: {cycle % 2**32:10} [1] pc=[{pc:08x}] W[r10=00000001][1] R[r11={base:08x}] R[r 0=00000000] "
        f"inst=[{word:08x}] DASM({word:08x})"
    ),
}
"""How each tracer writes one retired instruction."""


def commit_log(tracer, rounds=4):
    """A load, a store and a branch back, three cycles apart."""
    loop = [(0x1000, 0x0005A503, 0x5000), (0x1004, 0x00A62023, 0x6000), (0x1008, 0xFE051CE3, 0)] * rounds
    return "".join(COMMIT_LINES[tracer](100 + 3 * place, *own) + "\n" for place, own in enumerate(loop))


def control_flow(*records):
    return b"".join(struct.pack("<c3xIIIhh", *record) for record in records)


EVERY_FORMAT = {
    "text": ("".join(f"{time // 2} {['commit', 'load', '-3'][time % 3]} 0x40{time}\n" for time in range(60)), {}),
    "csv": (
        'Title\n\nEvent,Cycle,core,stop\n"a\nb",1,0,9\n"c,""d""",2,1,\n' + "e,3.0,1,4\n" * 20,
        {"end_column": "stop"},
    ),
    "jsonl": ("".join(f'{{"time": {time}, "type": "t{time % 3}", "pc": "0x{time:x}"}}\n' for time in range(30)), {}),
    "gem5": (gem5_o3(12), {}),
    "pipeview": (pipeview(8), {}),
    "statistics": (statistics([(900, 5), (400, 0), (700, 2)]), {}),
    "kanata": (KANATA, {}),
    "vcd": (VCD, {"signals": SIGNALS}),
    "heartbeats": (HEARTBEATS, {}),
    "perf": (PERF_STAT, {}),
    **{tracer: (commit_log(tracer), {}) for tracer in COMMIT_LINES},
    "spmf": ("@ITEM=5=miss\n5|1\n5 6|2\n% a remark\n6|4\n5 6|7\n", {}),
    "spmf database": ("1 2 -1 3 -1 -2\n<4> 3 -1 <9> 1 -1 -2\n" * 4, {}),
    "dated": (
        "Case,Activity,Date,Time\n"
        + "".join(f"c{n % 3},t{n % 4},13/03/2024,10:{n * 7 % 60:02}:00\n" for n in range(20)),
        {},
    ),
    "bbv": ("T:1:20 :2:80 \n\n# a comment\nT:2:50   :3:51\n" * 5, {}),
    "cycles": ("14 12 0.5\n1.0\n-3 2\n14 14 7 0.25\n0.5\n" * 5, {}),
    "blocks": ("556622\n12\n\n55661\n" * 5, {}),
    "binary": (control_flow(*((b"CRFB"[n % 4 :][:1], 10 * n + 10, n, n + 8, 10, 15) for n in range(20))), {}),
}
