"""Every reader of a format that has its own time, against polars or a line-by-line Python reader."""

import gzip
import lzma
import struct
import subprocess
import sys
from functools import partial

import numpy as np
import polars

from simulator_adapters import open_trace
from simulator_adapters.formats.maden import CONTROL_FLOW
from streamminer.tables.frames import batches_from_frame
from tests.benchmarks.harness import SHARED, STREAMMINER, Row, scratch, timed, timed_command
from tests.readers import naive
from tests.readers.samples import COMMIT_LINES, commit_log

NAMES = ["commit", "load", "store", "branch_forward", "branch_backward", "call", "return", "l1d_miss", "mispredict"]
BY_LINE = "line-by-line Python"


def cached(name, write):
    path = scratch() / f"readers-{name}"
    if not path.exists():
        partial = path.with_name(path.name + ".partial")
        write(partial)
        partial.rename(path)
    return path


def unpacked(name, copies=1):
    opener = {"xz": lzma.open, "gz": gzip.open}.get(name.rpartition(".")[2], open)

    def write(path):
        with opener(SHARED / "traces" / name, "rb") as file:
            path.write_bytes(file.read() * copies)

    return cached(f"{copies}-{name.replace('/', '-')}.txt", write)


def count(batches, *types):
    return sum(int(batch.has_type(*types).sum()) if types else len(batch) for batch in batches)


def frame(rows, types=None, wide=False):
    rng = np.random.default_rng(rows)
    names = polars.Series(NAMES if types is None else [str(number) for number in range(types)])
    columns = {"time": np.cumsum(rng.integers(0, 3, rows)), "type": names[(rng.zipf(1.3, rows) - 1) % len(names)]}
    if wide:
        columns |= {name: rng.integers(1 << 16, 1 << 32, rows) for name in ("pc", "value", "unused")}
    return polars.DataFrame(columns)


def table_row(feature, label, path, peer, rows, **options):
    assert count(open_trace(path, **options)) == len(peer()) == rows
    ours = timed(lambda: count(open_trace(path, **options)), rows)
    return Row(feature, "API", label, ours, "polars", timed(peer, rows), 0.5, "rows")


def tables():
    for rows in (200_000, 2_000_000):
        label = f"{rows:,} rows, 9 types"
        path = cached(f"{rows}.csv", lambda path, rows=rows: frame(rows).write_csv(path))
        yield table_row("CSV", label, path, lambda path=path: polars.read_csv(path), rows)
    plain = {"separator": " ", "include_header": False}
    text = cached("2000-types.txt", lambda path: frame(rows, 2000).write_csv(path, **plain))
    peer = lambda: polars.read_csv(text, separator=" ", has_header=False)  # noqa: E731
    yield table_row("`<time> <type>` text", f"{rows:,} rows, 2,000 types", text, peer, rows)
    wide = cached("wide.tsv", lambda path: frame(rows, wide=True).write_csv(path, separator="\t"))
    yield table_row("TSV", f"{rows:,} rows, 5 columns", wide, lambda: polars.read_csv(wide, separator="\t"), rows)
    as_dates = polars.from_epoch(polars.col("time") + 1_700_000_000).dt.to_string("%F %T")
    dated = cached("dated.csv", lambda path: frame(rows).with_columns(as_dates).write_csv(path))
    yield table_row("CSV with dates", label, dated, lambda: polars.read_csv(dated, try_parse_dates=True), rows)
    pcs = polars.Series([hex(0x400000 + 4 * place) for place in range(5000)]).sample(
        rows, with_replacement=True, seed=1
    )
    coded = cached("hexadecimal.csv", lambda path: frame(rows).with_columns(pc=pcs).write_csv(path))
    as_numbers = polars.col("pc").str.slice(2).str.to_integer(base=16)
    yield table_row(
        "CSV with hexadecimal PCs", label, coded, lambda: polars.read_csv(coded).with_columns(as_numbers), rows
    )
    names = "case " + polars.Series(np.random.default_rng(1).integers(0, 10**6, rows)).cast(str)
    cases = cached("cases.csv", lambda path: frame(rows).with_columns(case=names).write_csv(path))
    peer = lambda: polars.read_csv(cases, schema_overrides={"case": polars.Categorical}).sort("time")  # noqa: E731
    yield table_row("CSV with cases", f"{rows:,} rows, {names.n_unique():,} cases", cases, peer, rows)
    packed = cached("csv.gz", lambda target: target.write_bytes(gzip.compress(path.read_bytes(), 1)))
    yield table_row("CSV, gzip", label, packed, lambda: polars.read_csv(packed), rows)
    lines = cached("jsonl", lambda path: frame(rows).write_ndjson(path))
    yield table_row("JSON Lines", label, lines, lambda: polars.read_ndjson(lines), rows)
    parquet = cached("parquet", lambda path: frame(rows).write_parquet(path))
    yield table_row("Parquet", label, parquet, lambda: polars.read_parquet(parquet), rows)
    events = frame(rows)
    ours = timed(lambda: count(batches_from_frame(events)), rows)
    peer = timed(lambda: events["type"].cast(polars.Categorical), rows)
    yield Row("Data frame", "API", label, ours, "polars, types to categories", peer, unit="rows")

    small = cached("small.txt", lambda path: frame(1000).write_csv(path, **plain))
    ours = timed_command([STREAMMINER, "mine", small], 1, repeats=3)
    peer = timed_command([sys.executable, "-c", "import numba"], 1, repeats=3)
    yield Row("A small `mine`", "command", "1,000 lines of text", ours, "`import numba`", peer, 0.25, "runs")


