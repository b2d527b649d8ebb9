"""For `watch --sample`: gives the script's CPU an atomic twin, and switches between them as the plug-in asks.

It runs inside gem5. The twin shares the caches and the branch predictor, and so keeps them warm.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import _m5.drain
import _m5.event
import m5

SWITCH = "streamminer switches CPUs"
_DRAINED = "Finished drain"


class SteeringError(Exception):
    """One line that says why this machine cannot be steered."""


class Steering:
    """Make it before the machine is instantiated.

    Attributes:
        most_instructions: the script's limit, or 0. The plug-in applies it, since each CPU counts only its own.
    """

    def __init__(self) -> None:
        objects = list(m5.objects.Root.getInstance().descendants())
        cpus = [own for own in objects if isinstance(own, m5.objects.BaseCPU)]
        if len(cpus) != 1 or int(cpus[0].numThreads) != 1 or cpus[0].memory_mode() != "timing":
            raise SteeringError("needs a script with one detailed CPU of one thread, and no CPU to switch to")
        if any(own.type == "RubySystem" for own in objects):
            raise SteeringError("needs classic caches, since gem5's atomic CPU cannot keep Ruby's warm")
        self._running = cpu = cpus[0]
        self._system = next(own for own in objects if isinstance(own, m5.objects.System) and cpu in own.descendants())
        self.most_instructions, cpu.max_insts_any_thread = int(cpu.max_insts_any_thread), 0
        cpu.cpu_id = max(int(cpu.cpu_id), 0)
        shared = {name: getattr(cpu, name) for name in ("cpu_id", "clk_domain", "workload", "isa", "branchPred")}
        self.twin = getattr(m5.objects, type(cpu.mmu).__name__.replace("MMU", "AtomicSimpleCPU"))(switched_out=True)
        cpu.get_parent().fast_cpu = self._waiting = self.twin
        for name, value in shared.items():
            setattr(self.twin, name, value)
        self.twin.createThreads()
        for own in cpu.mmu.descendants():  # gem5 hands over every port, and stops at one that leads nowhere
            if "port" in own._ports and not own.port.peer:
                own.port = self._system.system_port.peer.simobj.cpu_side_ports
        self._swallowed: list[tuple[str, int]] | None = None

    def simulate(self, first: Callable[[], Any], again: Callable[[], Any]) -> Any:
        """Simulate until there is an exit event for the script. One that comes while switching is put off."""
        event = first()
        if self._swallowed is not None and event.getCause() not in (SWITCH, _DRAINED):
            self._swallowed.append((event.getCause(), event.getCode()))
        while self._swallowed is None and event.getCause() == SWITCH:
            self._swallowed = []
            m5.switchCpus(self._system, [(self._running, self._waiting)], verbose=False)
            self._running, self._waiting = self._waiting, self._running
            _m5.drain.DrainManager.instance().resume()
            for cause, code in self._swallowed:
                _m5.event.exitSimLoop(cause, code, m5.curTick(), 0, False)
            self._swallowed = None
            event = again()
        return event
