"""The semantics of integer ops and affine expressions, compiled to closures.

Values are Python integers, signed whatever their type. Every op wraps around at its width, and so
does each step of an affine expression, as it does once it is lowered to `arith`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.upstream.affine.arithmetic import MaxOp
from tilewright.dialects.upstream.arith import IndexCastUIOp, SameAsArith
from tilewright.hardware.tiling import ceil_divide, truncating_divide

Binary: TypeAlias = Callable[[int, int], int]
Compiled: TypeAlias = Callable[[Any], int]
"""Takes a list or a mapping that holds the operands, under the keys given at compile time."""
MapOp = affine.ApplyOp | affine.MinOp | MaxOp

WIDEST_LANE_BITS = 64
"""The widest integers that the interpreter holds in arrays."""

INDEX_BITS = 64
INDEX_LIMIT = 2 ** (INDEX_BITS - 1)
LARGEST_EXACT_FACTOR = 2**40
"""An analysis assumes that indices do not overflow, but not if a factor is larger than this."""

_Value = TypeVar("_Value")


def _power(modulus: int, base: int, exponent: int) -> int:
    if exponent >= 0:
        return pow(base, exponent, modulus)
    return truncating_divide(1, base) * (base if exponent % 2 == 0 else 1)


_AFFINE: dict[AffineBinaryOpKind, Binary] = {
    AffineBinaryOpKind.Add: operator.add,
    AffineBinaryOpKind.Mul: operator.mul,
    AffineBinaryOpKind.Mod: operator.mod,
    AffineBinaryOpKind.FloorDiv: lambda a, b: a // b,
    # The usual -(-a // b) overflows in an array that holds the least index.
    AffineBinaryOpKind.CeilDiv: lambda a, b: a // b + (a % b != 0),
}
_RELATIONS: dict[AffineConstraintKind, Binary] = {
    AffineConstraintKind.eq: operator.eq,
    AffineConstraintKind.ge: operator.ge,
    AffineConstraintKind.le: operator.le,
}
_SIGNED: dict[type[Operation], Binary] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.DivSIOp: truncating_divide,
    arith.RemSIOp: lambda a, b: a - b * truncating_divide(a, b),
    arith.FloorDivSIOp: int.__floordiv__,
    arith.CeilDivSIOp: ceil_divide,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.AndIOp: int.__and__,
    arith.OrIOp: int.__or__,
    arith.XOrIOp: int.__xor__,
}
_UNSIGNED: dict[type[Operation], Binary] = {
    arith.DivUIOp: int.__floordiv__,
    arith.RemUIOp: operator.mod,
    arith.CeilDivUIOp: ceil_divide,
    arith.MinUIOp: min,
    arith.MaxUIOp: max,
}
_SHIFTS: dict[type[Operation], Binary] = {
    arith.ShLIOp: int.__lshift__,
    arith.ShRSIOp: int.__rshift__,
    arith.ShRUIOp: int.__rshift__,
}
_SIGNED_CASTS = (arith.IndexCastOp, arith.ExtSIOp, arith.TruncIOp)
_UNSIGNED_CASTS = (IndexCastUIOp, arith.ExtUIOp)
_COUNTS: dict[str, Binary] = {
    "math.absi": lambda a, bits: abs(wrap(a, bits)),
    "math.ctlz": lambda a, bits: bits - a.bit_length(),
    "math.cttz": lambda a, bits: (a & -a).bit_length() - 1 if a else bits,
    "math.ctpop": lambda a, _: a.bit_count(),
}
"""Functions of an unsigned value and its width. By name, since `math` is slow to import."""


def fold_expression(
    expr: AffineExpr,
    dims: Sequence[_Value],
    symbols: Sequence[_Value],
    constant: Callable[[int], _Value],
    combine: Callable[[AffineBinaryOpKind, _Value, _Value], _Value],
) -> _Value:
    """Evaluates `expr` over any kind of value: closures, normal forms or emitted ops."""
    if isinstance(expr, AffineDimExpr):
        return dims[expr.position]
    if isinstance(expr, AffineSymExpr):
        return symbols[expr.position]
    if not isinstance(expr, AffineBinaryOpExpr):
        return constant(expr.eval((), ()))
    lhs = fold_expression(expr.lhs, dims, symbols, constant, combine)
    return combine(expr.kind, lhs, fold_expression(expr.rhs, dims, symbols, constant, combine))


def compile_expression(expr: AffineExpr, keys: Sequence[Any], dim_count: int = 0) -> Compiled:
    """Compiles `expr`. `keys` says where its dimensions, then its symbols, are found."""
    operands: list[Compiled] = list(map(operator.itemgetter, keys))
    dims, symbols = operands[:dim_count], operands[dim_count:]
    return fold_expression(expr, dims, symbols, compile_constant, _compile_binary)


def compile_constant(value: int) -> Compiled:
    return lambda _: value


def _compile_binary(kind: AffineBinaryOpKind, lhs: Compiled, rhs: Compiled) -> Compiled:
    combine = _AFFINE[kind]

    def evaluate(values: Any) -> int:
        result = combine(lhs(values), rhs(values))
        # This is in every subscript, and the test is cheaper than the call. Arrays wrap anyway.
        is_exact = type(result) is not int or -INDEX_LIMIT <= result < INDEX_LIMIT
        return result if is_exact else wrap(result, INDEX_BITS)

    return evaluate


def compile_map(
    affine_map: AffineMap, keys: Sequence[Any], reduce: Callable[[Sequence[int]], int]
) -> Compiled:
    """Compiles the `reduce`, such as `min`, of a map's results."""
    results = [compile_expression(r, keys, affine_map.num_dims) for r in affine_map.results]
    if len(results) == 1:
        return results[0]
    return lambda values: reduce([result(values) for result in results])


