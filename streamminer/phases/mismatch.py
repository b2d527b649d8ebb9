"""Tells when a model was made for another program."""

from streamminer.errors import StreamMinerError
from streamminer.events import Source
from streamminer.phases.model import PhaseModel
from streamminer.phases.settings import MIN_INTERVALS
from streamminer.results.phases import Phases


def check_program(model: PhaseModel, source: Source) -> None:
    """Refuse a run whose symbols show that the code behind the model's vectors is not there."""
    # A series names only the functions that ran, so what it lacks proves nothing.
    if not (source.functions and model.features.by_address) or source.series:
        return
    present = {(start, name) for start, _, name in source.functions}
    missing = [landmark for landmark in model.landmarks if landmark not in present]
    if 2 * len(missing) > len(model.landmarks):
        raise StreamMinerError(
            f"{source.name or 'the run'}: has no function {missing[0][1]} at {missing[0][0]:#x}, so the model was made "
            f"for another program or another build ({model.trained_on}): train on a run of this one"
        )


def strange_run_notes(model: PhaseModel, phases: Phases) -> tuple[str, ...]:
    if phases.intervals < MIN_INTERVALS or phases.unknown_share <= 0.5:
        return ()
    return (
        f"{phases.unknown_share:.0%} of this run is unlike anything in training, so the model was probably made for "
        f"another program ({model.trained_on}): train on a run like this one",
    )
