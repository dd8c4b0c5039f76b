"""Emits ops, folding constants and reusing what a block has already computed.

`emit_pipeline` traces to much repeated index arithmetic, which a compiler would remove. Left in,
it would slow the interpreter and count towards the modelled time.
"""

from collections import ChainMap
from collections.abc import Generator, Hashable, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
)
from xdsl.dialects.math import Math
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.analysis.scalars import bit_width, compile_integer_op, wrap
from tilewright.dialects.memrefs import attribute_of
from tilewright.dialects.sparsecore.copies import ViewOp
from tilewright.dialects.upstream import UPSTREAM_DIALECTS
from tilewright.dialects.upstream.arith import CmpfOp, CmpiOp, booleans_like
from tilewright.dialects.upstream.vector import ShapeCastOp
from tilewright.hardware.numerics import element_type_for
from tilewright.support.diagnostics import Location, TilewrightError
from tilewright.support.locations import location_attribute

INDEX = IndexType()
_IDENTITIES = {"arith.addi": 0, "arith.muli": 1, "arith.ori": 0, "arith.andi": -1}


@cache
def element_attribute(dtype: Any, is_signless: bool = True) -> Attribute:
    """Inside a kernel integers have no sign, as `arith` needs. Their ops have it."""
    if dtype == np.bool_:
        return i1
    is_plain = isinstance(dtype, np.dtype)  # A random key's type is not.
    if not is_plain or (found := element_type_for(np.dtype(dtype.name))) is None:
        raise TilewrightError(
            f"has elements of {dtype}, expected floats or integers of whole bytes"
        )
    return (
        IntegerType(8 * found.size) if is_signless and not found.is_float else attribute_of(found)
    )


def shaped(element: Attribute, shape: Sequence[int]) -> Attribute:
    return VectorType(element, shape) if shape else element


def type_of(aval: Any) -> Attribute:
    """Of a JAX array, as a scalar or a vector."""
    return shaped(element_attribute(aval.dtype), aval.shape)


def shape_of(value: SSAValue) -> tuple[int, ...]:
    return value.type.get_shape() if isa(value.type, VectorType) else ()


def element_of(value: SSAValue) -> Attribute:
    return get_element_type_or_self(value.type)


def check_index(value: object) -> None:
    """JAX passes on whatever it is given for a subscript or a bound."""
    if isa(value, SSAValue):
        is_integer, shown = isa(value.type, IntegerType | IndexType), f"a value of {value.type}"
    else:
        is_integer = isinstance(value, int | np.integer)
        shown = "None" if value is None else f"a {type(value).__name__}"
    if not is_integer:
        raise TilewrightError(f"has {shown} as an index or a bound, expected one integer")


def integer_in(value: SSAValue | int) -> int | None:
    """Its value, if it is a constant integer."""
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(op := value.owner, arith.ConstantOp) and isa(op.value, IntegerAttr):
        return wrap(op.value.value.data, bit_width(value.type))
    return None


@cache
def _op_classes() -> dict[str, type[IRDLOperation]]:
    ops = (*UPSTREAM_DIALECTS["arith"]().operations, *Math.operations)
    return {op.name: op for op in ops if issubclass(op, IRDLOperation)}


def _constant_attribute(numbers: Any, of_type: Any) -> Attribute:
    if isa(of_type, AnyFloat):
        return FloatAttr(numbers[0], of_type)
    if isa(of_type, IntegerType | IndexType):
        return IntegerAttr(numbers[0], of_type)
    return DenseIntOrFPElementsAttr.from_list(of_type, numbers)


