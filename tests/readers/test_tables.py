"""Text tables, JSON Lines and Parquet."""

import csv
import io
import json
import random
import re
from datetime import UTC, datetime
from fractions import Fraction

import numpy as np
import polars
import pytest

from streamminer.cli.main import main
from streamminer.errors import StreamMinerError
from streamminer.events import MAX_TYPES, ordering
from streamminer.tables import cells
from streamminer.tables.dates import DateReader
from streamminer.tables.reading import TextSplitter
from tests.readers.samples import events, load, totals, until_refused

CLEAN = [(1200, "commit"), (1201, "miss"), (1201, "commit")]


@pytest.mark.parametrize(
    "text",
    [
        "1200 commit\n1201 miss\n1201 commit",
        "  1200\t\tcommit 0x40 ff\n\n# a remark\n1201   miss # another\n1201\tcommit 7\n",
        "# time type\n1200 commit\n1201 miss\n1201 commit\n",
        "1200,commit\n1201,miss\n1201,commit\n",
        "time,type\n1200,commit\n,\n1201,miss\n1201,commit\n,\n",
        "Event Type;Time (ns);\ncommit;1200.0;\nmiss;1.201e3;\ncommit;+1201;\n",
        'sep=|\n"CYCLE"|"EVENT"\n"1200"|"commit"\n"1201"|"miss"\n"1201"|"commit"\n',
        "Events by time\nExported:,today\n\nid, name, tick\n7, commit, 1200\n8, miss, 1201\n9, commit, 1201\n",
        ",when,\nvalue,timestamp,event\n,(cycles),\n0.5,1\u00a0200,commit\n1.5,1 201,miss\n2.5,0x4b1,commit\n",
        "time\tnote\ttype\n1200\t\tcommit\n1201\tsee, this\tmiss\n1201\t\tcommit\n",
        '"time" "type"\n"1" 1200 "commit"\n"2" 1201 "miss"\n"3" 1201 "commit"\n',
        '"type"\t"time"\n"1"\t"commit"\t1200\n"2"\t"miss"\t1201\n"3"\t"commit"\t1201\n',
        "   time    type\n0  1200  commit\n1  1201    miss\n2  1201  commit",
        ";time;type\n0;1200,0;commit\n1;1201,0;miss\n2;1201,00;commit\n",
        "1200\t commit \t16\n1201 \tmiss\t16\n1201\tcommit\t16\n",
        'time, type\n1200, "commit"\n1201,  "miss"\n , \n1201, "commit" \n',
        "time,Activity,Activity\n1200,commit,commit\n1201,miss,miss\n1201,commit,commit\n",
        "time cycle event\n0.1 1200 commit\n0.2 1201 miss\n0.3 1201 commit\n",
        '{"Event": "commit", "Time": 1200}\n\n{"Time": 1201.0, "Event": " miss"}\n{"Time": "1201", "Event": "commit"}',
    ],
)
def test_tables_as_people_save_them(saved, text):
    stream, batch = load(saved(text))
    assert events(batch) == CLEAN
    assert stream.status.complete and all(": took " in note for note in stream.status.notes)


@pytest.mark.parametrize(
    "text", ["A run of mine\n\n1200 commit\n1201 miss\n1201 commit\n", "Run,\n,\n1200,commit\n1201,miss\n1201,commit\n"]
)
def test_a_title_above_bare_rows_is_skipped_and_named(saved, text):
    stream, batch = load(saved(text))
    assert events(batch) == CLEAN and "above line 3" in stream.status.notes[0]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_any_names_and_times_survive_the_csv_module(saved, tiny_blocks, separator):
    rng = random.Random(separator)
    names = [
        "007",
        "7",
        "-3",
        "1.50",
        "a b",
        'say "hi"',
        "x,y;z",
        "two\nlines",
        "é",
        "\x1b[31m",
        "#tag",
        "=1+1",
        "n" * 90,
    ]
    times = sorted(rng.randrange(-(2**63) + 1, 2**63) >> rng.randrange(64) for _ in range(600))
    rows = [(rng.choice(names), time, rng.randrange(2**64), rng.randrange(4)) for time in times]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("type", "time", "pc", "core"), *rows])
    tiny_blocks(997)
    assert events(load(saved(text.getvalue()))[1], "pcs", "cores") == [(b, a, c, d) for a, b, c, d in rows]


