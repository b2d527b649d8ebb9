from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamminer import Miner, find_occurrences
from streamminer.episodes.bounded import BoundedRules
from streamminer.episodes.occurrences import Matcher
from streamminer.episodes.patterns import parse_named, parse_pattern
from streamminer.errors import UsageError
from tests import naive
from tests.streams import MANNILA, as_batch, in_pieces, random_events


def occurs(pattern, events):
    """Try every way to give each event of the pattern a stream event of its own."""
    choices = [[row for row, (_, name) in enumerate(events) if name == own] for own in pattern.types]
    return any(
        len(set(rows)) == len(rows)
        and all(
            events[rows[before]][0] < events[row][0]
            for row, after in zip(rows, pattern.after, strict=True)
            for before in after
        )
        for rows in product(*choices)
    )


def minimal(pattern, events, window):
    def holds(first, last):
        return occurs(pattern, [event for event in events if first <= event[0] <= last])

    times = sorted({time for time, _ in events})
    pairs = [(first, last) for first in times for last in times if 0 <= last - first < window]
    return [(s, e) for s, e in pairs if holds(s, e) and not holds(s + 1, e) and not holds(s, e - 1)]


def ranges(found):
    return list(zip(found.starts.tolist(), found.ends.tolist(), strict=True))


def test_published_occurrences_and_rules_on_mannilas_sequence():
    batch = as_batch(MANNILA)
    assert ranges(find_occurrences(batch, "A & B")) == [(35, 37), (46, 47), (47, 57), (57, 59)]
    assert ranges(find_occurrences(batch, "(A & B) -> C")) == [(35, 38), (46, 50), (57, 61)]
    rules = ["(A & B)[3] => ((A & B) -> C)[4]", "A & B [3] => A & B -> C [5]"]
    miner = Miner(patterns=["A & B", *rules], window=5, start=29, end=68)
    miner.update(batch)
    result = miner.snapshot().results[0]
    assert (result.windows, result.patterns[0].count) == (43, 10)
    assert [rule.confidence for rule in result.pattern_rules] == [1 / 3, 1]


PATTERNS = [
    *("a", "a -> a", "a & a & b", "(a & b) -> c", "a -> (b & c) -> a", "(a -> b) & (c -> d)", "(a & a) -> (a & b)"),
    *("(a -> b) & (a -> c)", "(a -> b) & (b -> a)", "a & (a -> a)", "((a -> b) & a) -> (b & (c -> b))"),
]


@pytest.mark.parametrize("text", PATTERNS)
@pytest.mark.parametrize("seed", range(3))
def test_partial_orders_equal_the_definition_at_any_batch_boundary(text, seed):
    events, matcher = random_events(seed, 50), Matcher(parse_pattern(text), 9)
    found = [pair for batch in in_pieces(events, seed) for pair in ranges(matcher.update(batch))]
    assert found + ranges(matcher.pending()) == minimal(parse_pattern(text), events, 9)


@pytest.mark.parametrize(("count", "window"), [("winepi", 7), ("minepi", 7), ("nonoverlap", 7), ("nonoverlap", None)])
@pytest.mark.parametrize("seed", range(3))
def test_named_counts_equal_the_definitions(count, window, seed):
    events = random_events(seed, 80)
    miner = Miner(count=count, window=window, patterns=["a -> b -> a", "a & a & c"])
    for batch in in_pieces(events, seed):
        miner.update(batch)
        miner.snapshot()
    expected = [
        naive.count(count, tuple("aba"), "serial", events, window),
        naive.count(count, tuple("aac"), "parallel", events, window),
    ]
    assert [row.count for row in miner.snapshot().results[0].patterns] == expected
    miner.finish()
    assert [row.count for row in miner.snapshot().results[0].patterns] == expected


@pytest.mark.parametrize("seed", range(4))
def test_rules_with_two_bounds_equal_the_definition(seed):
    events = random_events(seed, 70)
    sides = [("a", "a -> b"), ("a & b", "(a & b) -> c"), ("b -> c", "a -> b -> c"), ("a -> d", "b")]
    rules = [
        (parse_pattern(b), parse_pattern(a), bounds) for b, a in sides for bounds in [(1, 4), (4, 4), (3, 9), (6, 2)]
    ]
    counter = BoundedRules(rules)
    for batch in in_pieces(events, seed):
        counter.update(batch)
    expected = []
    for before, whole, (first, second) in rules:
        starts = [start for start, _ in minimal(before, events, first)]
        expected.append(
            [len(starts), sum(occurs(whole, [e for e in events if s <= e[0] < s + second]) for s in starts)]
        )
    assert counter.counts() == expected


def test_long_and_wide_patterns_are_counted():
    names = [f"t{number}" for number in range(200)]
    batch = as_batch(list(enumerate(names * 3)))
    assert ranges(find_occurrences(batch, " -> ".join(names))) == [(0, 199), (200, 399), (400, 599)]
    assert len(find_occurrences(batch, " & ".join(names))) == 401


def test_names_bounds_and_limits_are_read():
    named = parse_named('slow: ("D$ miss" & i-cache-miss)->l1d_miss@0x10 > 2.5')
    assert (named.name, named.limit) == ("slow", 2.5)
    assert named.pattern.types == ("D$ miss", "i-cache-miss", "l1d_miss@0x10")
    assert parse_pattern("-1->-2&a::b").types == ("-1", "-2", "a::b")


@pytest.mark.parametrize(
    ("text", "column"),
    [("a -> -> b", 5), ("(a & b", 6), ("a b", 2), ("", 0), ("a[x] => b[2]", 2), ('a -> "b', 5), ("a > z", 4)],
)
def test_a_bad_pattern_is_pointed_at(text, column):
    with pytest.raises(UsageError) as error:
        parse_named(text)
    assert str(error.value).splitlines()[-1] == " " * (column + 2) + "^"


@pytest.mark.parametrize("text", ["(" * 5000 + "a", "a & " * 2000 + "a", " & ".join(f"(a -> b{n})" for n in range(12))])
def test_patterns_past_the_limits_are_refused(text):
    with pytest.raises(UsageError, match=r"at most|more than"):
        Matcher(parse_pattern(text))


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'ab()&[]>:"\n -=03.²', "->", "=>", "[3]", ": "]), max_size=12).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        named = parse_named(text)
    except UsageError as error:
        assert str(error).endswith("^")
    else:
        assert parse_pattern(named.pattern.text).after == named.pattern.after