def by_line(feature, label, path, reference, agree, target=None, **options):
    """`agree` takes our batches and the reference's result."""

    def peer():
        with path.open() as lines:
            return reference(lines)

    with path.open("rb") as file:
        lines = sum(1 for _ in file)
    results = []
    baseline = timed(lambda: results.append(peer()), lines, repeats=1 if lines > 10**6 else 2)
    assert agree(list(open_trace(path, **options)), results.pop())
    ours = timed(lambda: count(open_trace(path, **options)), lines)
    return Row(feature, "API", label, ours, BY_LINE, baseline, target, "lines")


def same_counts(batches, events):
    return count(batches, *{event[1] for event in events}) == len(events)


def gem5():
    for run in ("mixed.wide", "third.narrow"):
        path = unpacked(f"gem5/{run}.log.xz")
        row = by_line("gem5 log", f"O3, `{run}`", path, naive.gem5_o3, same_counts, 10)
        yield row

    def piped():
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as writer:
            count(open_trace(f"/dev/fd/{writer.stdout.fileno()}"))

    yield Row(
        "gem5 log", "live", f"O3, `{run}`, a pipe", timed(piped, row.ours.items), BY_LINE, row.baseline, unit="lines"
    )
    path = unpacked("gem5/pipeview.log.xz")
    yield by_line("gem5 O3PipeView", "`pipeview`", path, naive.pipeview_commits, same_counts)
    path = unpacked("gem5/mixed.wide.periodic_stats.txt.xz", 10)
    agree = lambda batches, dumps: count(batches, "commit") == len(dumps)  # noqa: E731
    yield by_line("gem5 statistics", "450 dumps", path, naive.statistics, agree)


def others():
    yield by_line("Kanata", "RSD, Dhrystone", unpacked("kanata/rsd_dhrystone.log.gz"), naive.kanata, same_counts)
    yield by_line(
        "VCD",
        "PicoRV32",
        unpacked("vcd/picorv32.vcd.xz"),
        lambda lines: naive.vcd_samples(lines, "&", ['H"']),
        lambda batches, samples: count(batches) == samples.count(["1"]),
        signals=["commit=launch_next_insn"],
    )
    path = unpacked("simpoint/valgrind_gzip_A.bb.xz", 4)
    yield by_line("Basic-block vectors", "gzip", path, naive.block_vectors, same_length)


def same_length(batches, events):
    return count(batches) == len(events)


def generated():
    rng, size = np.random.default_rng(1), 300_000

    def text(name, line):
        return cached(name, lambda path: path.write_text("".join(line(number) + "\n" for number in range(size))))

    for tracer in COMMIT_LINES:
        path = cached(tracer, lambda path, tracer=tracer: path.write_text(commit_log(tracer, size // 3)))
        agree = lambda batches, commits: count(batches, "commit") == len(commits)  # noqa: E731
        yield by_line("RTL commit log", tracer, path, partial(naive.commits, tracer), agree)
    path = text("cycles.txt", lambda n: " ".join([*map(str, rng.integers(0, 20, n % 4)), str(n % 7 / 4)]))
    yield by_line("Maden's cycles", f"{size:,} cycles", path, lambda lines: naive.maden_cycles(lines)[0], same_length)
    path = text("blocks.txt", lambda n: str(rng.integers(1000, 10**9)))
    yield by_line("Maden's blocks", f"{size:,} blocks", path, naive.maden_blocks, same_length)

    records = np.zeros(10 * size, CONTROL_FLOW)
    records["code"], records["cycle"] = rng.choice(list(b"CRFB"), len(records)), np.arange(len(records)) * 3
    path = cached("control-flow", records.tofile)

    def unpack():
        return [
            (cycle, code, pc, target, total / cycles if cycles else 0)
            for code, cycle, pc, target, cycles, total in struct.iter_unpack("cIIIhh", path.read_bytes())
        ]

    assert count(open_trace(path)) == len(records)
    ours, peer = timed(lambda: count(open_trace(path)), len(records)), timed(unpack, len(records), repeats=1)
    yield Row("Maden's binary", "API", f"{len(records):,} records", ours, "`struct.iter_unpack`", peer)


def rows():
    yield from tables()
    if SHARED.is_dir():
        yield from gem5()
        yield from others()
    yield from generated()