def test_further_columns_of_bare_lines_are_the_pc_and_an_address(saved):
    batch = load(saved("1 -3 400abc ff00\n2 4\n2 4 401000\n"))[1]
    assert events(batch, "pcs", "values") == [(1, "-3", 0x400ABC, 0xFF00), (2, "4", 0, 0), (2, "4", 0x401000, 0)]
    assert load(saved("1 a rack7\n2 b rack9\n"), type_column="2")[1].pcs is None


def test_options_pick_columns(saved):
    path = saved("what,when,where,pc\n5,10,cpu1,n/a\n6,20,cpu0,64\n")
    picked = load(path, time_column="When", type_column="1", core_column="where")[1]
    assert events(picked, "cores", "pcs") == [(10, "5", 1, 0), (20, "6", 0, 64)]
    by_position = load(path, time_column="position", type_column="what", pc_column="none")[1]
    assert events(by_position) == [(0, "5"), (1, "6")] and by_position.pcs is None
    assert events(load(saved("a\nb\n \na\n"), time_column="position")[1]) == [(0, "a"), (1, "b"), (2, "a")]
    assert events(load(saved("a 5\nb 6\n"), time_column="2", type_column="1")[1]) == [(5, "a"), (6, "b")]


def test_fractions_and_dates(saved):
    assert load(saved("time,type\n0.003,a\n0.0049,a\n2,a\n"), clock_period=0.001)[1].times.tolist() == [3, 4, 2000]
    dated = saved("date,event\n1970-01-02 00:00:01,a\n1970-01-02T02:01:00+02:00,b\n")
    assert load(dated)[1].times.tolist() == [86_401, 86_460]
    dated = saved("date,event\n1970-01-01 00:00:01,a\n1970-01-01T00:00:01.25Z,b\n2500-01-01 00:00:00,c\n")
    assert load(dated, clock_period=0.25)[1].times.tolist() == [4, 5, 4 * 16_725_225_600]
    assert load(dated)[1].times.tolist() == [1000, 1250, 1000 * 16_725_225_600]


@pytest.mark.parametrize(
    ("text", "sound", "message"),
    [
        ("1 a\n\n3 b\n2 c\n", 2, ":4: time goes back from 3 to 2"),
        ("1 a\nsoon b\n2 c\n", 1, ":2: the time 'soon'"),
        ("1 a\nbad line", 1, ":2: the time 'bad'"),
        ("1x a\n2 b\n", 0, ":1:"),
        ("1 a\n2\n3 b\n", 1, ":2: the type is missing"),
        ("1 a\n2.5 b\n", 1, "`clock_period`"),
        ("1 a\n9223372036854775808 b\n", 1, "too large"),
        ("2024-01-01 10:00:00 a\n", 0, ":1:"),
        ("time,type\n1,a\n#DIV/0!,b\n", 1, ":3: the time '#DIV/0!'"),
        ('time,type\n1,a\n"1,200",b\n', 1, "thousands"),
        ("time,type\n1,a\n1,200,b\n", 1, ":3: more fields"),
        ("time,type\n1,a\n4,b\n5,Total\n", 2, ":4: a row of totals"),
        ('time,type\n1,a\n2,"b\n3,c\n', 1, ":3: a quote is never closed"),
        ("time,type,core\n1,a,0\n1,a,1\n2,a,70000\n", 2, ":4: the core"),
        ("when,what\n1,a\n", 0, ":1: no time column among 'when', 'what'"),
        ("time,type,event\n1,a,b\n", 0, "pick one with `type_column`"),
        pytest.param(f"1 a\n2 {'b' * 2000}\n", 1, ":2: a type name longer", id="long name"),
        ('{"time": 2, "type": "a"}\n\n{"time": 1, "type": "a"}\n', 1, ":3: time goes back"),
        ('{"time": 2, "type": "a"}\n{"time": 2.5, "type": "a"}\n', 1, ":2: the time '2.5'"),
        ('{"time": 2, "type": "a"}\n{"time": 3,\n{"time": 4, "type": "a"}\n', 1, ":2: not a JSON object"),
        ('{"time": 2, "type": "a"}\n{"time": 3}\n', 1, ":2: the type is missing"),
    ],
)
def test_bad_rows_are_refused_after_the_sound_ones(saved, text, sound, message):
    before, error = until_refused(saved(text))
    assert len(before) == sound and message in error


