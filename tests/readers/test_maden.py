import pytest

from simulator_adapters.formats.maden import read_block_runs, read_blocks
from streamminer.errors import StreamMinerError
from tests.readers.samples import control_flow, events, load, until_refused


def test_one_cycle_to_a_line_keeps_every_instruction(saved):
    batch = load(saved("14 12 0.5\n1.0\n-3 2\n0.25\n"))[1]
    assert events(batch, "instructions") == [(0, "14", 0.5), (0, "12", 0), (2, "-3", 3.25)]
    before, error = until_refused(saved("14 0.5\n14 x\n"), format="maden-cycles")
    assert before == [(0, "14")] and ":2: the line does not end in an IPC" in error


def test_blocks(saved):
    path = saved("5566\n\n2a\n")
    assert read_blocks(path) == ["5566", "2a"]
    assert events(load(path, format="maden-blocks")[1], "values") == list(
        zip(range(6), "55662a", [1, 1, 1, 1, 2, 2], strict=True)
    )
    for line in ("55 66", "5é"):
        with pytest.raises(StreamMinerError, match=":2: not a block"):
            read_blocks(saved(f"556\n{line}\n"))


def test_block_runs(saved):
    numbers, ipcs = read_block_runs(saved("3 0.5\r\n12\t2\r\n3 1.25"))
    assert numbers.tolist() == [3, 12, 3] and ipcs.tolist() == [0.5, 2, 1.25]
    for line in ("3 4 0.5", "0.5", "x 0.5"):
        with pytest.raises(StreamMinerError, match=":2: not `<block number> <IPC>`"):
            read_block_runs(saved(f"3 0.5\n{line}\n"))


def test_binary_control_flow_outlives_its_32_bit_counter(saved):
    records = [(b"C", 2**32 - 6, 16, 64, 4, 6), (b"F", 2**32 - 6, 64, 72, 0, 9), (b"R", 4, 72, 20, 10, 5)]
    assert events(load(saved(control_flow(*records)))[1], "pcs", "values", "instructions") == [
        (2**32 - 6, "call", 16, 64, 6),
        (2**32 - 6, "branch_forward", 64, 72, 0),
        (2**32 + 4, "return", 72, 20, 5),
    ]
    before, error = until_refused(saved(control_flow(*records, (b"B", 3, 20, 16, 1, 1))))
    assert len(before) == 3 and "record 4: time goes back" in error


def test_a_record_with_an_unknown_code_is_an_event_too(saved):
    stream, batch = load(saved(control_flow(*((code, 9, 16, 64, 1, 1) for code in (b"C", b"X", b"R")))))
    assert events(batch) == [(9, "call"), (9, "other"), (9, "return")] and "type other" in stream.status.notes[0]
