import io
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from simulator_adapters.builtin import WORKLOADS, simulate
from simulator_adapters.builtin.catalogue import FOLDER, workload_path
from streamminer.cycles.symbols import Names
from tests.builtin.building import assert_same, count, only, whole

SOURCES = FOLDER / "workloads"


@pytest.fixture(scope="module")
def native(need, tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    sanitize = "CFLAGS=-O0 -fsanitize=undefined -fno-sanitize-recover"
    subprocess.run([need("make"), "-sC", SOURCES, "native", f"OUT={folder}", f"CC={need('gcc')}", sanitize], check=True)
    return folder


def printed(workload, **settings):
    console = io.BytesIO()
    for _ in simulate(workload, console=console, **settings):
        pass
    return console.getvalue()


def ipc(workload, machine):
    events = whole(simulate(workload, machine, repeat=3))
    return count(events, "commit") / events.times[-1]


@pytest.mark.parametrize("name", WORKLOADS)
def test_results_equal_a_native_build_and_depend_on_the_seed(native, name):
    def expected(*arguments):
        return subprocess.check_output([native / name, *map(str, arguments)])

    assert printed(name, seed=7, repeat=2) == expected(7, 2, 1) != expected(8, 2, 1)
    assert printed(name, seed=2**32 - 1, repeat=1, scale=2) == expected(2**32 - 1, 1, 2)


def test_one_command_rebuilds_the_shipped_files(need, tmp_path):
    need("riscv64-unknown-elf-gcc")
    subprocess.run([need("make"), "-sC", SOURCES, f"OUT={tmp_path}"], check=True)
    assert {path.stem for path in tmp_path.iterdir()} == set(WORKLOADS)
    for built in tmp_path.iterdir():
        files = [path.read_bytes() for path in (built, workload_path(built.stem))]
        compilers = {ELFFile(io.BytesIO(file)).get_section_by_name(".comment").data() for file in files}
        assert len(compilers) > 1 or files[0] == files[1], built.stem
        assert printed(built, repeat=1) == printed(built.stem, repeat=1)


def test_width_speeds_up_matmul_but_not_the_pointer_chase():
    assert ipc("matmul", "wide") > 2.5 * ipc("matmul", "narrow") > 5 * ipc("matmul", "inorder")
    assert ipc("chase", "wide") < 1.05 * ipc("chase", "narrow")


def test_alias_misspeculates_in_one_function_and_only_out_of_order():
    stream = simulate("alias", repeat=1)
    pcs = only(whole(stream), "load_misspeculation").pcs
    assert len(pcs) > 1000
    assert set(Names(stream.source.functions).of(pcs)) == {"store_then_load"}
    assert count(whole(simulate("alias", "inorder", repeat=1)), "load_misspeculation") == 0


def test_mixed_visits_its_five_phases_in_every_round():
    stream = simulate("mixed", repeat=2)
    phases = ["quicksort", "multiply", "walk_list", "place_queens", "store_then_load"]
    names = Names(stream.source.functions).of(only(whole(stream), "commit").pcs[::1000])
    names = [name for name in names if name in phases]
    assert [name for name, before in zip(names, [None, *names], strict=False) if name != before] == 2 * phases


def test_equal_settings_give_equal_events_and_the_same_run_id():
    first, second = (simulate("sort", "wide", 3, max_instructions=50_001) for _ in range(2))
    assert first.source.run_id == second.source.run_id != simulate("sort", "wide", 3).source.run_id
    assert (first.source.name, first.source.machine) == ("sort", "wide")
    assert_same(events := whole(first), whole(second))
    assert count(events, "commit") == 50_001
