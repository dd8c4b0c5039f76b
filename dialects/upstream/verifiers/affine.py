"""MLIR's rules for `affine`."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import AffineMapAttr, IndexType, UnregisteredOp, VectorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.traits import ConstantLike, is_side_effect_free
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.affine.arithmetic import (
    DelinearizeIndexOp,
    LinearizeIndexOp,
    MaxOp,
)
from tilewright.dialects.upstream.affine.control import ParallelOp
from tilewright.dialects.upstream.affine.memory import PrefetchOp
from tilewright.dialects.upstream.dma import DmaStartOp, DmaWaitOp
from tilewright.dialects.upstream.memref import ATOMIC_KINDS
from tilewright.dialects.upstream.verifiers import Faults, no_block_arguments, rule, yields
from tilewright.dialects.upstream.verifiers.memref import atomic_kind
from tilewright.dialects.upstream.verifiers.shapes import subscripts

_LOOPS = (affine.ForOp, affine.ParallelOp)
_CONTROL = (*_LOOPS, affine.IfOp)
_VECTOR_ACCESSES = (affine.VectorLoadOp, affine.VectorStoreOp)
_ACCESSES = (affine.LoadOp, affine.StoreOp, PrefetchOp, *_VECTOR_ACCESSES)
_WITHIN_SCOPES = ("affine", "scf", "linalg", "memref", "tensor", "vector")
"""The dialects whose regions are no affine scopes, as a function's body is."""

rule(affine.IfOp)(no_block_arguments)


@rule(*_CONTROL)
def _terminators(op: Operation) -> Faults:
    return yields(op, affine.YieldOp)


@rule(affine.YieldOp)
def _parent(op: affine.YieldOp) -> Faults:
    if (parent := op.parent_op()) and not isinstance(parent, (*_CONTROL, UnregisteredOp)):
        yield f"is in {parent.name}, expected affine.for, affine.if or affine.parallel"


@rule(affine.ForOp)
def _step(op: affine.ForOp) -> Faults:
    if (step := op.step.value.data) <= 0:
        yield f"has the step {step}, expected a positive one"


@rule(ParallelOp)
def _reductions(op: ParallelOp) -> Faults:
    for kind, result in zip(op.kinds, op.result_types, strict=True):
        yield from atomic_kind(ATOMIC_KINDS[kind], result)


def _maps(op: Operation) -> Iterator[tuple[AffineMap | AffineSet, Sequence[SSAValue]]]:
    """Each of the op's maps or sets, with its operands."""
    match op:
        case affine.ForOp():
            yield op.lowerBoundMap.data, op.lowerBoundOperands
            yield op.upperBoundMap.data, op.upperBoundOperands
        case affine.ParallelOp():
            lower = op.lowerBoundsMap.data
            yield lower, op.operands[: (split := lower.num_dims + lower.num_symbols)]
            yield op.upperBoundsMap.data, op.operands[split:]
        case DmaStartOp() | DmaWaitOp():
            yield from ((found, operands) for _, found, operands in op.parts() if found)
        case affine.IfOp():
            yield op.condition.data, op.operands
        case _ if isinstance(found := op.properties.get("map"), AffineMapAttr):
            yield found.data, op.indices if isinstance(op, _ACCESSES) else op.operands
        case _:
            pass


@rule(*_ACCESSES, affine.IfOp, MaxOp)
def _operand_count(op: Operation) -> Faults:
    for found, operands in _maps(op):
        if len(operands) != (expected := found.num_dims + found.num_symbols):
            attribute = op.properties.get("map") or op.properties["condition"]
            yield f"has {len(operands)} operands for {attribute}, expected {expected}"


@rule(affine.ForOp, affine.MinOp, MaxOp)
def _has_results(op: Operation) -> Faults:
    for found, _ in _maps(op):
        if isinstance(found, AffineMap) and not found.results:
            yield f"has the map {found}, expected at least one result"


@rule(*_ACCESSES)
def _subscripts(op: affine.LoadOp) -> Faults:
    array, found = memref_type(op.memref), op.properties.get("map")
    given = found.data.results if isinstance(found, AffineMapAttr) else op.indices
    yield from subscripts(array, len(given))
    for value in (*op.operand_types, *op.result_types) if isinstance(op, _VECTOR_ACCESSES) else ():
        if isa(value, VectorType) and value.element_type != array.element_type:
            yield f"has {value}, expected elements of {array.element_type}"


@rule(*_ACCESSES, *_CONTROL, affine.ApplyOp, DmaStartOp, DmaWaitOp, host_only=True)
def _dimensions_and_symbols(op: Operation) -> Faults:
    for found, operands in _maps(op):
        for position, value in enumerate(operands):
            is_symbol = position >= found.num_dims
            if isinstance(op, _ACCESSES):  # Older versions of MLIR let these be either.
                is_symbol &= value not in operands[: found.num_dims]
            if isinstance(op, affine.ApplyOp):
                # It takes any index, so long as that does not turn a dimension into a symbol.
                is_valid = not is_symbol or _is_valid(value, True) or not _is_valid(value, False)
            else:
                is_valid = _is_valid(value, is_symbol)
            if not is_valid:
                name = f"%{value.name_hint}" if value.name_hint else f"operand {position}"
                yield (
                    f"uses {name} as a {'symbol' if is_symbol else 'dimension'}, expected "
                    f"{'' if is_symbol else 'an index of affine loops or '}a value that is fixed "
                    "in the function; use memref and scf ops for any other"
                )


def _is_valid(start: SSAValue, as_symbol: bool) -> bool:
    """Whether a value is a valid symbol or else a valid dimension, by following its definition."""
    pending, seen = [(start, as_symbol)], set[tuple[SSAValue, bool]]()
    while pending:
        value, as_symbol = item = pending.pop()
        owner, parent = value.owner, value.owner.parent_op()
        if not isinstance(value.type, IndexType):
            return False
        if item in seen or parent is None or parent.dialect_name() not in _WITHIN_SCOPES:
            continue
        seen.add(item)
        if isinstance(owner, Block):
            if (
                as_symbol
                or not isinstance(parent, _LOOPS)
                or value not in owner.args[: _rank(parent)]
            ):
                return False
        elif isinstance(owner, affine.ApplyOp | DelinearizeIndexOp | LinearizeIndexOp):
            pending += ((operand, as_symbol) for operand in owner.operands)
        elif isinstance(owner, affine.MinOp) or is_side_effect_free(owner):
            if not (isinstance(owner, memref.DimOp) or owner.has_trait(ConstantLike)):
                pending += ((operand, True) for operand in owner.operands)
        else:
            return False
    return True


def _rank(loop: affine.ForOp | affine.ParallelOp) -> int:
    return 1 if isinstance(loop, affine.ForOp) else len(loop.steps)
