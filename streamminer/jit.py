"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk.

    numba's cache misses edits in another file, so kernels that call each other share a file.
    """
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the installation nor the user's cache folder is writable
        return numba.njit(**options)(function)


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel` with further numba options, such as `inline="always"` or chosen `fastmath` flags."""
    return lambda function: kernel(function, **options)
