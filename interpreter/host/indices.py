"""The semantics of `linearize_index`, `delinearize_index` and the extended integer ops."""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import VectorType
from xdsl.utils.hints import isa

from tilewright.analysis.scalars import INDEX_BITS, Compiled, bit_width, wrap
from tilewright.dialects.upstream.affine.arithmetic import DelinearizeIndexOp, LinearizeIndexOp
from tilewright.dialects.upstream.views import mixed_list
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign, semantics
from tilewright.support.diagnostics import TilewrightError

_ExtendedOp = arith.AddUIExtendedOp | arith.MulSIExtendedOp | arith.MulUIExtendedOp


def _inner_sizes(
    op: DelinearizeIndexOp | LinearizeIndexOp, compiler: Compiler
) -> Sequence[Compiled]:
    """The basis without the outermost size, which changes nothing."""
    basis = mixed_list(op.static_basis, op.dynamic_basis)
    return compiler.getters(basis[len(basis) + 1 - len(op.multi_index) :])


@semantics(DelinearizeIndexOp)
def compile_delinearize(op: DelinearizeIndexOp, compiler: Compiler) -> Step:
    source, outermost, *inner = compiler.slots([op.linear_index, *op.multi_index])
    digits = list(zip(inner, _inner_sizes(op, compiler), strict=True))[::-1]

    def step(frame: Frame) -> None:
        rest = frame[source]
        for result, size in digits:
            rest, frame[result] = rest // size(frame), rest % size(frame)
        frame[outermost] = rest

    return step


@semantics(LinearizeIndexOp)
def compile_linearize(op: LinearizeIndexOp, compiler: Compiler) -> Step:
    result, outermost, *inner = compiler.slots([op.linear_index, *op.multi_index])
    digits = list(zip(inner, _inner_sizes(op, compiler), strict=True))

    def step(frame: Frame) -> None:
        total = frame[outermost]
        for index, size in digits:
            total = total * size(frame) + frame[index]
        # The values of lanes wrap by themselves.
        frame[result] = wrap(total, INDEX_BITS) if isinstance(total, int) else total

    return step


@semantics(arith.AddUIExtendedOp, arith.MulSIExtendedOp, arith.MulUIExtendedOp)
def compile_extended(op: _ExtendedOp, compiler: Compiler) -> Step:
    operands, results = compiler.slots(op.operands), compiler.slots(op.results)
    if isa(op.lhs.type, VectorType):
        raise TilewrightError(f"has operands of {op.lhs.type}, expected scalars in a run")
    low_bits, high_bits = map(bit_width, op.result_types)
    combine = int.__add__ if isinstance(op, arith.AddUIExtendedOp) else int.__mul__
    mask = -1 if isinstance(op, arith.MulSIExtendedOp) else 2**low_bits - 1

    def step(frame: Frame) -> None:
        a, b = (frame[slot] & mask for slot in operands)
        exact = combine(a, b)
        assign(frame, results, [wrap(exact, low_bits), wrap(exact >> low_bits, high_bits)])

    return step
