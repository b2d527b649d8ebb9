"""Tables as other fields keep them: with dates, with cases, and in workbooks."""

import os
import random
from datetime import datetime, timedelta

import numpy as np
import pytest
import xlsxwriter

import streamminer
from streamminer.errors import UsageError
from streamminer.tables.codes import Numbering
from tests.readers.samples import events, load, until_refused

EPOCH = datetime(1970, 1, 1)
MOMENTS = [datetime(2024, 3, 1, 9, 5, 7), datetime(2024, 3, 13, 0, 30), datetime(2024, 12, 31, 23, 59, 59)]


def seconds(moment):
    return (moment - EPOCH) // timedelta(seconds=1)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M:%S.000",
        '"%Y-%m-%d %H:%M:%S,000"',
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y%m%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%-m/%-d/%Y %-I:%M:%S %p",
        "%-m/%-d/%y %-H:%M:%S",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%y %H:%M:%S",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a %b %d %H:%M:%S %Y",
        '"%A, %B %-d, %Y %H:%M:%S"',
    ],
)
def test_the_usual_spellings_of_dates(saved, spelling):
    stream, batch = load(saved("time,type\n" + "".join(f"{moment:{spelling}},a\n" for moment in reversed(MOMENTS))))
    assert batch.times.tolist() == list(map(seconds, MOMENTS)) and stream.source.time_unit == 1


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("Date,Time", "%Y-%m-%d,%H:%M:%S", {}),
        ("Time,Day,Date", "%H:%M:%S,%a,%m/%d/%Y", {}),
        ("Year,Month,Day,Time", "%Y,%b,%d,%H:%M:%S", {}),
        ("Date,Time", "%Y-%m-%d,%Y-%m-%d %H:%M:%S", {}),
        ("on,at", "%d.%m.%Y,%H:%M:%S", {"time_column": "on,at"}),
        ("Date,Time", "%y%m%d,%H%M%S", {"time_format": "%y%m%d %H%M%S"}),
        ("Time", "%Y%m%d%H%M%S.%f", {"time_format": "%Y%m%d%H%M%S.%f"}),
    ],
)
def test_dates_in_several_columns_or_in_a_given_format(saved, header, row, options):
    path = saved(f"{header},EventId\n" + "".join(f"{moment:{row}},a\n" for moment in MOMENTS))
    assert load(path, **options)[1].times.tolist() == list(map(seconds, MOMENTS))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "time,type\n01/02/2024,a\n01/03/2024,a\n",
            ":2: the time '01/02/2024' may be read in several ways: give `time_",
        ),
        ("time,type\n13/02/2024,a\n14/02/2024,a\n02/15/2024,a\n", ":4: the time '02/15/2024' is not a date like"),
        ("time,type\n2024-02-28,a\n2024-02-30,a\n", ":3: the time '2024-02-30' is not a date"),
        ("time,type\n2024-02-28 10:00 EST,a\n", ":2: the time '2024-02-28 10:00 EST'"),
        ("time,type\n10:30,a\n", "`time_format`"),
        ("Date,Time,type\n240301,095958,a\n", ":2: the date '240301' and the time '095958' are in no usual spelling"),
        ("Date,Time,type\nthe first,09:59:58,a\n", "no usual spelling"),
        (
            "time,type\nDec 31 23:59:59,a\nJan 1 00:00:01,a\n",
            ":3: time goes back: sort the rows, or give `sort_by_time`; but",
        ),
    ],
)
def test_unclear_dates_are_refused(saved, text, cause):
    assert cause in until_refused(saved(text))[1]


def test_a_bad_format_is_named(saved):
    assert ":2: the time '5' does not fit" in until_refused(saved("time,type\n5,a\n"), time_format="%d/%m/%Y")[1]
    with pytest.raises(UsageError, match="`time_format=%H`"):
        load(saved("time,type\n05,a\n"), time_format="%H")


@pytest.mark.parametrize(
    ("last", "options", "times", "unit"),
    [
        ("00:00:02.000", {}, [1, 2], 1),
        ("00:00:02.25", {}, [1000, 2250], 0.001),
        ("00:00:02.0000015", {}, [10**6, 2 * 10**6 + 1], 1e-6),
        ("00:01:02.25", {"clock_period": 60}, [0, 1], 60),
        ("2.5", {"time_format": "s"}, [1000, 2500], 0.001),
        ("20", {"time_format": "us"}, [1, 20], 1e-6),
    ],
)
def test_the_step_of_time_is_the_longest_that_is_exact(saved, tiny_blocks, last, options, times, unit):
    tiny_blocks(12 if ":" in last else 99)
    stream, batch = load(
        saved(f"time,type\n{'00:00:01' if ':' in last else 1},a\n{last},b\n"), sort_by_time=True, **options
    )
    assert batch.times.tolist() == times and stream.source.time_unit == unit


