"""Data frames and arrays as events."""

import numpy as np
import pandas
import polars
import pytest

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, TypeTable
from streamminer.tables.codes import Numbering, TypeCodes
from streamminer.tables.frames import batches_from_frame
from tests.readers.samples import events

KINDS = [dict, polars.DataFrame, pandas.DataFrame, lambda columns: pandas.DataFrame(columns).to_records(index=False)]


def joined(frame, *arguments, **options):
    return Batch.join(list(batches_from_frame(frame, *arguments, **options)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("types", [["b", "a", "b"], [7, 3, 7], [-1, 2**40, -1], [1.0, 2.5, 1.0]])
def test_usual_columns_of_any_frame(kind, types):
    batch = joined(kind({"Event": types, "PC": ["0x10", "0x14", "0x18"], "Cycle": [5, 5, 2**60], "cpu": [0, 1, 0]}))
    names = [str(name).removesuffix(".0") for name in types]
    assert events(batch, "pcs", "cores") == list(zip([5, 5, 2**60], names, [16, 20, 24], [0, 1, 0], strict=True))


def test_categories_and_a_shared_type_table():
    table = TypeTable()
    first = joined(polars.DataFrame({"time": [1], "type": polars.Series(["b"], dtype=polars.Enum(["a", "b"]))}), table)
    second = joined(pandas.DataFrame({"time": [2, 3], "type": pandas.Categorical(["c", "b"], ["z", "b", "c"])}), table)
    assert first.names == ("b",) and second.names == ("b", "c") and second.types.tolist() == [1, 0]


@pytest.mark.parametrize("kind", [polars.String, polars.Categorical, polars.Int64, polars.Float64])
def test_many_types_in_parts_are_numbered_as_they_appear(kind):
    rng, coder, seen = np.random.default_rng(1), TypeCodes(), []
    for rows in (3, 70_000, 100, 2000):
        texts = rng.integers(0, 5000, rows).astype(str).tolist()
        codes = coder(polars.Series(texts).cast(kind))
        seen += texts
        assert [coder.texts[code] for code in codes] == texts and coder.texts == list(dict.fromkeys(seen))


def test_options():
    frame = {"at": np.array([30, 10]), "what": np.array(["a", "b"]), "lasts": [5.0, np.nan], "value": [0.5, 1.5]}
    batch = joined(frame, time="at", type="what", duration="lasts", sort_by_time=True)
    assert events(batch) == [(10, "b_start"), (30, "a_start"), (35, "a_end")] and batch.values is None
    assert events(joined(frame, time="position", type="what", first_row=7)) == [(7, "a"), (8, "b")]
    assert frame["at"].tolist() == [30, 10] and frame["at"].flags.writeable


def test_dates_count_in_seconds_unless_a_period_is_given():
    frame = {"time": np.array(["1970-01-01T00:01:00.000", "1970-01-01T00:01:00.250"], "M8[ms]"), "type": ["a", "b"]}
    assert joined(frame, clock_period=0.001).times.tolist() == [60_000, 60_250]
    assert joined(frame, source=(source := Source())).times.tolist() == [60_000, 60_250] and source.time_unit == 0.001
    assert joined({"time": frame["time"][:1], "type": ["a"]}, source=source).times.tolist() == [60_000]
    with pytest.raises(StreamMinerError, match=r"row 1: the time is finer .* `clock_period=0.001`"):
        joined(frame, source=Source(time_unit=1.0))


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("cases", [["x", "y", "x", "z"], [7, -3, 7, 2**40], [7.0, 0.5, 7.0, 1e30]])
def test_the_frames_of_a_stream_share_their_sequences(kind, cases):
    shared = {"source": Source(), "sequences": Numbering()}
    first = joined(kind({"time": [2, 1], "type": ["a", "b"], "Case ID": cases[:2]}), **shared)
    second = joined(kind({"time": [3, 4], "type": ["a", "b"], "Case ID": cases[2:]}), **shared)
    assert [*first.sequences, *second.sequences] == [1, 0, 0, 2] and shared["source"].sequence_column == "Case ID"


def test_an_empty_frame():
    assert len(joined({"time": [], "type": []})) == 0
    assert len(joined(polars.DataFrame(schema={"time": polars.Int64, "type": polars.String}))) == 0


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": [2, 1], "type": ["a", "b"]}, "row 1: time goes back"),
        ({"time": [1.0, 1.5], "type": ["a", "b"]}, "row 1: the time '1.5'"),
        ({"time": [1, None], "type": ["a", "b"]}, "row 1: the time is missing"),
        ({"time": [1, 2], "type": ["a", None]}, "row 1: the type is missing"),
        ({"time": [1, 2], "type": [1, None]}, "row 1: the type is missing"),
        ({"when": [1], "type": ["a"]}, "no time column"),
    ],
)
def test_bad_frames_are_refused(kind, columns, message):
    with pytest.raises(StreamMinerError, match=message):
        joined(kind(columns))


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(StreamMinerError, match="1 types"):
        joined({"time": [1, 2], "type": ["a"]})
