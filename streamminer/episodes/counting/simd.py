"""Sixteen integers as one value inside a kernel.

numba vectorises long loops by itself, but not one row of a table at a time. These few operations are plain LLVM
vector instructions, which it maps to whatever the processor has. Wherever an operand may be `Vector`, all but the
first may also be a number, which then fills every place. Arrays are one-dimensional and contiguous.

Each operation also has a twin in numpy, which says what it means and stands in for it under `NUMBA_DISABLE_JIT=1`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, register_model

VECTOR_SIZE = 16


def _intrinsic(twin: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Declares an operation. This is the one place that chooses between machine code and its `twin`."""
    return (lambda _: twin) if config.DISABLE_JIT else extending.intrinsic  # type: ignore[attr-defined]


def _places(index: int) -> np.ndarray:
    """Unlike a slice, these fail past the end of an array."""
    return np.arange(VECTOR_SIZE) + int(index)


def _on_vectors(twin: Callable[..., Any]) -> Callable[..., Any]:
    """Numbers among the operands are cut to the integers of the first, as the machine does."""
    return lambda *operands: twin(*(np.asarray(own).astype(operands[0].dtype) for own in operands))


class Vector(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), VECTOR_SIZE))


def _as_vector(context: Any, builder: Any, value: Any, given: types.Type, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = context.get_value_type(vector)(None)
    first = builder.insert_element(blank, context.cast(builder, value, given, vector.element), ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), VECTOR_SIZE)(None))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    address = builder.gep(data, [context.cast(builder, values[1], index, types.intp)])
    return builder.bitcast(address, context.get_value_type(Vector(array.dtype)).as_pointer())


@_intrinsic(lambda array, index: array[_places(index)])
def load(_: Any, array: Any, index: Any) -> Any:
    """`array[index : index + VECTOR_SIZE]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return Vector(array.dtype)(array, index), generate


@_intrinsic(lambda array, index, vector: array.put(_places(index), vector.astype(array.dtype)))
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[index : index + VECTOR_SIZE] = vector`, cut to the array's integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(builder.trunc(values[2], context.get_value_type(Vector(array.dtype))), address, align=1)

    return types.void(array, index, vector), generate


@_intrinsic(lambda vector: vector.astype(np.int32))
def widened(_: Any, vector: Any) -> Any:
    """The same numbers in 32 bits."""
    wide = Vector(types.int32)
    return wide(vector), lambda context, builder, _, values: builder.sext(values[0], context.get_value_type(wide))


@_intrinsic(lambda array, index: None)
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array.flat[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        function = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        address = builder.bitcast(_address(context, builder, signature, values), pointer)
        for_reading, keep_near, is_data = flag(0), flag(3), flag(1)
        declared = cgutils.get_or_insert_function(builder.module, function, "llvm.prefetch.p0")
        builder.call(declared, [address, for_reading, keep_near, is_data])

    return types.void(array, index), generate


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, given, signature.args[0]) for value, given in pairs))

    return generate


def _arithmetic(twin: Callable[..., Any], emit: Callable[..., Any]) -> Any:
    return _intrinsic(_on_vectors(twin))(lambda _, a, b: (a(a, b), _generator(emit)))


def _choice(holds: Callable[..., Any], comparison: str) -> Any:
    twin = _on_vectors(lambda a, b, yes, no: np.where(holds(a, b), yes, no))
    generate = _generator(lambda builder, a, b, yes, no: builder.select(builder.icmp_signed(comparison, a, b), yes, no))
    return _intrinsic(twin)(lambda _, a, b, yes, no: (a(a, b, yes, no), generate))


def _mask(holds: Callable[..., Any], comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.icmp_signed(comparison, a, b), ir.IntType(VECTOR_SIZE))
        return builder.zext(bits, ir.IntType(64))

    twin = _on_vectors(lambda a, b: int(holds(a, b) @ (1 << _places(0))))
    return _intrinsic(twin)(lambda _, a, b: (types.int64(a, b), _generator(emit)))


add = _arithmetic(np.add, lambda builder, a, b: builder.add(a, b))
subtract = _arithmetic(np.subtract, lambda builder, a, b: builder.sub(a, b))
subtract_or_zero = _arithmetic(
    lambda a, b: np.maximum(a - b, 0),  # of numbers that are not negative
    lambda builder, a, b: builder.select(builder.icmp_unsigned(">", a, b), builder.sub(a, b), a.type(None)),
)
multiply = _arithmetic(np.multiply, lambda builder, a, b: builder.mul(a, b))
maximum = _arithmetic(np.maximum, lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))
minimum = _arithmetic(np.minimum, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))

# (a, b, yes, no): `yes` in the places where the comparison of a with b holds, and `no` in the others.
if_greater, if_equal = _choice(np.greater, ">"), _choice(np.equal, "==")

# (a, b): an integer with bit i set where the comparison holds in place i.
greater_bits, equal_bits = _mask(np.greater, ">"), _mask(np.equal, "==")


@_intrinsic(lambda bits: (int(bits) % 2**64).bit_count())
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@_intrinsic(lambda bits: (int(bits) & -int(bits)).bit_length() - 1)
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest set bit of a number that is not zero."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))