def compile_constraints(
    constraints: Sequence[AffineConstraintExpr], keys: Sequence[Any], dim_count: int = 0
) -> Compiled:
    """Compiles a test of whether all the constraints hold."""
    tests = [
        (_RELATIONS[c.kind], compile_expression(c.lhs - c.rhs, keys, dim_count))
        for c in constraints
    ]

    def all_hold(values: Any) -> int:
        # Not `all`, so that the operands may be arrays.
        result: int = True
        for holds, side in tests:
            result = result & holds(side(values), 0)
        return result

    return all_hold


def compile_integer_op(op: Operation, keys: Sequence[Any]) -> Compiled | None:
    """Compiles `op` if it is a pure op on integers. `keys` says where its operands are found."""
    types = (*op.operand_types, *op.result_types)
    if len(op.results) != 1 or not all(isa(t, IntegerType | IndexType) for t in types):
        return None
    if isinstance(op, MapOp):
        return compile_map(op.map.data, keys, max if isinstance(op, MaxOp) else min)
    if (function := integer_function(op)) is None:
        return None
    bits = bit_width(op.results[0].type)
    if len(keys) == 2:
        # Nearly every op. `wrap` is written out, since a call costs as much as the rest.
        (a, b), half, modulus = keys, 1 << (bits - 1), 1 << bits
        return lambda values: (function(values[a], values[b]) + half) % modulus - half
    return lambda values: wrap(function(*[values[key] for key in keys]), bits)


def bit_width(integer_type: Attribute) -> int:
    """Of an integer type, or of a vector's elements."""
    element = get_element_type_or_self(integer_type)
    return element.bitwidth if isa(element, IntegerType) else INDEX_BITS


def wrap(value: int, bits: int) -> int:
    """The signed value of the low `bits` bits. An `i1` that is true is therefore -1."""
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def op_class(op: Operation) -> type[Operation]:
    """An op's key in a table: the class that defines it, or for an `index` op its `arith` twin."""
    return _defining_class(type(op))


@cache
def _defining_class(op_type: type[Operation]) -> type[Operation]:
    if twin := op_type.get_trait(SameAsArith):
        return _defining_class(twin.op_type)
    bases = (base for base in op_type.__mro__[::-1] if issubclass(base, Operation))
    return next(base for base in bases if getattr(base, "name", None) == op_type.name)


def integer_predicate(op: Operation) -> str:
    """Such as `slt`, of an `arith.cmpi` or an `index.cmp`."""
    if isinstance(op, arith.CmpiOp):
        return arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    predicate: Any = op.properties["pred"]
    return str(predicate.data)


def integer_function(op: Operation) -> Callable[..., int] | None:
    """An integer op's function of one element, before the result is wrapped."""
    kind = op_class(op)
    if kind is arith.ConstantOp and isa(constant := op.properties["value"], IntegerAttr):
        value = constant.value.data
        return lambda: value
    if kind is arith.SelectOp:
        return _select
    if not op.operands:
        return None
    bits = bit_width(op.operands[0].type)
    modulus = 1 << bits
    if kind in _SIGNED_CASTS:
        return int
    if kind in _UNSIGNED_CASTS:
        return modulus.__rmod__
    if op.name == "math.ipowi":
        return partial(_power, modulus)
    if shift := _SHIFTS.get(kind):
        # A count beyond the width gives poison, so it need only be kept small.
        mask, counts = modulus - 1 if kind is arith.ShRUIOp else -1, max(bits, INDEX_BITS)
        return partial(_shifted, shift, mask, counts)
    if count := _COUNTS.get(op.name):
        return partial(_counted, count, bits)
    function, is_unsigned = _SIGNED.get(kind) or _UNSIGNED.get(kind), kind in _UNSIGNED
    if kind is arith.CmpiOp:
        predicate = integer_predicate(op)
        function, is_unsigned = getattr(operator, predicate[-2:]), predicate.startswith("u")
    return _on_unsigned(function, modulus) if function and is_unsigned else function


def _shifted(shift: Binary, mask: int, counts: int, value: int, count: int) -> int:
    return shift(value & mask, count % counts)


def _counted(count: Binary, bits: int, value: int) -> int:
    return count(value % (1 << bits), bits)


def _select(condition: int, a: int, b: int) -> int:
    return a if condition else b


def _on_unsigned(function: Binary, modulus: int) -> Binary:
    return lambda a, b: function(a % modulus, b % modulus)