def test_too_many_types_are_refused_at_the_row(saved):
    before, error = until_refused(saved("".join(f"{row} t{row}\n" for row in range(MAX_TYPES + 9))))
    assert len(before) == MAX_TYPES and f":{MAX_TYPES + 1}: more than" in error


@pytest.mark.parametrize("text", ["1 commit\n2", "type,time\ncommit,11\ncommit,1", 'time,type\n1,commit\n2,"c'])
def test_a_row_that_was_cut_off_is_left_out(saved, text):
    stream, batch = load(saved(text))
    assert totals(batch) == {"commit": 1} and not stream.status.complete


def test_near_twins_stay_apart_and_are_pointed_out(saved):
    stream, batch = load(saved("1 commit\n2 COMMIT\n3 e\u0301\n4 \u00e9\n"))
    assert totals(batch) == {"commit": 1, "COMMIT": 1, "\u00e9": 2} and "two types" in stream.status.notes[0]


def test_sorting_merges_runs_from_disk(saved, tiny_blocks, monkeypatch):
    rng = random.Random(1)
    rows = [(rng.randrange(3000), f"t{rng.randrange(row + 1) % 40}", row) for row in range(5000)]
    monkeypatch.setattr(ordering, "RUN_EVENTS", 700)
    monkeypatch.setattr(ordering, "_PAGE_EVENTS", 64)
    tiny_blocks(2000)
    path = saved("time type pc\n" + "".join("{} {} {}\n".format(*row) for row in rows))
    assert sorted(events(load(path, sort_by_time=True)[1], "pcs")) == sorted(rows)


@pytest.mark.parametrize("option", [{"end_column": "until"}, {"duration_column": "lasts"}])
def test_durations_become_starts_and_ends(saved, tiny_blocks, option):
    rng = random.Random(2)
    rows = [(start, rng.choice("ab"), rng.choice([0, 3, 500])) for start in range(300)]
    text = "".join(f"{start},{name},{start + length},{length}\n" for start, name, length in rows)
    expected = [(start, name + "_start") for start, name, _ in rows] + [(400, "c_start")]
    expected += [(start + length, name + "_end") for start, name, length in rows]
    tiny_blocks(200)
    batch = load(saved(f"time,type,until,lasts\n{text}400,c,,\n"), **option)[1]
    assert sorted(events(batch)) == sorted(expected)
    assert ":2: it ends before" in until_refused(saved("time,type,until,lasts\n5,a,4,-1\n"), **option)[1]


def test_parquet(saved, tmp_path):
    frame = polars.DataFrame(
        {"PC": [2**64 - 1, None, 5], "Event": ["commit", "miss", "commit"], "Cycle": [1200, 1201, 1201]},
        {"PC": polars.UInt64, "Event": polars.String, "Cycle": polars.Int32},
    )
    frame.write_parquet(path := tmp_path / "odd [name].parquet")
    batch = load(path)[1]
    assert events(batch) == CLEAN and batch.pcs.tolist() == [2**64 - 1, 0, 5]
    assert "not a readable Parquet file" in until_refused(saved(path.read_bytes()[:-20]))[1]
    frame.reverse().write_parquet(path)
    assert "row 3: time goes back" in until_refused(path)[1]


