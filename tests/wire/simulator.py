"""Publishes a file of rows through `emit`: ROWS PAUSE_MICROSECONDS NEVER_WAIT LATENCY_SECONDS HOLD."""

import struct
import sys
import time
from pathlib import Path

from streamminer.errors import StreamMinerError
from streamminer.wire.publisher import Publisher


def main(path, pause, never_wait, latency, hold):
    names = ["commit", "load"]
    source = {"name": "rows", "machine": "test bench", "operands": True, "machine_settings": {"core.width": 4}}
    source["programs"] = [("rows.elf", 0x400)]
    with Publisher(types=names, wait=never_wait == "0", latency_seconds=float(latency), **source) as miner:
        miner.source.functions = [(0x1000, 0x100, "inner")]
        for number, (cycle, kind, *rest) in enumerate(struct.iter_unpack("<qQQQQQ", Path(path).read_bytes()), 1):
            if kind == len(names):
                names.append(f"type {kind}")
                kind = names[-1]
            miner.emit(cycle, kind, *rest)
            if number % 4096 == 0:
                time.sleep(int(pause) / 1e6)
        if hold == "1":
            sys.stdin.read(1)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (StreamMinerError, OSError) as error:
        sys.exit(f"streamminer: {error}")
