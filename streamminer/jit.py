"""The one way kernels are compiled."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding
from numba.core import caching, codegen, event

from streamminer.errors import StreamMinerError
from streamminer.files import private_folder

Function = TypeVar("Function", bound=Callable[..., Any])
Arrays = tuple[np.ndarray, ...]
"""A kernel takes many arrays in groups, and names them in its first lines."""

COMPILING = "compiling for this machine; later runs start at once"
NOT_KEPT = "compiled code cannot be saved, so every run compiles: set NUMBA_CACHE_DIR to a folder that you can write"


class _Compilations(event.Listener):
    """Says once that kernels are being compiled, which numba does not announce when it loads them from disk."""

    started = under_way = 0
    kept = True

    def lose(self) -> None:
        if self.kept and self.started:
            logging.getLogger("streamminer").info(NOT_KEPT)
        self.kept = False

    def on_start(self, event: event.Event) -> None:
        if not self.started:
            logging.getLogger("streamminer").info(COMPILING if self.kept else NOT_KEPT)
        self.started += 1
        self.under_way += 1

    def on_end(self, event: event.Event) -> None:
        self.under_way -= 1


compilations = _Compilations()
event.register("numba:compile", compilations)


@cache
def _processor() -> str:
    settings: Any = numba.config
    own = settings.CPU_NAME or binding.get_host_cpu_name(), settings.CPU_FEATURES or codegen.get_host_cpu_features()
    return hashlib.sha256(repr((binding.get_process_triple(), own)).encode()).hexdigest()[:12]


class _ByProcessor:
    """numba's files are numbered as they come, so unlike nodes that compile at once could load each other's code."""

    def get_cache_path(self) -> str:
        return str(Path(super().get_cache_path(), _processor()))  # type: ignore[misc]


_CHOSEN, _IN_TREE, _AT_HOME = caching.CacheImpl._locator_classes[:3]


class _Temporary(_IN_TREE):  # type: ignore[valid-type, misc]
    def get_cache_path(self) -> str:
        return str(private_folder() / "kernels" / self.get_suitable_cache_subpath(self._py_file))


class _Cache(caching.FunctionCache):
    """Looks where numba does, and then in the temporary folder. `NUMBA_CACHE_LOCATOR_CLASSES` overrides both."""

    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = tuple(  # type: ignore[assignment]
            type(place.__name__, (_ByProcessor, place), {}) for place in (_CHOSEN, _IN_TREE, _AT_HOME, _Temporary)
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:  # a full disk must not end the run
            compilations.lose()


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk.

    numba's cache misses edits in another file, so kernels that call each other share a file.
    Under `NUMBA_DISABLE_JIT=1` it stays Python, where a debugger and coverage can see it.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return np.errstate(all="ignore")(function)  # as in machine code, a hash may overflow in silence
    compiled: Any = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    try:
        compiled._cache = _Cache(function)
    except (RuntimeError, StreamMinerError):  # no folder is writable
        compilations.lose()
    return compiled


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
