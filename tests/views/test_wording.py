import pytest

from streamminer.options import Measure
from streamminer.results.episodes import EpisodeRow, Rule
from streamminer.views import wording


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (None, "-"),
        (0, "0"),
        (0.1234, "0.123"),
        (9999, "9,999"),
        (10_000, "10.0k"),
        (999_600, "1.00M"),
        (-2e9, "-2.00G"),
    ],
)
def test_compact(number, text):
    assert wording.compact(number) == text


def test_a_share_is_never_rounded_to_none_or_all():
    shares = (0, 1e-9, 0.05, 0.5, 0.997, 0.99999, 1)
    assert list(map(wording.percent, shares)) == ["0%", "<0.1%", "5.0%", "50%", "99.7%", ">99.9%", "100%"]


def test_a_bound_never_reads_as_a_count():
    row = EpisodeRow(("a",), 1259, 0.1259, upper=1300)
    assert (wording.count(row), wording.frequency(row)) == ("1,259..1,300", "≥12.5%")


def test_short_rules_keep_what_the_rule_adds():
    def short(before, episode, kind):
        return wording.rule(Rule(tuple(before), tuple(episode), 1, 1), Measure(kind=kind), {}, short=True)

    assert short("ab", "abc", "serial") == "a -> b => … -> c"
    assert short("ac", "abc", "serial") == "a -> c => a -> b -> c"
    assert short("ac", "aac", "parallel") == "a & c => … & a"


def test_a_type_split_by_pc_keeps_its_mark():
    assert wording.type_name("stall@0x10", {"stall": "inferred"}) == "stall@0x10?"


def test_sparklines_average_down_to_their_width():
    assert [wording.sparkline(values, 2) for values in ([], [0], [0, 2, 7, 7])] == ["", "▁", "▂█"]
