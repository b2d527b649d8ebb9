"""A gem5 script for the tests: one RISC-V program on a small machine with classic caches."""

import argparse
import os
import sys

import m5
from m5 import objects

parser = argparse.ArgumentParser()
parser.add_argument("program")
parser.add_argument("--cpu", default="O3CPU")
parser.add_argument("--switch-to", help="a second CPU, which takes over at --at")
parser.add_argument("--then", choices=["reset", "fork", "checkpoint", "fail"], help="what to do at --at")
parser.add_argument("--at", type=int, default=20_000_000, help="a tick")
parser.add_argument("--restore")
parser.add_argument("--exit-on-work", action="store_true")
options = parser.parse_args()


def cache(size, cycles):
    return objects.Cache(
        size=size, assoc=4, tag_latency=cycles, data_latency=cycles, response_latency=cycles, mshrs=8, tgts_per_mshr=16
    )


def new_cpu(model, **given):
    cpu = getattr(objects, f"Riscv{model}")(cpu_id=0, **given)
    cpu.workload = system.process
    cpu.createThreads()
    return cpu


system = objects.System(mem_ranges=[objects.AddrRange("256MB")], exit_on_work_items=options.exit_on_work)
system.clk_domain = objects.SrcClockDomain(clock="2GHz", voltage_domain=objects.VoltageDomain())
system.workload = objects.SEWorkload.init_compatible(options.program)
system.process = objects.Process(cmd=[options.program])
system.cpu = new_cpu(options.cpu)
system.mem_mode = system.cpu.memory_mode()
system.cpu.createInterruptController()
if options.switch_to:
    system.later = new_cpu(options.switch_to, switched_out=True, isa=system.cpu.isa)
# The names say nothing of the levels.
system.code, system.data, system.outer = cache("4kB", 1), cache("4kB", 2), cache("32kB", 10)
system.near, system.far = objects.L2XBar(), objects.SystemXBar()
system.code.cpu_side, system.data.cpu_side = system.cpu.icache_port, system.cpu.dcache_port
system.code.mem_side = system.near.cpu_side_ports
system.data.mem_side = system.near.cpu_side_ports
system.outer.cpu_side, system.outer.mem_side = system.near.mem_side_ports, system.far.cpu_side_ports
system.cpu.mmu.connectWalkerPorts(system.far.cpu_side_ports, system.far.cpu_side_ports)
system.system_port = system.far.cpu_side_ports
system.memory = objects.MemCtrl(dram=objects.DDR3_1600_8x8(range=system.mem_ranges[0]), port=system.far.mem_side_ports)
root = objects.Root(full_system=False, system=system)
m5.instantiate(options.restore)

child = None
if options.then or options.switch_to:
    m5.simulate(options.at)
if options.switch_to:
    m5.switchCpus(system, [(system.cpu, system.later)])
if options.then == "reset":
    m5.stats.reset()
elif options.then == "fork":
    child = m5.fork()
elif options.then == "checkpoint":
    m5.checkpoint(f"{m5.options.outdir}/checkpoint")
    sys.exit(0)
elif options.then == "fail":
    raise RuntimeError("the script is at fault")
while (cause := m5.simulate().getCause()).startswith("work"):
    m5.stats.reset() if cause == "workbegin" else m5.stats.dump()
if child:
    os.waitpid(child, 0)
