"""Rules of MLIR's that xDSL's verifiers let pass.

They go by an op's name, so that they hold for the stock classes that passes create.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AffineSetAttr,
    IntegerAttr,
    MemRefType,
    UnrankedMemRefType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.upstream.views import check_subview
from tilewright.support.locations import op_error

_YIELDS = {
    **dict.fromkeys(("affine.for", "affine.if", "affine.parallel"), "affine.yield"),
    **dict.fromkeys(("scf.for", "scf.if", "scf.index_switch"), "scf.yield"),
}
_INDEX_LISTS = {
    "memref.expand_shape": {"static_output_shape": "output_shape"},
    "tensor.expand_shape": {"static_output_shape": "dynamic_output_shape"},
    "tensor.pad": {"static_low": "low", "static_high": "high"},
    "tensor.parallel_insert_slice": {f"static_{n}": n for n in ("offsets", "sizes", "strides")},
}
"""The constants and the operands of each list such as `[4, %n]`."""


def check_op(op: Operation) -> None:
    """Checks an op that has passed its own verifier."""
    for check in _CHECKS.get(op.name, ()):
        check(op)


def _check_yields(op: Operation) -> None:
    for region in op.regions:
        if len(region.blocks) != 1 and (region.blocks or op.results or region is op.regions[0]):
            raise op_error(op, f"has a region of {len(region.blocks)} blocks, expected one")
        for block in region.blocks:
            if (last := block.last_op) is None or last.name != _YIELDS[op.name]:
                raise op_error(last or op, f"ends a region, expected {_YIELDS[op.name]}")
            if tuple(last.operand_types) != tuple(op.result_types):
                raise op_error(
                    last,
                    f"yields ({_listed(last.operand_types)}), expected "
                    f"({_listed(op.result_types)}), the results of {op.name}",
                )


def _listed(types: Sequence[Attribute]) -> str:
    return ", ".join(map(str, types))


def _check_yield_parent(op: Operation) -> None:
    parent = op.parent_op()
    if parent and _YIELDS.get(parent.name) != op.name and parent.name != "builtin.unregistered":
        raise op_error(
            op, f"is in {parent.name}, expected affine.for, affine.if or affine.parallel"
        )


def _check_map_operands(op: Operation, operands: Sequence[SSAValue] | None = None) -> None:
    attribute = op.properties.get("map") or op.properties["condition"]
    assert isinstance(attribute, AffineMapAttr | AffineSetAttr)
    found = len(op.operands if operands is None else operands)
    if found != (expected := attribute.data.num_dims + attribute.data.num_symbols):
        raise op_error(op, f"has {found} operands for {attribute}, expected {expected}")


def _check_has_results(op: Operation) -> None:
    for name in ("map", "lowerBoundMap", "upperBoundMap"):
        if isinstance(found := op.properties.get(name), AffineMapAttr) and not found.data.results:
            raise op_error(op, f"has the map {found}, expected at least one result")


def _check_subscripts(op: Operation) -> None:
    position = 1 if op.name.endswith(("store", "atomic_rmw")) else 0
    array, *indices = op.operands[position:]
    count = len(indices)
    if isinstance(found := op.properties.get("map"), AffineMapAttr):
        _check_map_operands(op, indices)
        count = len(found.data.results)
    assert isa(array.type, MemRefType)
    if count != (rank := array.type.get_num_dims()):
        raise op_error(op, f"has {count} subscripts for {array.type}, expected {rank}")


def _check_steps(op: Operation) -> None:
    if op.name == "affine.for":
        steps = [op.properties["step"]]
    else:
        rank = len(op.regions[0].block.args) if op.name == "scf.parallel" else 1
        owners = (step.owner for step in op.operands[2 * rank : 3 * rank])
        steps = [
            o.properties["value"]
            for o in owners
            if isinstance(o, Operation) and o.name == "arith.constant"
        ]
    for step in steps:
        if isa(step, IntegerAttr) and step.value.data <= 0:
            raise op_error(op, f"has the step {step.value.data}, expected a positive one")


def _check_same_elements(op: Operation) -> None:
    source, target = (*op.operand_types, *op.result_types)
    either = MemRefType | UnrankedMemRefType
    if isa(source, either) and isa(target, either) and source.element_type == target.element_type:
        if not (isa(source, MemRefType) and isa(target, MemRefType)):
            return
        shapes = source.get_shape(), target.get_shape()
        if len(shapes[0]) == len(shapes[1]) and all(
            a == b or DYNAMIC_INDEX in (a, b) for a, b in zip(*shapes, strict=True)
        ):
            return
    raise op_error(op, f"has {source} and {target}, expected one shape and element type")


def _check_index_lists(op: Operation) -> None:
    """The least i64 marks an entry that is an operand, and 2^63 is read as that too."""
    for constants, operands in _INDEX_LISTS[op.name].items():
        entries: Sequence[int] = getattr(op, constants).get_values()
        if (marked := entries.count(DYNAMIC_INDEX)) != (found := len(getattr(op, operands))):
            raise op_error(op, f"has {found} operands for {constants}, expected {marked}")


_CHECKS: dict[str, tuple[Callable[[Operation], None], ...]] = {
    "affine.for": (_check_yields, _check_steps, _check_has_results),
    "affine.if": (_check_yields, _check_map_operands),
    "affine.parallel": (_check_yields,),
    "affine.yield": (_check_yield_parent,),
    "affine.min": (_check_has_results,),
    "affine.max": (_check_has_results, _check_map_operands),
    **dict.fromkeys(("affine.load", "affine.vector_load", "affine.prefetch"), (_check_subscripts,)),
    **dict.fromkeys(("affine.store", "affine.vector_store"), (_check_subscripts,)),
    "scf.for": (_check_yields, _check_steps),
    "scf.parallel": (_check_steps,),
    **dict.fromkeys(("scf.if", "scf.index_switch"), (_check_yields,)),
    "memref.subview": (check_subview,),
    **dict.fromkeys(("memref.atomic_rmw", "memref.prefetch"), (_check_subscripts,)),
    **dict.fromkeys(("memref.cast", "memref.copy"), (_check_same_elements,)),
    **dict.fromkeys(_INDEX_LISTS, (_check_index_lists,)),
}