class Emitter:
    def __init__(self, block: Block, location: Location) -> None:
        """Constants go to the start of `block`, where every region inside can use them."""
        self.block = self.outermost = block
        self.location: Location = location
        self._known = ChainMap[Hashable, SSAValue]()

    def insert(self, op: Operation) -> Sequence[SSAValue]:
        op.location = location_attribute(self.location)
        self.block.add_op(op)
        return op.results

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        outer = self.block, self._known, self.location
        self.block, self._known = block, self._known.new_child()
        try:
            yield
        finally:
            self.block, self._known, self.location = outer

    def pure(self, op: Operation) -> SSAValue:
        """The result of an op that has no effects, which may be that of an earlier one."""
        key = (op.name, *op.operands, *op.result_types, *op.properties.items())
        found = self._known.get(key) or self._folded(op)
        if found is None:
            found = self._known[key] = self.insert(op)[0]
        else:
            op.erase()
        return found

    def _folded(self, op: Operation) -> SSAValue | None:
        known = [integer_in(operand) for operand in op.operands]
        if isinstance(op, arith.SelectOp) and known[0] is not None:
            return op.lhs if known[0] else op.rhs
        if op.name in _IDENTITIES and (identity := _IDENTITIES[op.name]) in known:
            return op.operands[1 - known.index(identity)]
        if known and None not in known and (compute := compile_integer_op(op, range(len(known)))):
            # A fault counts only if the kernel reaches it.
            with suppress(ZeroDivisionError, TilewrightError):
                return self.constant(compute(known), op.result_types[0])
        return None

    def constant(self, value: Any, of_type: Attribute) -> SSAValue:
        """A number stands for every element of a vector."""
        element = get_element_type_or_self(of_type)
        given: list[Any] = np.ravel(value).tolist()
        if isa(element, IntegerType | IndexType):
            given = [wrap(int(number), bit_width(element)) for number in given]
        else:
            given = [float(number) for number in given]
        # As text, -0.0 differs from 0.0.
        if (key := (of_type, repr(given))) not in self._known:
            properties = {"value": _constant_attribute(given, of_type)}
            op = arith.ConstantOp.create(result_types=[of_type], properties=properties)
            op.location = location_attribute(self.location)
            if (first := self.outermost.first_op) is None:
                self.outermost.add_op(op)
            else:
                self.outermost.insert_op_before(op, first)
            self._known.maps[-1][key] = op.result
        return self._known[key]

    def apply(
        self, name: str, *operands: SSAValue | float, to: Attribute | None = None
    ) -> SSAValue:
        """An op of `arith` or `math`. Numbers, and by default the result, have the last type."""
        like = [each for each in operands if isinstance(each, SSAValue)][-1].type
        values = [v if isinstance(v, SSAValue) else self.constant(v, like) for v in operands]
        return self.pure(_op_classes()[name].build(operands=values, result_types=[to or like]))

    def compare(self, predicate: str, a: SSAValue, b: SSAValue | float) -> SSAValue:
        kind, names = CmpiOp, arith.CMPI_COMPARISON_OPERATIONS
        if isa(element_of(a), AnyFloat):
            kind, names = CmpfOp, arith.CMPF_COMPARISON_OPERATIONS
        op = kind.create(
            operands=[a, b if isinstance(b, SSAValue) else self.constant(b, a.type)],
            result_types=[booleans_like(a.type)],
            properties={"predicate": IntegerAttr(names.index(predicate), 64)},
        )
        return self.pure(op)

    def index(self, value: SSAValue | int) -> SSAValue:
        check_index(value)
        if not isinstance(value, SSAValue):
            return self.constant(value, INDEX)
        return value if value.type == INDEX else self.apply("arith.index_cast", value, to=INDEX)

    def broadcast(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        if shape_of(value) == tuple(shape):
            return value
        result = VectorType(element_of(value), shape)
        if isinstance(op := value.owner, arith.ConstantOp) and isa(
            op.value, IntegerAttr | FloatAttr
        ):
            return self.constant(op.value.value.data, result)
        return self.pure(vector.BroadcastOp(value, result))

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        if isinstance(op := value.owner, ShapeCastOp):
            value = op.source
        if (given := shape_of(value)) == tuple(shape) or not given:
            return self.broadcast(value, shape)
        if not shape:
            return self.pure(vector.ExtractOp(value, [0] * len(given), element_of(value)))
        result = VectorType(element_of(value), shape)
        return self.pure(ShapeCastOp.build(operands=[value], result_types=[result]))


def remove_unused(block: Block) -> None:
    """Erases unused arithmetic and views, and empty branches. Loads stay, since they may fault."""
    for op in list(block.walk(reverse=True)):
        is_arithmetic = op.dialect_name() in ("arith", "math")
        is_view = isinstance(op, memref.SubviewOp | ViewOp | ShapeCastOp)
        is_empty = isinstance(op, scf.IfOp) and all(
            isinstance(inner, scf.YieldOp) for region in op.regions for inner in region.walk()
        )
        if (is_arithmetic or is_view or is_empty) and not any(result.uses for result in op.results):
            op.detach()
            op.erase()
