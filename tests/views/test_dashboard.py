"""The dashboard's screens and keys, without a terminal."""

import random
from dataclasses import replace

import pytest

from streamminer.options import Measure
from streamminer.views.dashboard import timeline
from streamminer.views.dashboard.frame import draw
from streamminer.views.dashboard.keys import KEYS, press
from streamminer.views.dashboard.view import View
from tests.views import fakes


class User:
    def __init__(self, **changes):
        self.feed = fakes.Feed(**changes)
        self.view = View(self.feed)
        self.step()

    def step(self):
        self.feed.step()
        self.view.poll()

    def press(self, *keys):
        for key in keys:
            press(self.view, key)
            self.step()

    def screen(self, width=80, height=24):
        return "\n".join(line.plain for line in draw(self.view, width, height))

    def selected(self):
        return next(line for line in self.screen().splitlines() if line.startswith("▸"))


@pytest.mark.parametrize(
    ("state", "texts"),
    [
        ("running", ["4.20M/s", "lag 0", "lost 0", "* modelled", "now phase 1, next phase 2 (62%)", "7,838..7,888"]),
        ("waiting", ["◌ waiting", "Waiting for the first events"]),
        ("disconnected", ["✕ disconnected, incomplete", "the simulator died", "l1d_miss* -> stall"]),
        ("finished", ["■ finished"]),
        ("empty", ["ended without any events"]),
    ],
)
def test_each_state_says_what_it_is(state, texts):
    screen = User(**fakes.STATES[state]).screen()
    assert [text for text in texts if text not in screen] == [], screen


@pytest.mark.parametrize("state", fakes.STATES)
def test_any_keys_at_any_size_give_a_screen_that_fits_and_is_printable(state):
    user, rng = User(**fakes.STATES[state]), random.Random(1)
    names = [name for key in KEYS for name in key.names] + ["enter"] * 6
    for _ in range(150):
        press(user.view, rng.choice(names))
        if rng.random() < 0.5:
            user.step()
        width, height = rng.choice([(80, 24), (rng.randrange(1, 200), rng.randrange(1, 60))])
        lines = draw(user.view, width, height)
        assert len(lines) == height
        assert all(line.cell_len <= width and line.plain.isprintable() for line in lines)


def test_pausing_freezes_the_lists_but_not_the_miner():
    user = User()
    user.press(" ")
    before = user.screen().splitlines()
    user.feed.changes["ipc"] = 9.0
    user.press("enter")
    assert "0x1040" in user.screen()
    user.press("escape")
    after = user.screen().splitlines()
    assert after[2:] == before[2:] and after[1] != before[1]
    user.press(" ")
    assert "IPC 9.00" in user.screen()


def test_a_paused_view_still_answers_a_new_question_once():
    user = User()
    user.press(" ")
    press(user.view, "s")
    assert "updating" in user.screen()
    user.step()
    user.feed.changes["ipc"] = 9.0
    user.step()
    assert "by count" in user.screen() and "IPC 0.80" in user.screen()


def test_the_cursor_follows_its_episode_when_the_ranking_changes():
    user = User()
    user.press("down")
    assert "l1d_miss* -> stall " in user.selected()
    user.feed.changes["types"] = fakes.TYPES[::-1]
    user.step()
    assert "l1d_miss -> stall " in user.selected()
    user.press("enter")
    assert user.feed.query.opened == ("l1d_miss", "stall")


def test_the_list_scrolls_to_its_end():
    user = User()
    user.press("end")
    assert "84/84" in user.screen() and user.selected().startswith("▸ branch_backward  ")
    user.step()
    assert user.feed.query.top > 100  # a longer list would go on


@pytest.mark.parametrize(
    ("typed", "asked"),
    [
        ("miss", ("miss", (), ())),
        ("-> mis", ("", (), ("l1d_miss", "mispredict"))),
        ("stall ->", ("", ("stall",), ())),
        ("l1d -> stall", ("", ("l1d_miss",), ("stall",))),
        ("-> quiet", ("-> quiet", (), ())),
    ],
)
def test_filters(typed, asked):
    user = User()
    user.press("/", *typed, "enter")
    query = user.feed.query
    assert (query.containing, query.first, query.last) == asked
    assert ("No episode matches" in user.screen()) == ("quiet" in typed)
    user.press("escape")
    assert "1/84" in user.screen()


def test_a_counter_without_a_window_borrows_one_for_winepi_only():
    user = User()
    user.view.ask(measure=Measure("minepi", window=None))
    seen = []
    for _ in range(3):
        user.press("c")
        seen.append((user.feed.query.measure.count, user.feed.query.measure.window))
    assert seen == [("nonoverlap", None), ("winepi", 32), ("minepi", None)]


def test_a_counter_started_late_says_what_it_covers():
    late = replace(fakes.snapshot().results[0], first_cycle=600_000)
    assert "since cycle 600k" in User(results=(late,)).screen()


def test_n_steps_through_the_cores():
    mined = fakes.snapshot().results[0]
    user = User(results=(replace(mined, core=0), replace(mined, core=3, episodes=mined.episodes[5:])))
    assert all(text in user.screen() for text in ("core 0, ", "1/84", "n core", "over all cores"))
    user.press("n")
    assert "core 3, " in user.screen() and "1/79" in user.screen()
    user.press("n")
    assert "core 0, " in user.screen() and "n core" not in User().screen()


def test_phases_found_at_the_end_get_a_key_and_no_promise_of_a_forecast():
    phases = fakes.snapshot().phases
    named = replace(phases, forecast=None, phases=tuple(replace(own, name="walk") for own in phases.phases))
    screen = User(**fakes.STATES["finished"], phases=named).screen()
    assert "0 walk  1 walk  2 walk" in screen and "forecast" not in screen


def test_the_chart_follows_the_time_range():
    recent = replace(fakes.snapshot().results[0], span="recent", first_cycle=875_000)
    screen = User(results=(recent,)).screen()
    assert "cycles 875k to 1.00M" in screen and "phase 1" + "━" * 71 in screen


def test_short_phases_do_not_read_as_one_number():
    run = fakes.snapshot()
    assert timeline.phase_strip(run.phases, run, timeline.MARGIN + 9).plain[timeline.MARGIN :] == "•" * 8


def test_a_phase_stands_under_its_ipc():
    run = fakes.snapshot()
    width = timeline.MARGIN + 17
    assert timeline.phase_strip(run.phases, run, width).plain[timeline.MARGIN :] == "0━1━2━0━1━2━0━1━"
    assert timeline.chart(run.ipc_history, run, width, 1, "")[0].plain[timeline.MARGIN :] == "▂▂██▄▄▂▂██▄▄▂▂██"
