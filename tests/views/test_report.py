"""`streamminer report`, and its page in a real browser."""

import json
import os
import re
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest

import streamminer
from streamminer.cli.main import main
from streamminer.comparison.grouping import by_overlap
from streamminer.results.run import Alert
from streamminer.views.report import charts
from streamminer.views.report.page import CHARTED, render
from streamminer.views.report.selection import select
from tests.comparison.test_estimate import FIXTURE
from tests.views import fakes


class Page(HTMLParser):
    """A page's tags, the addresses that it would load, its text, and the labels of each chart."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.charts, self._texts, self._drawing = set(), set(), [], [], False
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses |= {value for name, value in attributes if name.endswith(("src", "href")) and value[0] != "#"}
        self._texts.append(" " * (tag in ("td", "th", "li")))
        if tag == "svg":
            self._drawing = True
            self.charts.append([])

    def handle_endtag(self, tag):
        self._drawing &= tag != "svg"

    def handle_data(self, data):
        (self.charts[-1] if self._drawing else self._texts).append(data)

    def ranked(self):
        """The numbered labels of each bar chart."""
        charts = [[label for label in chart if re.match(r"#\d+  ", label)] for chart in self.charts]
        return [chart for chart in charts if chart]


@pytest.fixture
def report(tmp_path):
    def run(*arguments, status=0):
        output = tmp_path / "report.html"
        assert main(["report", "--output", str(output), *map(str, arguments)]) == status
        return Page(output.read_text(encoding="utf-8")) if output.exists() else None

    return run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for machine in ("narrow", "wide"):
        options = ["--machine", machine, "--repeat", "2", "--output", str(folder / f"{machine}.smr")]
        assert main(["simulate", "mixed", *options]) == 0
    return folder


@pytest.fixture
def trace(tmp_path):
    """With minepi and window 3: A counts 3, B 2, C 1, and A -> B 2."""
    path = tmp_path / "small.txt"
    path.write_text("1 A\n2 B\n10 A\n11 B\n20 A\n21 C\n")
    return [path, "--count", "minepi", "--window", "3"]


def test_a_run_gets_its_summary_phases_and_charts_with_the_counts_of_mine(report, runs, capsys):
    main(["mine", str(runs / "narrow.smr"), "--json", "--top", "1"])
    mined = json.loads(capsys.readouterr().out)
    page, top = report(runs / "narrow.smr"), mined["episodes"][0]
    assert f"has {mined['events']:,} events" in page.text and f"an IPC of {mined['ipc']:.2f}" in page.text
    assert f"{top['count']:,}" in page.text and "The costliest line is chase.c:29 in walk_list" in page.text
    assert "misses in nodes" in page.text and "The costliest occurrences of l1d_miss" in page.text
    assert re.search(r"The slowest is phase \d+ \([^)]*mostly in walk_list\)", page.text)
    assert "State diagram" in page.text and "Emission table" in page.text
    assert {" -> ".join(top["episode"]), "IPC", "Phase"} <= set(page.charts[1])
    assert [len(chart) for chart in page.ranked()] == [10] * 5
    assert page.addresses == {"data:,"} and "script" not in page.tags


def test_a_model_names_the_phases(report, runs, tmp_path):
    assert main(["phases", "train", str(runs / "narrow.smr"), "--output", str(tmp_path / "model")]) == 0
    assert "the same again" in report(runs / "wide.smr", "--model", tmp_path / "model").text


def test_top_and_bottom_by_length(report, trace):
    assert report(*trace, "--top", 2).ranked() == [
        ["#1  A", "#2  B"],
        ["#1  A -> B", "#2  A -> C"],
        ["#1  A => … -> B", "#2  A => … -> C"],
    ]
    assert report(*trace, "--bottom", 1).ranked() == [["#1  C"], ["#1  A -> C"], ["#1  A => … -> C"]]


def test_saved_results_give_the_page_of_their_trace(report, runs, tmp_path):
    saved = tmp_path / "saved.json"
    assert main(["mine", str(runs / "narrow.smr"), "--phases", "--output", str(saved)]) == 0
    from_trace, from_saved = report(runs / "narrow.smr"), report(saved)
    assert (from_saved.text, from_saved.charts) == (from_trace.text, from_trace.charts)


def test_a_comparison_from_traces_or_saved(report, runs, tmp_path, capsys):
    pair = [str(runs / "narrow.smr"), str(runs / "wide.smr")]
    assert main(["compare", *pair, "--json"]) == 0
    (tmp_path / "saved.json").write_text(capsys.readouterr().out)
    for page in report(*pair, "--compare"), report(tmp_path / "saved.json"):
        assert "On wide, walk_list takes the most time" in page.text
        assert "walk_list: about as fast" in page.charts[1]
        assert "The change by line" in page.text and re.search(r"largest saving is \S+ cycles of retiring", page.text)


def test_each_run_of_a_folder_or_of_saved_lines_is_grouped(report, tmp_path, capsys):
    folder = tmp_path / "runs"
    folder.mkdir()
    for name, types in (("one", "AB"), ("two", "XY"), ("three", "AB")):
        (folder / f"{name}.txt").write_text(
            "".join(f"{50 * n} {types[0]}\n{50 * n + 1} {types[1]}\n" for n in range(99))
        )
    assert main(["mine", str(folder), "--json"]) == 0
    (tmp_path / "saved.jsonl").write_text(capsys.readouterr().out)
    for page in report(folder), report(tmp_path / "saved.jsonl"):
        assert re.search(r"Common episodes \S*one.txt\S*three.txt A -> B.*two.txt in no group", page.text)


def test_runs_are_grouped_by_what_costs_cycles_or_as_in_the_thesis(report, tmp_path):
    paths = [tmp_path / f"{name}.smr" for name in ("chase", "sort", "queens")]
    for path in paths:
        options = ["--machine", "wide", "--max-instructions", "250000", "--output", str(path)]
        assert main(["simulate", path.stem, *options]) == 0
    saved = [streamminer.mine(path, top=30, max_length=2) for path in paths]
    texts = {}
    for way in ("causes", "episodes"):
        streamminer.report(
            [replace(own, ipc_history=()) for own in saved], output=tmp_path / "a.html", group_by=way, top=1
        )
        texts[way] = Page((tmp_path / "a.html").read_text()).text
    assert re.search(r"Cause Runs mispredict sort on widequeens on wide l\w+_miss chase on wide", texts["causes"])
    assert "grouped by their top rules" in texts["episodes"] and "what costs cycles" not in texts["episodes"]


def test_groups_need_half_in_common():
    _, groups, shared = vars(by_overlap("episodes", ["abcd", "wxyz", "abef", "awqr", "", ""])).values()
    assert [group.runs for group in groups] == [(0, 2), (1,), (3,), (4,), (5,)]
    assert groups[0].common == (("a", 2), ("b", 2))
    assert shared[0] == (4, 0, 2, 1, 0, 0)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "The trace has no events."),
        (
            "time,type\n2024-03-01 10:00:00,A\n2024-03-02 11:00:00,B\n",
            "from 2024-03-01 10:00:00 to 2024-03-02 11:00:00",
        ),
        ("5 A\n", "1 event of 1 type over 1 cycle"),
        ("9000000000000000000 commit\n9000000000000000007 commit\n", "2 instructions in 8 cycles"),
        ('{"version": 1, "time": 3, "type": "A"}\n', "1 event of 1 type"),
    ],
)
def test_odd_traces(report, tmp_path, content, said):
    (tmp_path / "trace").write_text(content)
    assert said in report(tmp_path / "trace").text


def test_bad_requests_leave_no_page(report, trace, tmp_path, capsys):
    broken = tmp_path / "broken.json"
    for content in ('{"version":1,"final":true,"epis', '{"version":1,"pairs":[{"bef'):
        broken.write_text(content)
        assert report(broken, status=1) is None and "broken.json" in capsys.readouterr().err
    assert report(tmp_path / "missing.smr", status=1) is None
    assert report(*trace, "--compare", status=2) is None
    assert report(*trace, "--top", 3, "--bottom", 3, status=2) is None
    assert report(*trace, "--output", trace[0], status=2) is None
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.json", "small.txt"]


def test_a_speed_model_is_not_read_as_a_trace(report, capsys):
    assert report(FIXTURE, status=1) is None
    assert "the JSON of mine, watch or compare" in capsys.readouterr().err


def test_bounds_marks_and_missing_parts_are_shown_as_such():
    page = Page(render([select(fakes.snapshot(complete=False, lost_events=7), 5)], [], 5, False))
    for said in ("7,838..7,888", "l1d_miss* -> stall", "* modelled", "only part of the run", "Lost: 7 events"):
        assert said in page.text


def test_many_runs_make_a_small_page():
    run = select(fakes.snapshot(), 3)
    bare = replace(run, selections=(), snapshot=replace(run.snapshot, phases=None, ipc_history=()))
    html = render([bare] * CHARTED + [run] * 500, [], 3, False)
    assert len(html.encode()) < 10e6 and "<svg" not in html and "(run 512)" in html


@pytest.mark.parametrize(("runs", "cores"), [(200, 1), (1, 200)])
def test_large_results_stay_under_ten_megabytes(monkeypatch, runs, cores):
    monkeypatch.setattr(charts, "bars_and_pie", lambda bars, title: "x" * 1000 * len(bars))  # as large, but quick
    snapshot = fakes.snapshot(types=tuple(name * 20 for name in fakes.TYPES), phases=None, ipc_history=())
    html = render([select(replace(snapshot, results=snapshot.results * cores), 100)] * runs, [], 100, False)
    assert 5e6 < len(html.encode()) < 10e6 and "To keep this page small" in html


def test_runs_of_one_name_are_told_apart_by_their_files(report, tmp_path):
    for seed in "12":
        options = ["--seed", seed, "--max-instructions", "500", "--output", str(tmp_path / f"seed{seed}.smr")]
        assert main(["simulate", "sort", *options]) == 0
    for _ in range(2):  # the second time, the folder holds the page too
        assert f"sort on narrow ({tmp_path}/seed2.smr)" in report(tmp_path).text


def test_awkward_names_stay_text_in_a_browser(need, tmp_path):
    names = fakes.AWKWARD
    snapshot = fakes.snapshot(types=names, notes=names, alerts=(Alert(names[0], 5, 2.0, 1.0),))
    path = tmp_path / "page.html"
    path.write_text(render([select(snapshot, 4)] * 2, [fakes.comparison(names)], 4, False), encoding="utf-8")
    command = [need("chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    command += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={tmp_path}/profile"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.run([*command, "--dump-dom", path.as_uri()], capture_output=True, timeout=120, check=True).stdout
    page = Page(dom.decode())
    assert "script" not in page.tags and page.addresses == {"data:,"} and b"\x1b" not in dom
    labels = " ".join(label for chart in page.charts for label in chart)
    for name in (*names[:3], r"\x1b[2J\x1b]0;owned\x07"):
        assert name in page.text and name in labels
