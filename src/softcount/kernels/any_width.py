"""Vectors whose width the caller chooses, so that one source serves many rows or a single one.

A kernel takes `lanes`, a tuple as long as the width, and is compiled once for each length.
"""

from typing import Any

from llvmlite import ir
from numba import types

from softcount.kernels.lanes import Lanes, check_bounds, define


def _vector_at(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    place = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.mul(place, place.type(width))
    check_bounds(context, builder, first, width, array.nitems)
    pointer = builder.gep(array.data, [first], inbounds=True)
    return builder.bitcast(pointer, ir.VectorType(ir.DoubleType(), width).as_pointer())


def _take(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    width = signature.return_type.width
    address = _vector_at(context, builder, signature, arguments, width)
    return builder.load(address, align=8, typ=ir.VectorType(ir.DoubleType(), width))


def _put(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _vector_at(context, builder, signature, arguments, signature.args[2].width)
    builder.store(arguments[2], address, align=8)
    return context.get_dummy_value()


def _zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return ir.VectorType(ir.DoubleType(), signature.return_type.width)(None)


# take(array, i, lanes) is the array's i-th vector, whatever its shape.
take = define(lambda array, place, lanes: Lanes(len(lanes)), _take)
put = define(lambda array, place, vector: types.none, _put)
zeros = define(lambda lanes: Lanes(len(lanes)), _zeros)
