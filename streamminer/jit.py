"""The one way kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
Arrays = tuple[np.ndarray, ...]
"""A kernel takes many arrays in groups, and names them in its first lines."""

COMPILING = "compiling for this machine; later runs start at once"


class _Compilations(event.Listener):
    """Says once that kernels are being compiled, which numba does not announce when it loads them from disk."""

    started = under_way = 0

    def on_start(self, event: event.Event) -> None:
        if not self.started:
            logging.getLogger("streamminer").info(COMPILING)
        self.started += 1
        self.under_way += 1

    def on_end(self, event: event.Event) -> None:
        self.under_way -= 1


compilations = _Compilations()
event.register("numba:compile", compilations)


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk.

    numba's cache misses edits in another file, so kernels that call each other share a file.
    Under `NUMBA_DISABLE_JIT=1` it stays Python, where a debugger and coverage can see it.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return np.errstate(all="ignore")(function)  # as in machine code, a hash may overflow in silence
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the installation nor the user's cache folder is writable
        return numba.njit(**options)(function)


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel` with further numba options, such as `inline="always"` or chosen `fastmath` flags."""
    return lambda function: kernel(function, **options)


allocation_free_kernel = kernel_with(_nrt=False, no_cfunc_wrapper=True)
"""Without reference counts and unused wrappers, a kernel compiles sooner."""
inlined_kernel = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)
"""For those that only other kernels call."""


def record_type(fields: list[tuple[str, str]]) -> np.dtype:
    """An aligned record whose fields are attributes in plain Python too, as they are in a kernel."""
    return np.dtype((np.record, np.dtype(fields, align=True)))