def test_the_alarm_log_through_the_command(shared, capsys):
    path = shared / "traces/tables/telecom_alarms.csv"
    options = "--time-column start_timestamp --type-column device_id --json --max-length 1"
    assert main(["mine", str(path), *options.split()]) == 0
    expected = polars.read_csv(path, infer_schema=False)["device_id"].value_counts()
    assert json.loads(capsys.readouterr().out)["totals"] == dict(expected.iter_rows())
    assert len(load(path, end_column="end_timestamp")[1]) == 2 * 34_838


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,type\n1.23457E+11,a\n1.23457E+11,b\n", ":2: the time '1.23457E+11' was rounded by a spreadsheet"),
        ('Run 7\n{"time": 1, "type": "a"}\n', ":1: not a JSON object"),
        ("time, type\n" * 5, ":5: this line reads like a header"),
        ('[{"time":1,"type":"a"},{"time":2,"type":"b"}]', "a JSON array"),
        (
            "0,1200,commit\n1,1201,miss\n2,1201,commit\n",
            ":1: there is no header, and the first column looks like row numbers",
        ),
    ],
)
def test_exports_that_would_be_misread_are_refused(saved, text, message):
    before, error = until_refused(saved(text))
    assert not before and message in error


def test_decimal_commas_are_fractions(saved):
    assert load(saved("time;type\n0,5;a\n1,250;b\n"), clock_period=0.25)[1].times.tolist() == [2, 5]


def test_numpy_s_default_spelling_gives_plain_names(tmp_path):
    np.savetxt(tmp_path / "trace", [[1200, 3], [1201, -14]])
    assert events(load(tmp_path / "trace")[1]) == [(1200, "3"), (1201, "-14")]


def test_a_doubled_quote_does_not_shift_the_columns(saved):
    assert events(load(saved('time type pc\n2 "a,""b""" 16\n'))[1], "pcs") == [(2, 'a,"b"', 16)]


@pytest.mark.parametrize(
    ("text", "option", "settled", "expected"),
    [
        ("1 cache miss\n2 cache hit\n", "`type_column=2`", {"type_column": "2"}, [(1, "cache"), (2, "cache")]),
        ("10 0x400 miss\n20 0x404 hit\n", "`type_column=3`", {"type_column": "3"}, [(10, "miss"), (20, "hit")]),
        ("10 4005d0 7\n20 4005d4 8\n", "`type_column=3`", {"type_column": "3"}, [(10, "7"), (20, "8")]),
        ("9000 read 5\n1000 write 9\n", "`time_column=3`", {"time_column": "3"}, [(5, "read"), (9, "write")]),
        (
            "0x90 read\n0x10 write\n",
            "`time_column=1`",
            {"time_column": "1", "sort_by_time": True},
            [(16, "write"), (144, "read")],
        ),
        ("998 a\n1,002 b\n", "`thousands=,`", {"thousands": ","}, [(998, "a"), (1002, "b")]),
        ("1,002 a\n1,010 b\n", "`thousands=,`", {"thousands": ","}, [(1002, "a"), (1010, "b")]),
        ("cycle;type\n1.000;a\n2.250.000,0;b\n", "`thousands=.`", {"thousands": "."}, [(1000, "a"), (2250000, "b")]),
        ("0,5;a\n1,5;b\n", "`clock_period`", {"clock_period": 0.5}, [(1, "a"), (3, "b")]),
        ("10 3.0\n12 5.0\n", "`format=table`", {"format": "table"}, [(10, "3.0"), (12, "5.0")]),
        ("1|3\n2|5\n", "`format=spmf`", {"format": "spmf"}, [(3, "1"), (5, "2")]),
        ("Timestamp,Type,EventId\n1,SYS,open\n", "`type_column`", {"type_column": "EventId"}, [(1, "open")]),
        ("event\ntick\ntick\n", "`time_column=position`", {"time_column": "position"}, [(0, "tick"), (1, "tick")]),
        ("1970-01-01 00:00:07 a\n", "`time_column=1,2`", {"time_column": "1,2"}, [(7, "a")]),
    ],
)
def test_an_ambiguity_is_refused_with_the_option_that_settles_it(saved, text, option, settled, expected):
    assert option in until_refused(saved(text))[1]
    assert events(load(saved(text), **settled)[1]) == expected


