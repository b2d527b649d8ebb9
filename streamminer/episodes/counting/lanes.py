"""Sixteen integers as one value inside a kernel.

numba vectorises long loops by itself, but not one row of a table at a time. These few operations are plain LLVM
vector instructions, which it maps to whatever the processor has. Wherever an operand may be `Lanes`, all but the
first may also be a number, which then fills every lane. Arrays are one-dimensional and contiguous.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16

intrinsic: Any = extending.intrinsic  # its type hints describe the definition, not the call


class Lanes(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), LANES))


def _as_lanes(context: Any, builder: Any, value: Any, given: types.Type, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    blank = context.get_value_type(lanes)(None)
    first = builder.insert_element(blank, context.cast(builder, value, given, lanes.element), ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    address = builder.gep(data, [context.cast(builder, values[1], index, types.intp)])
    return builder.bitcast(address, context.get_value_type(Lanes(array.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array[index : index + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return Lanes(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array[index : index + LANES] = lanes`, cut to the array's integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(builder.trunc(values[2], context.get_value_type(Lanes(array.dtype))), address, align=1)

    return types.void(array, index, lanes), generate


@intrinsic
def widened(_: Any, lanes: Any) -> Any:
    """The same numbers in 32 bits."""
    wide = Lanes(types.int32)
    return wide(lanes), lambda context, builder, _, values: builder.sext(values[0], context.get_value_type(wide))


@intrinsic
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
        return emit(builder, *(_as_lanes(context, builder, value, given, signature.args[0]) for value, given in pairs))

    return generate


def _arithmetic(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (a(a, b), _generator(emit)))


def _choice(comparison: str) -> Any:
    generate = _generator(lambda builder, a, b, yes, no: builder.select(builder.icmp_signed(comparison, a, b), yes, no))
    return intrinsic(lambda _, a, b, yes, no: (a(a, b, yes, no), generate))


def _mask(comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(builder.bitcast(builder.icmp_signed(comparison, a, b), ir.IntType(LANES)), ir.IntType(64))

    return intrinsic(lambda _, a, b: (types.int64(a, b), _generator(emit)))


add = _arithmetic(lambda builder, a, b: builder.add(a, b))
subtract = _arithmetic(lambda builder, a, b: builder.sub(a, b))
multiply = _arithmetic(lambda builder, a, b: builder.mul(a, b))
maximum = _arithmetic(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))
minimum = _arithmetic(lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))

# (a, b, yes, no): `yes` in the lanes where the comparison of a with b holds, and `no` in the others.
if_greater, if_equal = _choice(">"), _choice("==")

# (a, b): an integer with bit i set where the comparison holds in lane i.
greater_bits, equal_bits = _mask(">"), _mask("==")


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest set bit of a number that is not zero."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))
