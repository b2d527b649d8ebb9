from random import Random

import pytest

from streamminer.episodes.counting import Search, count_episodes, mine_arrays
from streamminer.options import Measure
from tests import naive
from tests.episodes.counting.cases import as_dict, awkward_events, columns, random_measure, rows, six_counters

MANNILA = "E31 D32 F33 A35 B37 C38 E39 F40 C42 D44 B46 A47 D48 C50 E53 F54 C55 B57 E58 A59 E60 C61 F62 A65 D67"


@pytest.mark.parametrize(
    ("text", "measure", "known"),
    [
        (MANNILA, Measure("winepi", "parallel", 5), {"A": 20, "C": 24, "AB": 10, "CD": 6, "EF": 15}),
        (MANNILA, Measure("minepi", "parallel", None), {"AB": 4}),
        ("A1 A2 B3 A7 C8 B9 B10 D11 C12 C13", Measure("nonoverlap", "serial", None), {"ABC": 1}),
        ("A1 B2 A3 C4 B5 C6", Measure("minepi", "serial", 6), {"ABC": 2}),  # though A -> C counts 1
        ("B1 A2 B3", Measure("minepi", "parallel", 3), {"AB": 2}),  # though A counts 1
    ],
)
def test_known_values_survive_pruning(text, measure, known):
    events = [(int(word[1:]), ord(word[0])) for word in text.split()]
    found = as_dict(mine_arrays(*columns(events), Search(measure, 3, min(known.values())), 0))
    assert {name: found[tuple(map(ord, name))] for name in known} == known


@pytest.mark.parametrize("kind", ["serial", "parallel"])
def test_the_reference_counts_windows(kind):
    events = awkward_events(Random(3), turns=6)
    for episode in naive.every_episode(kind, range(3), 3):
        assert naive.count("winepi", episode, kind, events, 6) == naive.windows_holding(episode, kind, events, 6)


@six_counters
def test_mining_equals_the_definitions(count, kind):
    for seed in range(40):
        random = Random(seed)
        events, measure = awkward_events(random), random_measure(random, count, kind)
        length, least = random.choice([1, 2, 3, 4]), random.choice([1, 2, 6, 14])
        expected = naive.frequent(count, kind, events, measure.window, length, least)
        assert as_dict(mine_arrays(*columns(events), Search(measure, length, least), 0)) == expected, seed


@six_counters
def test_given_episodes_of_any_length(count, kind):
    for seed in range(40):
        random = Random(seed)
        events, measure = awkward_events(random, types=(0, 7, 300, 65_534)), random_measure(random, count, kind)
        episodes = [random.choices([0, 0, 7, 7, 300, 300, 65_534, 5], k=random.randint(1, 9)) for _ in range(30)]
        episodes = [sorted(episode) if kind == "parallel" else episode for episode in episodes]
        expected = [naive.count(count, episode, kind, events, measure.window) for episode in episodes]
        assert count_episodes(*columns(events), measure, rows(episodes, 10)).tolist() == expected, seed