def test_a_pipe_is_not_sorted_and_keeps_its_first_step(saved, tiny_blocks):
    reader, writer = os.pipe()
    os.write(writer, b"time,type\n2024-01-01 00:00:01,a\n2024-01-01 00:00:01.5,b\n")
    os.close(writer)
    tiny_blocks(16)
    before, error = until_refused(f"/dev/fd/{reader}")
    os.close(reader)
    assert len(before) == 1 and ":3: the time is finer than those above it: give `clock_period=0.001`" in error


def test_cases_are_numbered_and_merged_in_time_order(saved, tiny_blocks, tmp_path):
    rng = random.Random(4)
    rows = [
        (f"0{case}" if case % 2 else str(case + 1), name, rng.randrange(10**6)) for case in range(900) for name in "ab"
    ]
    path = saved("case:concept:name,concept:name,time:timestamp\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    expected = sorted((time, name, place // 2) for place, (_, name, time) in enumerate(rows))
    tiny_blocks(7000)
    stream, batch = load(path)
    assert sorted(events(batch, "sequences")) == expected and stream.source.sequence_column == "case:concept:name"
    assert load(path, sequence_column="none", sort_by_time=True)[1].sequences is None
    streamminer.convert(path, output=tmp_path / "again.csv")
    assert load(tmp_path / "again.csv")[1].sequences.max() == 899


def test_any_column_can_be_the_sequence_but_only_a_case_is_unasked(saved):
    path = saved("time,type,sequence,device\n1,a,1,pump\n2,a,2, fan\n3,a,3,pump \n4,a,4,\n")
    assert load(path)[1].sequences is None
    before, error = until_refused(path, sequence_column="device")
    assert len(before) == 3 and ":5: the sequence is missing" in error
    assert load(saved(path.read_text()[:-7]), sequence_column="device")[1].sequences.tolist() == [0, 1, 0]


def test_keys_are_numbered_as_a_dictionary_would():
    rng, numbering, seen = np.random.default_rng(2), Numbering(), {}
    for size in (0, 5, 20_000, 300):
        keys = rng.integers(0, 9000, size) << rng.choice([0, 32, 50], size)
        assert numbering(keys).tolist() == [seen.setdefault(key, len(seen)) for key in keys.tolist()]


def test_a_workbook_reads_like_the_text_of_its_sheet(tmp_path, saved):
    with xlsxwriter.Workbook(path := tmp_path / "log.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        sheet, other = book.add_worksheet("Log"), book.add_worksheet("Other")
        sheet.write("B1", "Alarms of March")
        sheet.write_row("B3", ["Timestamp", "Alarm", "Value"])
        for row, moment in enumerate([*MOMENTS, datetime(2025, 1, 1)], 3):
            sheet.write_row(row, 1, [moment, 7 if row % 2 else "fan, left", 2**40])
        for row, cells in enumerate([("time", "type"), (5, "a"), ("soon", "b")], 1):
            other.write_row(row, 0, cells)
    stream, batch = load(path)
    times = [*map(seconds, MOMENTS), seconds(datetime(2025, 1, 1))]
    assert events(batch, "values") == list(zip(times, ["7", "fan, left"] * 2, [2**40] * 4, strict=True))
    assert "the first of 2" in stream.status.notes[0]
    assert "log.xlsx:4: the time 'soon'" in until_refused(path, sheet="Other")[1]
    assert "the sheets are 'Log', 'Other'" in until_refused(path, sheet="Absent")[1]
    assert "not a readable workbook" in until_refused(saved(path.read_bytes()[:900]))[1]


def test_no_episode_spans_two_cases_and_a_window_may_have_a_unit(saved):
    steps = [(case, name, EPOCH + timedelta(days=case + day)) for case in range(9) for day, name in enumerate("ab")]
    path = saved("case,activity,timestamp\n" + "".join("{},{},{}\n".format(*own) for own in steps))
    result = streamminer.mine(path, count="minepi", window="30d", min_count=1)
    assert {" -> ".join(row.episode): row.count for row in result.episodes} == {"a": 9, "b": 9, "a -> b": 9}
