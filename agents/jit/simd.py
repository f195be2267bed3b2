"""Compile `back_up_stencil` to SIMD instructions, with one vector element per action.

This halves the time of a sweep. LLVM would unroll so short a loop instead of vectorizing it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from agents.jit.stencil_backup import back_up_stencil

FASTMATH = ("contract", "nnan", "nsz")
INT32 = ir.IntType(32)


@type_callable(back_up_stencil)
def _infer_type(_: Any) -> Callable[..., types.Type]:
    return lambda weights, weight, values, neighbors, neighbor, neighbor_axis, action_axis: (
        types.float64
    )


@lower_builtin(back_up_stencil, types.VarArg(types.Any))
def _generate_code(
    context: Any, builder: ir.IRBuilder, signature: Any, arguments: list
) -> ir.Value:
    """Emit the LLVM instructions. The classes of `context` and `signature` are private to numba."""
    _, first_weight, _, _, first_neighbor, _, _ = arguments
    neighbor_count, action_count = map(len, signature.args[5:])
    vector_type = ir.VectorType(ir.DoubleType(), action_count)
    weights, values, neighbors = (
        context.make_array(signature.args[k])(context, builder, arguments[k]).data
        for k in (0, 2, 3)
    )
    weights, neighbors = (
        builder.gep(weights, [first_weight]),
        builder.gep(neighbors, [first_neighbor]),
    )

    def load_row(row: int) -> ir.Value:
        address = builder.gep(weights, [INT32(row * action_count)])
        return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=8)

    def shuffle(vector: ir.Value, indices: list[int]) -> ir.Value:
        return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, action_count)(indices))

    q = load_row(0)
    for k in range(neighbor_count):
        neighbor = builder.zext(builder.load(builder.gep(neighbors, [INT32(k)])), first_weight.type)
        value = builder.load(builder.gep(values, [neighbor]))
        value = shuffle(
            builder.insert_element(vector_type(None), value, INT32(0)), [0] * action_count
        )
        q = builder.fadd(q, builder.fmul(load_row(k + 1), value, flags=FASTMATH), flags=FASTMATH)
    for power in reversed(range((action_count - 1).bit_length())):
        rotated = shuffle(q, [(index + 2**power) % action_count for index in range(action_count)])
        q = builder.select(builder.fcmp_ordered(">", q, rotated, flags=FASTMATH), q, rotated)
    return builder.extract_element(q, INT32(0))
