import numpy as np
import pytest

from streamminer.errors import StreamMinerError, UsageError
from streamminer.phases import evaluate, train
from streamminer.phases.evaluation.predictors import (
    HistoryTable,
    LastValue,
    MovingAverage,
    RunLengthMarkov,
    Task,
    VqHmm,
)
from streamminer.phases.evaluation.references import Oracle, read_in_phase, read_phase_names
from streamminer.phases.evaluation.scoring import Judge, detection, matched, prior_accuracy
from streamminer.phases.evaluation.trials import TrialReader
from streamminer.phases.options import Reference, Training
from streamminer.results.phases import Phase, Phases
from tests.phases import naive
from tests.phases.programs import cycle, cyclic_model, matrix, simulated, stream_of


class Program:
    """Writes the events of loops and calls, one instruction a cycle."""

    def __init__(self):
        self.events, self.time = [], 0

    def run(self, pc, name=None, target=0):
        self.events += [(self.time, "commit", pc, 0)] + [(self.time, name, pc, target)] * bool(name)
        self.time += 1

    def straight(self, length):
        for offset in range(length):
            self.run(0x9000 + 4 * offset)

    def loop(self, pc, iterations, body=lambda: None):
        for left in reversed(range(iterations)):
            self.run(pc)
            body()
            self.run(pc + 4, "branch_backward" if left else "branch_not_taken", pc * bool(left))

    def call(self, target, body):
        self.run(0x10, "call", target)
        body()
        self.run(target, "return", 0x14)

    def recurse(self, depth):
        self.call(0x700, lambda: self.recurse(depth - 1) if depth else None)

    def oracle(self, min_phase=100, seed=None):
        oracle = Oracle(min_phase, "instructions")
        for batch in stream_of(self.events, seed):
            oracle.update(batch)
        return oracle


@pytest.mark.parametrize("seed", [None, 1])
def test_the_oracle_takes_long_loops_repeated_calls_and_recursion(seed):
    program = Program()
    program.straight(50)
    program.loop(0x100, 100)  # 50 to 250
    program.loop(0x200, 20)  # too short
    program.call(0x500, lambda: program.straight(200))  # long, but only once
    for _ in range(10):  # 492 to 612
        program.call(0x600, lambda: program.straight(10))
    program.straight(50)
    program.recurse(79)  # 662 to 822
    assert program.oracle(seed=seed).phases() == [(50, 250), (493, 612), (663, 822)]
    assert np.flatnonzero(program.oracle().in_phase(16, 50, 50)).tolist() == [2, 3, 4, 11, 14, 15]


def test_the_oracle_prefers_inner_loops_that_fill_the_outer():
    program = Program()
    program.loop(0x100, 2, lambda: (program.loop(0x200, 100), program.straight(30)))
    assert program.oracle().phases() == [(1, 201), (233, 433)]
    assert program.oracle(min_phase=250).phases() == [(0, 464)]


def test_the_tables_learn_a_pattern_and_fall_back_on_last_value():
    symbols = cycle([2, 7, 1], 4)
    by_history, by_length = symbols[HistoryTable.precedents(symbols)], symbols[RunLengthMarkov.precedents(symbols)]
    assert by_history[:10].tolist() == by_length[:10].tolist() == symbols[:10].tolist()
    assert by_length[10:-1].tolist() == symbols[11:].tolist()
    # Four symbols of history cannot see the end of a run of seven, and then expect it too early.
    assert np.flatnonzero(by_history[20:30] != symbols[21:31]).tolist() == [5, 8]


def test_error_reduction_is_relative_to_the_commoner_label():
    in_phase = np.array([0, 1, 1, 1, 0, 0, 1, 1, 0, 1, 0], bool)
    found = detection("x", np.array([0, 0, 0, 0, 1, 2, 2, 2, 2, 2, 3]), in_phase)
    assert prior_accuracy(in_phase) == pytest.approx(0.6)
    assert (found.accuracy, found.error_reduction) == pytest.approx((0.9, 0.75))
    assert detection("x", np.arange(5), np.ones(5, bool)).error_reduction is None


def test_every_predictor_is_scored_against_the_same_labels():
    found = evaluate([matrix(cycle([12, 20, 8], 5), 1)], cyclic_model())
    scores = {score.predictor: score for score in found.scores}
    assert (found.intervals, found.changes, len(scores)) == (200, 14, 10)
    last, ours = scores["last value"], scores["streamminer"]
    assert (last.accuracy, last.change_accuracy, last.false_alarms) == (185 / 199, 0, 0)
    assert last.vector_error == pytest.approx(1)
    assert scores["prior model"].accuracy == 100 / 199
    assert (ours.accuracy, ours.change_accuracy, ours.wait_error, scores["run-length Markov"].accuracy) == (1, 1, 0, 1)


