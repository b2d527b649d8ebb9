"""Starting gem5, with a shell script that hands a log over as the code inside gem5 does. No gem5 is needed."""

import json
import os
import subprocess
import sys
import time

import pytest

from simulator_adapters.gem5.building import BuildError, plugin_for
from simulator_adapters.gem5.launch import SITE
from simulator_adapters.gem5.layout import SHARED, Cache, Layout
from tests.running import last_json, streamminer

QUICK = ("--max-length", 1)
HAND_OVER = """#!/bin/sh
cd "$STREAMMINER_GEM5_FOLDER" && log="$PWD/fifo-$$" && mkfifo "$log"
printf '[%s, "%s", "m5out", "program", "", [], ["a note"]]' $$ "$log" > new && mv new gem5-log
"""


@pytest.fixture
def gem5(tmp_path):
    """`gem5(script)` is a command whose script writes to $log. $lines is a file of 100 instructions."""
    line = "{}: system.cpu: T0 : {:#x}    : addi a0, a0, 1 : IntAlu :  D=0x1  flags=(IsInteger)\n"
    (tmp_path / "lines").write_text("".join(line.format(500 * n, 0x1000 + n % 8 * 4) for n in range(100)))

    def make(script):
        (path := tmp_path / "gem5.opt").write_text(f"{HAND_OVER}cd {tmp_path}; lines=lines\n{script}\n")
        path.chmod(0o755)
        return path

    return make


def test_each_gem5_of_a_script_is_mined(gem5):
    program = gem5('cat $lines > "$log"')
    done = streamminer("watch", "--json", *QUICK, "--", "sh", "-c", f"nice {program}; {program}")
    finals = [own for own in map(json.loads, done.stdout.splitlines()) if own["final"]]
    assert [(own["totals"]["commit"], own["notes"][0]) for own in finals] == [(100, "a note")] * 2


def test_a_failure_shows_the_redirected_error_output(gem5, tmp_path):
    redirect = f'printf {tmp_path}/simerr > "$STREAMMINER_GEM5_FOLDER/gem5-errors"; echo panic: oops > simerr'
    done = streamminer("watch", "--json", *QUICK, "--", gem5(f'cat $lines > "$log"; {redirect}; exit 134'), status=1)
    result = json.loads(done.stdout.splitlines()[-1])
    assert (result["totals"]["commit"], result["complete"]) == (100, False)
    assert "exited with status 134; its error output ends:\n  panic: oops" in done.stderr


def test_gem5_outlives_a_killed_watch(gem5, tmp_path):
    script = '(head -n 60 $lines; until [ -e go ]; do sleep 0.05; done; tail -n +61 $lines) > "$log"'
    arguments = [*map(str, QUICK), "--record", str(tmp_path / "run.smr"), "--", str(gem5(script))]
    with subprocess.Popen(["streamminer", "watch", "--json", *arguments], stdout=subprocess.PIPE) as first:
        try:
            assert any(json.loads(line)["events"] for line in first.stdout)
        finally:
            first.kill()
            (tmp_path / "go").touch()
    result = last_json("watch", *arguments)
    assert (result["complete"], result["totals"]["commit"]) == (True, 100)


def test_gem5_outlives_a_log_that_cannot_be_read(gem5, tmp_path):
    too_long = "head -c 20000000 /dev/zero | tr '\\0' x"
    script = f'(cat $lines; {too_long}; until [ -e go ]; do sleep 0.05; done; {too_long}) > "$log" && touch finished'
    try:
        done = streamminer("watch", *QUICK, "--on-quit", "keep", "--", gem5(script), status=1)
    finally:
        (tmp_path / "go").touch()
    assert "a line longer than" in done.stderr
    deadline = time.monotonic() + 60
    while not (tmp_path / "finished").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_commands_out_of_reach_are_refused_before_they_run(gem5, tmp_path):
    (docker := tmp_path / "docker").symlink_to(program := gem5("touch ran"))
    assert "run this watch there" in streamminer("watch", "--", docker, "run", "build/X86/gem5.opt", status=2).stderr
    assert "SCRIPT ID" in streamminer("watch", "--", program, "-m", "gem5.utils.multisim", "a.py", status=2).stderr
    assert not (tmp_path / "ran").exists()


def test_other_python_programs_keep_their_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    for folders, expected in (([SITE, tmp_path], "mine\nFalse\n"), ([SITE], "False\n")):
        command = [sys.executable, "-c", f"import sys; print({str(SITE)!r} in sys.path)"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == (expected, "")


def test_a_plugin_that_cannot_be_built_says_why(tmp_path, monkeypatch):
    def failure(source=None):
        with pytest.raises(BuildError) as caught:
            plugin_for(binary, source, {"TRACING_ON": True}, print)
        return str(caught.value)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    binary, header = tmp_path / "build/X86/gem5.opt", tmp_path / "src/sim/sim_object.hh"
    for path in (binary, header, tmp_path / "build/X86/params/SimObject.hh"):
        assert path == binary or "source tree is not at" in failure()
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "no compiler" in failure()
    monkeypatch.setenv("CXX", "sh -c 'echo fatal error: zmq.h: No such file >&2; exit 1'")
    assert "libzmq3-dev" in failure(str(tmp_path))
    monkeypatch.setenv("CXX", f"sh -c 'echo plugin.o: {header}'")
    os.utime(binary, (0, 0))
    assert "sim_object.hh is newer than gem5.opt" in failure()


def config(objects):
    return "".join(f"[{path}]\n" + own.replace("; ", "\n") + "\n" for path, own in objects.items())


def test_levels_and_cores_follow_from_the_ports():
    objects = {
        "s.bus": "type=CoherentXBar; mem_side_ports=s.last.cpu_side",
        "s.last": "mshrs=4; mem_side=s.bridge.cpu_side_port",
        "s.bridge": "type=Bridge; mem_side_port=s.iocache.cpu_side",
        "s.iocache": "mshrs=4",
        "s.o31": "numThreads=1; cpu_id=1; switched_out=true",
    }
    for core, name in enumerate(("s.little", "s.big")):
        objects[name] = f"numThreads=1; cpu_id={core}; icache_port={name}.a.cpu_side; dcache_port={name}.b.cpu_side"
        objects |= dict.fromkeys((f"{name}.a", f"{name}.b"), "mshrs=4; mem_side=s.bus.cpu_side_ports[0]")
    layout = Layout(config(objects))
    assert layout.cores == {"s.little": 0, "s.big": 1, "s.o31": 1}
    assert [layout.caches[path] for path in ("s.little.a", "s.big.b", "s.last", "s.iocache")] == [
        Cache("l1i_miss", 0),
        Cache("l1d_miss", 1),
        Cache("l2_miss", SHARED),
        Cache("iocache_miss", SHARED),
    ]


def test_ruby_levels_count_from_one():
    objects = {
        "cpu": "numThreads=1; cpu_id=0; dcache_port=sequencer.in_ports[0]",
        "c0": "type=L0Cache_Controller; transitions_per_cycle=4; sequencer=sequencer; Dcache=c0.Dcache",
        "c1": "type=L1Cache_Controller; transitions_per_cycle=4; cache=c1.cache",
        "c2": "type=L2Cache_Controller; transitions_per_cycle=4; L2cache=c2.L2cache",
    } | dict.fromkeys(("c0.Dcache", "c1.cache", "c2.L2cache"), "type=RubyCache")
    assert [own.miss for own in Layout(config(objects)).caches.values()] == ["l1d_miss", "l2_miss", "l3_miss"]