def test_the_only_columns_that_fit_are_taken_and_named(saved):
    stream, batch = load(saved("0x1000 READ 5\n0x9000 WRITE 9\n0x1040 READ 40\n"))
    assert events(batch) == [(5, "READ"), (9, "WRITE"), (40, "READ")]
    assert stream.status.notes[0].endswith("took column 3 as the time, column 2 as the type")


def test_prose_with_a_number_in_it_is_no_table(saved):
    assert "is not `<time> <type>`" in until_refused(saved("Dear reader\nI bought\nfor you\nand for me\n3 apples\n"))[1]


def test_a_last_row_needs_no_line_break_even_if_its_type_starts_like_another(saved):
    stream, batch = load(saved("time,type\n1,fan_fail\n2,fan"))
    assert events(batch) == [(1, "fan_fail"), (2, "fan")] and stream.status.complete
    assert "if it was cut off" in stream.status.notes[0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text", ["time;type\n1;Störung\n", "1 Störung\n", '# run 7\n{"time": 1, "type": "Störung"}\n// end\n']
)
def test_text_as_windows_saves_it(saved, encoding, text):
    assert events(load(saved(text.encode(encoding)))[1]) == [(1, "Störung")]


def test_one_letter_does_not_make_values_hexadecimal(saved):
    stream, batch = load(saved("time,type,value\n1,read,20\n2,read,35\n3,grade,A\n"))
    assert batch.values.tolist() == [20, 35, 0] and "count as unknown" in stream.status.notes[0]
    assert load(saved("time,type,address\n1,a,20\n2,a,3f\n3,a,A0\n"))[1].values.tolist() == [0x20, 0x3F, 0xA0]


@pytest.mark.parametrize("last", [0x40100A, 0x4010E4])
def test_addresses_that_show_their_first_letter_late(saved, tiny_blocks, last):
    pcs = [0x401000] * 300 + [last]
    path = saved("time,type,pc\n" + "".join(f"1,a,{pc:x}\n" for pc in pcs))
    assert load(path)[1].pcs.tolist() == pcs
    tiny_blocks(1000)
    assert f":302: the pc '{last:x}' is hexadecimal" in until_refused(path)[1]
    assert load(path, hexadecimal="pc")[1].pcs.tolist() == pcs


def test_picking_a_column_means_a_table(saved):
    assert events(load(saved("1001\n1002\n"), time_column="position")[1]) == [(0, "1001"), (1, "1002")]
    assert events(load(saved("4a 1\n4b 1\n"), time_column="2", type_column="1")[1]) == [(1, "4a"), (1, "4b")]


def spelled_number(rng):
    digits = lambda most: "".join(rng.choices("0123456789" if rng.random() < 0.7 else "09", k=rng.randint(1, most)))  # noqa: E731
    fraction = rng.choice(["", "", ".0", "." + digits(3), "." + digits(22)])
    exponent = rng.choice(["", "", f"e{rng.randint(-25, 25):+03}", "E+11"])
    return rng.choice(["", "", "-", "+"]) + digits(rng.choice([1, 4, 21])) + fraction + exponent


def spelled_date(rng):
    day = f"{rng.choice([1969, 2024, 2500, 9999])}-{rng.randint(1, 13):02}-{rng.randint(1, 31):02}{rng.choice('T ')}"
    fraction = rng.choice(["", "", ".25", ".000000", f".{rng.randrange(10**9):09}"])
    zone = rng.choice(["", "Z", "+02:00", "-0730", "+25:00"])
    return f"{day}{rng.randint(0, 23):02}:{rng.randint(0, 60):02}:{rng.randint(0, 60):02}{fraction}{zone}"