def task_of(runs, model=None, settings=None, **reference):
    settings = settings or Training()
    return Task(TrialReader(Reference(**reference)).read(runs, [settings], model)[settings, None], settings, model)


@pytest.mark.parametrize("seed", range(30))
def test_changes_are_paired_as_well_as_they_can_be(seed):
    random = np.random.default_rng(seed)
    said, true = (np.column_stack([np.sort(random.permutation(14)[:5]), random.integers(2, size=5)]) for _ in "ab")
    assert matched(said, true, seed % 4) == naive.most_pairs(said.tolist(), true.tolist(), seed % 4)


def test_a_forecast_one_interval_early_is_wrong_but_within_reach():
    labels = cycle([12, 20, 8], 5)
    task = task_of([matrix(labels, 1)], cyclic_model())
    waits = np.concatenate([np.arange(length, 0, -1) for length in [12, 20, 8] * 5])

    class Early(LastValue):
        def next_phases(self):
            return (labels + (waits == 2)) % 3

        def waits(self):
            return np.where(waits <= 5, waits - 1, 100)

        def followers(self):
            return (labels + 1) % 3

    exact, loose = (Judge(task, within).score(Early(task)) for within in (0, 1))
    assert (exact.precision, exact.recall, exact.lead, exact.relative_error) == (0, 0, 0, 29 / 14)
    assert (loose.precision, loose.recall, loose.lead) == (14 / 15, 1, 5)
    assert loose.recall_range == pytest.approx((0.025 ** (1 / 14), 1))
    assert loose.relative_error_range[0] <= 29 / 14 <= loose.relative_error_range[1]
    assert loose.close_waits == 2 * 14 / 192
    assert loose.errors_ahead[:2] == (15 / 28, 15 / 56)


def test_the_baselines_for_vectors_and_waits():
    task = task_of([matrix(cycle([3, 5, 2], 1), 1)], cyclic_model())
    assert LastValue(task).waits().tolist() == [1, 2, 3, 1, 2, 3, 4, 5, 1, 2]
    assert MovingAverage(task).next_phases().tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 1, 2]
    assert MovingAverage(task).next_roots()[5] == pytest.approx(task.test[2:6].mean(axis=0))


def test_the_papers_split_gives_each_symbol_to_one_side_before_windowing():
    run = matrix(cycle([12, 20, 8], 5))
    trial = task_of([run], settings=Training(window=2, skip=1), paper=True, split=0.25).trial
    trained = trial.training[0].counts
    assert (trained + trial.counts == run[:-1] + run[1:]).all()
    assert trained.sum() / run.sum() == pytest.approx(0.5, abs=0.01)
    rows = np.cumsum(trained * (-1) ** np.arange(len(trained))[:, None], axis=0)[:, 0]
    assert np.abs(rows).max() < 120  # overlapping windows cancel, so they share the row between them
    with pytest.raises(StreamMinerError, match="whole counts"):
        task_of([run / 7], paper=True, split=0.5)


def test_the_papers_protocol_sees_raw_counts_and_decodes_with_hindsight():
    labels = cycle([20, 20], 5)
    run, settings = np.random.default_rng(0).poisson(np.outer(1 + labels, [40, 30, 20])), Training(states=2)
    whole = task_of([run], settings=settings, paper=True)
    assert whole.trained == len(whole.test) == 200
    assert VqHmm(whole).states.tolist() in (labels.tolist(), (1 - labels).tolist())
    by_shares = VqHmm(task_of([run, run], settings=settings)).states
    assert 0.25 < (by_shares == labels).mean() < 0.75

    noisy = np.random.default_rng(0).poisson(np.outer(4 + labels, [4, 3, 2]))
    task = task_of([noisy], settings=settings, paper=True)
    encoder, hmm = task.fitted(30, kind="vq")
    symbols = encoder.observations(encoder.coordinates(task.points[-1]))
    assert VqHmm(task).states.tolist() == hmm.viterbi(symbols).tolist()
    assert task.clusters[200:].tolist() == symbols.tolist()  # k-means has the same codebook


def test_one_phase_cannot_game_the_users_labels(tmp_path):
    labels = cycle([12, 20, 8], 5)
    np.savetxt(tmp_path / "labels", labels, fmt="%d")
    found = evaluate([matrix(labels)], train(matrix(labels), states=1), reference=Reference(None, tmp_path / "labels"))
    assert found.scores[-1].accuracy <= 0.85
    found = evaluate([matrix(labels)], cyclic_model(), reference=Reference(None, tmp_path / "labels"))
    assert (found.scores[-1].accuracy, found.detections[-1].error_reduction) == (1, 1)


