"""The classic table predictors. Both learn as they go, and repeat the last value when their table has no entry.

Each gives, for every step, the earlier step that it expects the next one to be like.
"""

import numpy as np


def history_table(symbols: np.ndarray, depth: int = 4) -> np.ndarray:
    """Duesterwald, Cascaval and Dwarkadas: expect what last followed the last `depth` symbols."""
    table: dict[tuple[int, ...], int] = {}
    history: tuple[int, ...] = ()
    expected = []
    for step, symbol in enumerate(symbols.tolist()):
        table[history] = step
        history = (*history, symbol)[-depth:]
        expected.append(table.get(history, step))
    return np.array(expected, np.int64)


def run_length_markov(symbols: np.ndarray) -> np.ndarray:
    """Sherwood, Sair and Calder: expect the change that last ended a run of this symbol and length."""
    table: dict[tuple[int | None, int], int] = {}
    last, length, expected = None, 0, []
    for step, symbol in enumerate(symbols.tolist()):
        if symbol == last:
            table.pop((last, length), None)
            length += 1
        else:
            table[last, length] = step
            last, length = symbol, 1
        expected.append(table.get((last, length), step))
    return np.array(expected, np.int64)