@pytest.mark.parametrize("spelled", [spelled_number, spelled_date])
@pytest.mark.parametrize(
    ("role", "period"), [("time", None), ("time", 0.001), ("time", 500), ("pc", None), ("core", 2)]
)
def test_cells_equal_pythons_exact_reading(spelled, role, period):
    def exact(text):
        try:
            if spelled is spelled_date:
                moment = datetime.fromisoformat(text)
                elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
                value = Fraction(elapsed // elapsed.resolution, 10**6)
            else:
                value = round(Fraction(text), 18)
        except ValueError:
            return None
        cycles = value // Fraction(str(period)) if period and role == "time" else value
        limits = np.iinfo({"time": np.int64, "pc": np.uint64, "core": np.uint16}[role])
        is_sound = cycles == int(cycles) and limits.min <= cycles <= limits.max and abs(value) < 10**20
        is_unclear = re.fullmatch(r"\d\.\d{4,5}E\+11" + r"|[+-]?[1-9]\d{0,2}\.\d{3}" * (period != 0.001), text)
        return int(cycles) if is_sound and not is_unclear and (role == "time" or spelled is spelled_number) else None

    rng = random.Random(3)
    texts = [spelled(rng) for _ in range(3000)]
    texts = [text for text in texts if spelled is spelled_number or exact(text) is not None]  # a bad date ends a table
    dates = DateReader() if spelled is spelled_date and role == "time" else None
    spelling = cells.Spelling(period if role == "time" else None, dates=dates)
    values, bad = cells.numbers(role, cells.as_column(texts), spelling)
    found = [None if is_bad else value for value, is_bad in zip(values.tolist(), bad, strict=True)]
    assert [(text, own) for text, own in zip(texts, found, strict=True) if own != exact(text)] == []


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_polars_and_the_csv_module_split_alike(saved, monkeypatch, separator):
    def outcome(path):
        try:
            return events(load(path)[1], "pcs")
        except StreamMinerError as error:
            return str(error)

    rng = random.Random(separator)
    names = ["a", "b"] * 9 + [" a ", '"a b"', '"x,""y"', ' "a,b"', '5"', '"two\nlines"', "#tag", "é", "x^"]
    others = ["", " ", "# a remark", '# a "quote', separator * 2, separator * 3 + "x"]
    for _ in range(60):
        rows = [["time", "type", "pc", "note"]]
        rows += [
            [str(time), rng.choice(names), rng.choice(["16", "16", "0x10"]), rng.choice(names)] for time in range(5)
        ]
        rows.insert(rng.randint(3, 6), rng.choice([[rng.choice(others)], ["4", "a"], ["4", "a", "1", "b", "c"]]))
        path = saved("".join(separator.join(row) + rng.choice(["\n", "\r\n"]) for row in rows))
        quick = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(TextSplitter, "_by_polars", lambda *_: None)
            assert outcome(path) == quick, path.read_text()


def test_text_that_starts_like_compressed_data_stays_text(saved):
    assert events(load(saved("type,time\nx^2,1\n"))[1]) == [(1, "x^2")]


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet"])
def test_long_tables_in_other_spellings(tmp_path, write):
    rows = range(2057)
    columns = {
        "time": [f"1970-01-01 02:{row // 60:02}:{row % 60:02}+02:00" for row in rows[:-1]] + ["1970-01-01 01:23:20"],
        "type": "a",
        "pc": polars.Series([2**64 - 1 - row if row % 9 else None for row in rows], dtype=polars.UInt64),
        "until": ["1970-01-01T01:40Z" if row == 7 else None for row in rows],
    }
    getattr(polars.DataFrame(columns), write)(path := tmp_path / "trace")
    expected = [(time, "a_start", pc or 0) for time, pc in zip([*rows[:-1], 5000], columns["pc"], strict=True)]
    assert events(load(path, end_column="until")[1], "pcs") == [*expected, (6000, "a_end", 2**64 - 8)]
