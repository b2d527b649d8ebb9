"""Records the basic-block vectors of installed programs with Valgrind, each on two inputs."""

import json
import subprocess
import sysconfig
from pathlib import Path

from simulator_adapters import open_trace
from streamminer.phases.vectors.collector import collect

DESIGN = {
    "as": "as {0}.s -o {0}.o",
    "awk": "awk -f words.awk {0}.txt",
    "git": "git diff --no-index --patience --word-diff {0}.txt {0}.edited",
    "objdump": "objdump -d -Wl {0}.o",
    "sed": r"sed -E 's/([a-z]+)_([a-z]+)/\2_\1/g' {0}.txt",
}
HELD_OUT = {
    "bc": "bc -l {0}.bc",
    "diff": "diff --minimal {0}.txt {0}.edited",
    "jq": "jq 'map(ascii_downcase | split(\" \")) | flatten | group_by(.) | map(length)' {0}.json",
    "m4": "m4 {0}.m4",
    "ptx": "ptx {0}.short",
    "readelf": "readelf -aw {0}.o",
    "tclsh": "tclsh words.tcl {0}.short",
    "zstd": "zstd -9 -c --single-thread {0}.txt {0}.s {0}.o",
}
SCRIPTS = {
    "words.awk": "{for (i = 1; i <= NF; i++) n[$i]++; l[NR] = $0} END {for (w in n) gsub(/[aeiou]/, x, w);"
    " for (i in l) print split(toupper(l[i]), p, /[^A-Z]+/)}",
    "words.tcl": "set text [read [open $argv]]; foreach cut {e { } _} {foreach w [split $text $cut] {incr n($w)};"
    " puts [llength [lsort -dictionary [array names n]]]; puts [regsub -all {[aeiou]+} $text x rest]}",
}
FUNCTIONS = {
    "train": "int f@(int *a, int n) {int s = @; while (n--) {s += a[n] * @; if (s > @) s ^= a[s];} return s;}\n",
    "test": "double g@(double *a, char *c) {double s = 0; while (*c) switch (*c++) {case 1: s += a[@]; break;"
    " case 7: s *= a[*c]; break; default: a += @;} return s;}\n",
}


def write_inputs(folder):
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    substitution = f"patsubst(`{'ab cd ' * 900}', `\\w+', `<\\&>')\n"
    for name, script in SCRIPTS.items():
        (folder / name).write_text(script)
    for part, (name, function) in enumerate(FUNCTIONS.items()):
        text = b"".join(path.read_bytes() for path in sources[part::2])[:800_000].decode("ascii", "ignore")
        short = text[: 80_000 + 40_000 * part]
        inputs = {
            "txt": text,
            "short": short,
            "edited": text.replace("the ", "a ").replace("if ", ""),
            "json": json.dumps(short[: len(short) // 2].splitlines()),
            "bc": f"scale = {200 + 50 * part}\nfor (i = 2; i < 6; i++) {{ e(i); a(1 / i); l(i); sqrt(i) }}\nquit\n",
            "m4": "define(fib, `ifelse(eval($1 < 2), 1, $1, `eval(fib(decr($1)) + fib(eval($1 - 2)))')')"
            + "".join(f"fib({12 + (step + part) % 4}) {substitution}" for step in range(6)),
            "c": "".join(function.replace("@", str(number)) for number in range(500)),
        }
        for suffix, content in inputs.items():
            (folder / f"{name}.{suffix}").write_text(content)
        subprocess.run(f"gcc -O1 -g -S {name}.c && as {name}.s -o {name}.o", shell=True, cwd=folder, check=True)


def record(folder, program):
    """The counts of a training run and a test run, in intervals of 100,000 instructions."""
    runs = []
    for name in FUNCTIONS:
        files = f"--bb-out-file={program}.{name}.bb --pc-out-file={program}.{name}.pc"
        command = f"valgrind -q --tool=exp-bbv --interval-size=100000 {files} {(DESIGN | HELD_OUT)[program]}"
        done = subprocess.run(command.format(name), shell=True, cwd=folder, capture_output=True)
        assert done.returncode <= (program in ("git", "diff")), done.stderr
        runs.append(collect(open_trace(folder / f"{program}.{name}.bb")).counts)
    return runs
