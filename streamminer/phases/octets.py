"""Eight floats as one value inside a kernel, with `+` and `*`.

numba vectorises long loops by itself, but a row of states is too short for that. These are plain LLVM vector
instructions, which it maps to whatever the processor has. Tables are two-dimensional, contiguous and of float64.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

OCTET = 8

_intrinsic: Any = extending.intrinsic  # its type hints describe the definition, not the call
_VECTOR, _INT32 = ir.VectorType(ir.DoubleType(), OCTET), ir.IntType(32)


class _Octet(types.Type):
    pass


_octet = _Octet("Octet")
extending.register_model(_Octet)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffled(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, OCTET)(places))


def _repeated(builder: Any, value: Any) -> Any:
    blank = ir.VectorType(value.type, OCTET)(None)
    return _shuffled(builder, builder.insert_element(blank, value, _INT32(0)), [0] * OCTET)


def _located(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """The address of `table[row, column]`, and how many places the row has from there on."""
    table, row, column = context.make_array(signature.args[0])(context, builder, values[0]), values[1], values[2]
    width = builder.extract_value(table.shape, 1)
    address = builder.gep(table.data, [builder.add(builder.mul(row, width), column)])
    return builder.bitcast(address, _VECTOR.as_pointer()), builder.sub(width, column)


@_intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + OCTET]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_located(context, builder, signature, values)[0], align=8)

    return _octet(table, types.intp, types.intp), generate


@_intrinsic
def load_within(_: Any, table: Any, row: Any, column: Any) -> Any:
    """The same, with zeros past the end of the row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, left = _located(context, builder, signature, values)
        places = ir.VectorType(left.type, OCTET)(list(range(OCTET)))
        arguments = address, _INT32(8), builder.icmp_signed("<", places, _repeated(builder, left)), _VECTOR(None)
        kind = ir.FunctionType(_VECTOR, [argument.type for argument in arguments])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.load.v8f64.p0"), arguments
        )

    return _octet(table, types.intp, types.intp), generate


@_intrinsic
def store(_: Any, table: Any, row: Any, column: Any, octet: Any) -> Any:
    """`table[row, column : column + OCTET] = octet`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _located(context, builder, signature, values)[0], align=8)

    return types.void(table, types.intp, types.intp, _octet), generate


@_intrinsic
def repeat(_: Any, number: Any) -> Any:
    return _octet(types.float64), lambda _, builder, __, values: _repeated(builder, values[0])


@_intrinsic
def total(_: Any, octet: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for apart in (4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [place ^ apart for place in range(OCTET)]))
        return builder.extract_element(sums, _INT32(0))

    return types.float64(_octet), generate


@_intrinsic
def above(_: Any, octet: Any, limit: Any) -> Any:
    """The numbers that are above `limit`, and zeros for the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered(">", values[0], _repeated(builder, values[1])), values[0], _VECTOR(None)
        )

    return _octet(_octet, types.float64), generate


@_intrinsic
def at_most(_: Any, octet: Any, limit: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limits = _repeated(builder, values[1])
        return builder.select(builder.fcmp_ordered("<", values[0], limits), values[0], limits)

    return _octet(_octet, types.float64), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    extending.type_callable(operation)(lambda _: lambda a, b: _octet if a == b == _octet else None)
    extending.lower_builtin(operation, _Octet, _Octet)(
        lambda _, builder, __, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
