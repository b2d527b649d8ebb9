"""gem5's config.ini as a machine; and re-timing against a real gem5, where there is one."""

import shutil
import subprocess

import pytest
from pytest import approx

import streamminer
from simulator_adapters.builtin.catalogue import read_settings
from streamminer import StreamMinerError
from tests.readers import naive

CONFIG = """
[clock]\nclock=500
[cpu]\ntype=BaseO3CPU\nclk_domain=clock\nfetchWidth=4\ncommitWidth=3\nnumROBEntries=96\nnumIQEntries=40\nLQEntries=24
SQEntries=20\nfuPool=pool\nbranchPred=local\nicache_port=code.cpu_side\ndcache_port=data.cpu_side
[pool]\nFUList=unit
[unit]\ncount=2\nopList=divide
[divide]\nopClass=IntDiv\nopLat=17
[local]\ntype=LocalBP\nlocalPredictorSize=2048
[code]\ntype=Cache\ntag_latency=1\nsize=8192\nassoc=2
[data]\ntype=Cache\nclk_domain=clock\ntag_latency=2\ndata_latency=3\nsize=32768\nassoc=4\nmshrs=6\nmem_side=outer.cpu_side
[outer]\ntype=Cache\nclk_domain=clock\ntag_latency=9\ndata_latency=9\nsize=65536\nassoc=8\nmem_side=memory.port
[memory]\ntype=SimpleMemory\nlatency={latency}
"""


def settings(tmp_path, text):
    (tmp_path / "config.ini").write_text(text)
    return read_settings(tmp_path / "config.ini")


def test_a_configuration_gives_its_widths_sizes_and_latencies(tmp_path):
    near, far = (settings(tmp_path, CONFIG.format(latency=ticks)) for ticks in (20_000, 50_000))
    expected = {"core.width": 3, "core.reorder_buffer": 96, "core.issue_queue": 40, "core.store_queue": 20}
    expected |= {"core.dividers": 2, "core.divide_cycles": 17, "predictor.counters": 1024, "predictor.history_bits": 0}
    assert near.items() >= (expected | {"l1d.misses_in_flight": 6, "l1i.bytes": 8192, "l2.bytes": 65536}).items()
    assert far == near | {"memory.cycles": near["memory.cycles"] + 60}


@pytest.mark.parametrize(("text", "words"), [("width = 4", "not gem5's config.ini"), ("[a]\ntype=X", "no O3 or Minor")])
def test_another_file_is_refused(tmp_path, text, words):
    with pytest.raises(StreamMinerError, match=words):
        settings(tmp_path, text)


@pytest.mark.skipif(not shutil.which("gem5.opt"), reason="needs gem5.opt for RISC-V")
def test_answers_are_close_to_what_gem5_gives(shared, tmp_path):
    def command(folder, *words):
        script, program = (shared / "gem5" / name for name in ("config.py", "order.elf"))
        return ["gem5.opt", "-d", tmp_path / folder, script, program, "--local", "--core", *words]

    def cycles(folder, *words):
        subprocess.run(command(folder, *words), check=True, capture_output=True)
        return naive.statistics((tmp_path / folder / "stats.txt").read_text().splitlines())[0]["system.cpu.numCycles"]

    result = streamminer.watch(command("first", "narrow"), record=tmp_path / "run.smr", what_if="no l2_miss")
    total, (gain,) = result.cycles.total, result.cycles.what_if.gains
    assert gain.cycles == approx(total - cycles("near", "narrow", "--memory", "0ns"), abs=0.04 * total)
    truth = result.instructions / cycles("wide", "wide")
    found = streamminer.estimate(tmp_path / "run.smr", target=tmp_path / "wide" / "config.ini").overall
    assert found.low < truth < found.high and found.ipc == approx(truth, rel=0.1)