def test_a_trace_is_scored_against_the_oracle_or_split():
    found = evaluate([simulated(), simulated(seed=2)])
    assert [row.method for row in found.detections] == ["prior model", "k-means", "VQ-HMM", "CD-HMM", "streamminer"]
    assert found.scores[-1].ipc_error < found.scores[0].ipc_error
    split = evaluate([simulated(seed=2)], reference=Reference(split=0.75))
    assert split.intervals == pytest.approx(found.intervals / 4, rel=0.2)
    assert "second run is the sounder test" in split.notes[0]
    with pytest.raises(UsageError, match="`split`"):
        evaluate([simulated()])


@pytest.mark.parametrize(
    "text",
    [
        "P\nT\np\nP\n",
        "\ufeffP\r\n\r\nT\r\nP\r\nP",
        "1 0 1 1",
        "My labels\ninterval;in_phase\n0;1\n1;0\n2;1\n3;1\n",
        'interval,Phase\n0,"TRUE"\n1,"FALSE"\n2,"TRUE"\n3,"TRUE"\n',
        "# made by a script\n0\tP\n1\tT\n2\tP\n3\tP\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_label_files_as_users_save_them(tmp_path, text, encoding):
    (tmp_path / "labels").write_bytes((text.lstrip("\ufeff") if encoding == "utf-16" else text).encode(encoding))
    assert read_in_phase(tmp_path / "labels", 4).tolist() == [True, False, True, True]
    assert read_phase_names(tmp_path / "labels", 4).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "quick sort\nmerge sort\nquick sort\nloop#2\nloop#3\n",
        "f(a, b)\ng(a, b)\nf(a, b)\nsort 1\nhash 1  # the last\n",
        "interval name\n0 quick sort\n1 merge sort\n2 quick sort\n3 x\n4 y\n",
        'interval,region\n0,"f(a, b)"\n1,"g(a, b)"\n2,"f(a, b)"\n3,x,\n4,y\n,,\n',
        "Run 2\ninterval;Phase;ipc\n0;a;1,5\n1;b;1,5\n2;a;1,5\n3;c;1,5\n4;d;1,5\n",
        "run_0,main,a\nrun_1,main,b\nrun_2,sort,a\nrun_3,sort,c\nrun_4,sort,d\n",
        "Quick Sort\nmerge sort\nquick\u00a0sort\nheap sort\nradix sort\n",
        "Phase of each interval\n0 a\n1 b\n2 a\n3 c\n4 d\n",
        "Phases\n0 a\n1 b\n2 a\n3 c\n4 d\n",
        "phase ipc\n7 1.5\n8 1.5\n7 1.5\n9 1.5\n3 1.5\n",
        "phase,0\nphase,1\nphase,0\nphase,2\nphase,3\n",
        "0x10 1.5 a\n0x2f 2e3 b\n0x30 1.5 a\n0x40 1.5 c\n0x50 1.5 d\n",
        "phase\tipc\na\t1\nb\t1\na\t1\nc\t1\nd\t1\n",
    ],
)
def test_names_stay_whole_and_a_header_picks_the_column(tmp_path, text):
    (tmp_path / "labels").write_text(text)
    assert read_phase_names(tmp_path / "labels", 5).tolist() == [0, 1, 0, 2, 3]


def test_bad_label_files_name_the_cause(tmp_path):
    (tmp_path / "labels").write_text("P\nT\nsort\n")
    with pytest.raises(StreamMinerError, match=r"labels: label 3: 'sort' is neither"):
        read_in_phase(tmp_path / "labels", 3)
    with pytest.raises(StreamMinerError, match="has 3 labels for 5 intervals"):
        read_phase_names(tmp_path / "labels", 5)


def test_results_show_as_tables_in_a_notebook():
    found = evaluate([matrix(cycle([12, 20, 8], 3), 1)], cyclic_model())
    assert found.frame()["accuracy"].to_list() == [score.accuracy for score in found.scores]
    assert "run-length Markov" in found._repr_html_()
    phases = Phases((Phase(0, 0.25, name="<b>", episodes=(("a", "b"), ("c",))), Phase(1, 0.75, 1.5)))
    assert phases.frame().rows() == [(0, "<b>", 0.25, None, None, "a -> b; c"), (1, "", 0.75, 1.5, None, "")]
    assert "&lt;b&gt;" in phases._repr_html_()
