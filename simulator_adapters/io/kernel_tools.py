"""What the readers' kernels share: raw access to a block of text, with twins in plain Python.

Kernels cast indexes to unsigned, to spare a test for negative ones.
numba's cache misses an edit here: after one, touch the files that import this.
"""
# Within a kernel, Python's and numpy's integers are one and the same.
# mypy: disable-error-code="arg-type, assignment, call-arg, call-overload, return-value, var-annotated"

import ctypes
from typing import Any

import numpy as np
from numba import config, types, uint64
from numba.extending import intrinsic

from streamminer.jit import inlined_kernel

if config.DISABLE_JIT:  # type: ignore[attr-defined]
    copy_bytes: Any = lambda target, source, size: ctypes.memmove(int(target), int(source), int(size))  # noqa: E731

    def _memchr(address: int, letter: int, size: int) -> int:
        offset = ctypes.string_at(int(address), int(size)).find(int(letter))
        return 0 if offset < 0 else address + offset

    def _strtod(address: int, end: int) -> float:
        return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)(("strtod", ctypes.CDLL(None)))(
            int(address), None
        )

    def eight_bytes(address: int) -> int:
        return np.frombuffer(ctypes.string_at(int(address), 8), "<u8")[0]

else:
    copy_bytes = types.ExternalFunction("memcpy", types.uintp(types.uintp, types.uintp, types.uintp))
    _memchr = types.ExternalFunction("memchr", types.uintp(types.uintp, types.intc, types.uintp))
    _strtod = types.ExternalFunction("strtod", types.float64(types.uintp, types.uintp))

    @intrinsic
    def eight_bytes(context: Any, address: Any) -> Any:
        """The unaligned, little-endian uint64 at an address."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], context.get_value_type(types.CPointer(types.uint64)))
            return builder.load(pointer, align=1, typ=context.get_value_type(types.uint64))

        return types.uint64(types.uintp), generate


@inlined_kernel
def address_of(data: np.ndarray, position: int) -> int:
    return data.ctypes.data + uint64(position)


@inlined_kernel
def real_at(data: np.ndarray, position: int) -> float:
    """The floating-point number that starts here. It must not start with a blank, and a blank must end it."""
    return _strtod(address_of(data, position), uint64(0))


@inlined_kernel
def next_byte(data: np.ndarray, start: int, end: int, letter: int) -> int:
    """Where `letter` next occurs, or `end`. The C library looks at many bytes at once."""
    found = _memchr(address_of(data, start), letter, uint64(end - start))
    return np.int64(found - data.ctypes.data) if found else end
