"""Answers the user's questions, and finds the few changes that would gain most."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from streamminer.cycles.retiming.questions import REMOVABLE, Question, Setting, Without
from streamminer.cycles.retiming.retimer import WORST_MISFIT, Retimed, Retimer, chunks, removable
from streamminer.cycles.symbols import Symbols
from streamminer.results.cycles import Cycles, Gain, WhatIf

MOST_GAINS, LEAST_SHARE = 6, 0.02
NO_OPERANDS = "re-timing needs each instruction's registers and the machine's settings, and this run lacks them"
_LINES, _PAIRED = 3, 3
_SURPRISING_SHARE = 0.05
"""Two changes are listed together if they gain this much more of the run than the sum of their own gains."""
_OVERLAP = 0.6
"""Of the two levels of data misses one is listed: the outer, if it gains at least this share of what the inner does."""
_LEAST_DOUBT, _MISFIT_DOUBT = 0.05, 0.6


def what_if(retimers: Sequence[Retimer], cycles: Cycles, symbols: Symbols, questions: Sequence[Question]) -> WhatIf:
    """With no `questions`, it chooses its own. Cores that were mined apart have a retimer each."""
    total = max(sum(own.cycles for own in retimers), 1)
    misfit = sum(own.cycles * own.misfit for own in retimers) / total
    share = sum(own.cycles * 0.5**own.level for own in retimers) / total
    if misfit > WORST_MISFIT or not all(own.misfit < 1 for own in retimers):
        return WhatIf(misfit, share, declined=misfit_words(misfit))

    def gain(question: Question) -> Gain:
        text, answers = " and ".join(map(str, question)), []
        for retimer in retimers:
            try:
                answers.append((retimer, retimer.ask(question, symbols)))
            except LookupError as error:
                problem = str(error)
        if not answers:
            return Gain(text, 0, 0, 0, 1.0, remark=problem)
        saved = sum(own.cycles * answer.saved_share for own, answer in answers)
        margin = sum(own.cycles * doubt(own, answer) for own, answer in answers)
        alone = tuple(gain((change,)).cycles for change in question) if len(question) > 1 else ()
        is_modelled = any(answer.is_modelled for _, answer in answers)
        bounds = round(saved - margin), round(min(saved + margin, total))
        return Gain(text, round(saved), *bounds, cycles.active / max(cycles.active - saved, 1), is_modelled, alone)

    if questions:
        return WhatIf(misfit, share, tuple(map(gain, questions)))
    causes = {removable(name) or name for name, own in cycles.causes.items() if own >= LEAST_SHARE / 4 * total}
    causes |= {"l1d_miss"} if "l2_miss" in causes else set()
    changes: list[Without | Setting] = [Without(cause) for cause in REMOVABLE if cause in causes]
    gains = {change: gain((change,)) for change in (*changes, Setting("window", 2.0), Setting("width", 2.0))}
    ranked = sorted(gains, key=lambda change: -gains[change].cycles)
    pairs = combinations([change for change in ranked if change != Without("l2_miss")][:_PAIRED], 2)
    best = max(map(gain, pairs), key=lambda pair: pair.cycles - sum(pair.alone))
    found = [best] * (best.cycles - sum(best.alone) >= _SURPRISING_SHARE * total)
    if (inner := gains.get(Without("l1d_miss"))) and (outer := gains.get(Without("l2_miss"))):
        del gains[Without("l2_miss" if outer.cycles < _OVERLAP * inner.cycles else "l1d_miss")]
    for line in [row for row in cycles.lines if row.pc and row.cycles >= LEAST_SHARE * total][:_LINES]:
        name = next((name for name in line.causes if name != "retiring"), "")
        cause = "l1d_miss" if name == "l2_miss" and "l1d_miss" in line.causes else removable(name) or name
        if cause in REMOVABLE:
            found.append(gain((Without(cause, "at", line.line or f"{line.pc:#x}"),)))
    found = [own for own in dict.fromkeys([*found, *gains.values()]) if own.cycles >= LEAST_SHARE * total]
    return WhatIf(misfit, share, tuple(sorted(found, key=lambda own: -own.cycles)[:MOST_GAINS]))


def misfit_words(misfit: float) -> str:
    return f"re-timing is {misfit:.0%} off this run's own cycles, too far to be trusted"


def doubt(retimer: Retimer, answer: Retimed, rows: np.ndarray | slice = slice(None)) -> float:
    """Half the width of the interval around a saving, as a share of the cycles before the change.

    It grows with the change, with the model's misfit, and with the spread between the parts of a sample.
    How well the model fits another machine is not known, so there it doubles.
    """
    before, after, observed = (chunks(own[rows]) for own in (answer.before, answer.after, retimer.observed))
    total = max(before.sum(), 1)
    misfit = np.abs(before - observed).sum() / max(observed.sum(), 1)
    moved = min(np.abs(before - after).sum() / total, 1) ** 0.5 * max(after.sum() / total, 1)
    relative = (min(_LEAST_DOUBT, 2 * misfit) + _MISFIT_DOUBT * misfit) * (1 + answer.changes_machine)
    steps = np.diff(after - before * after.sum() / total)  # an even sample errs only by what neighbours differ in
    spread = (steps @ steps / 2 * (1 - 0.5**retimer.level)) ** 0.5 / total
    return float(relative * moved + 2 * spread)
