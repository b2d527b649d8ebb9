"""Puts every predictor side by side on a run that none was trained on."""

from collections.abc import Iterable, Sequence

from streamminer.phases.evaluation.predictors import Task, methods
from streamminer.phases.evaluation.scoring import Judge, detection, prior_accuracy
from streamminer.phases.evaluation.trials import TrialReader
from streamminer.phases.model import PhaseModel
from streamminer.phases.options import Reference, Training
from streamminer.phases.predictor import Given
from streamminer.phases.vectors.collector import Run
from streamminer.results.evaluation import Detection, Evaluation


def evaluate(
    runs: Sequence[Run],
    model: PhaseModel | None = None,
    settings: Training | None = None,
    reference: Reference | None = None,
    level: str = "fine",
    predictors: Iterable[Given] = (),
) -> Evaluation:
    """Test on the last of `runs`, after training on the others, on a `reference.split` of it, or with `model`.

    Every predictor sees the same past and is scored against the same labels: the user's, or else the phases that the
    model gives, which no predictor can change.
    """
    settings, reference, kinds = settings or Training(), reference or Reference(), methods(predictors)
    trial = TrialReader(reference).read(runs, [settings], model)[settings, reference.min_phase]
    task, scores, detections = Task(trial, settings, model, level), [], []
    judge = Judge(task, reference.within)
    for method in (kind(task) for kind in kinds):
        scores.append(judge.score(method))
        if trial.in_phase is not None and method.states is not None:
            detections.append(detection(method.title, method.states, trial.in_phase))
    if trial.in_phase is not None:
        detections.insert(0, Detection("prior model", prior_accuracy(trial.in_phase), 0.0))
    notes = ("one run both trains and tests, which flatters: a second run is the sounder test",)
    known = task.model.phase_count()
    sizes = len(task.test), known, int(judge.changes.sum()), float((judge.phases == known).mean())
    alone = len(runs) == 1 and model is None
    return Evaluation(*sizes, tuple(scores), trial.basis, tuple(detections), reference.within, notes=notes * alone)
