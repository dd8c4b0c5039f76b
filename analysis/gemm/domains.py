"""The faults in a nest's control flow, bounds and subscripts, which no part of it escapes."""

from xdsl.dialects.builtin import IntegerAttr, NoneAttr, StringAttr
from xdsl.utils.hints import isa

from tilewright.analysis.aliases import is_allocation
from tilewright.analysis.control import BranchOp
from tilewright.analysis.gemm.reasons import Reason, Rejection
from tilewright.analysis.gemm.shapes import COLUMN, FIRST, OUTPUT, ROW, SECOND, SUM, Shape, defining
from tilewright.analysis.gemm.sweeps import Axis, Constraint, Kind
from tilewright.analysis.polynomials import minimum, value_name
from tilewright.dialects.memrefs import memref_type

_GLOBAL_SPACES = ("#gpu.address_space<global>", "#spirv.storage_class<StorageBuffer>")
_LOCAL_SPACE_NUMBERS = (3, 5)
"""Workgroup and private memory, as NVVM and ROCDL number them."""


def check_domain(shape: Shape) -> None:
    _check_control(shape)
    _check_spaces(shape)
    _check_bounds(shape)
    _check_aliases(shape)
    _check_subscripts(shape)


def _check_control(shape: Shape) -> None:
    for constraint in shape.sweep.constraints:
        op = constraint.origin
        if constraint.is_uncounted:
            raise Rejection(Reason.UNCOUNTED_LOOP, f"the update is inside {op.name}", op)
        if not constraint.is_bound and _skips_terms(shape, constraint):
            detail = f"the update happens only if {constraint}"
            raise Rejection(Reason.NESTED_ACCUMULATION, detail, op)


def _skips_terms(shape: Shape, guard: Constraint) -> bool:
    """Whether a guard picks among the terms of a sum, rather than trimming the nest's shape."""
    axes, is_inequality = shape.sweep.axes_in(guard.slack), guard.kind is Kind.GUARD
    is_on_sum = any(axis in shape.summed for axis in axes)
    if is_on_sum and is_inequality and len(axes) > 1:
        return False  # A triangle, which the bounds check names.
    if any(shape.varying_in(guard.slack)):
        return True
    if is_on_sum:
        is_tile_edge = guard not in shape.sweep.other_constraints and len(axes[0].variables) > 1
        return not is_tile_edge
    picks_outputs = len(axes) > 1 or (is_inequality and len(axes) == 1)
    return not picks_outputs and any(loop.is_ancestor(guard.origin) for loop in shape.summing_loops)


def _check_spaces(shape: Shape) -> None:
    for slot in (FIRST, SECOND, OUTPUT):
        array = shape.sweep.elements[slot].array
        space = memref_type(array.value).memory_space
        if isa(space, IntegerAttr):
            is_local = space.value.data in _LOCAL_SPACE_NUMBERS
        elif isinstance(space, StringAttr):
            is_local = space.data.lower() in ("sbuf", "psum", "shared", "workgroup", "private")
        else:
            is_local = not isinstance(space, NoneAttr) and str(space) not in _GLOBAL_SPACES
        if is_local:
            detail = f"{array} is in the memory space {space}"
            raise Rejection(Reason.OPERAND_NOT_GLOBAL, detail, shape.op(slot))


def _check_bounds(shape: Shape) -> None:
    sweep = shape.sweep
    for constraint in sweep.constraints:
        for value in shape.varying_in(constraint.slack):
            is_loaded = bool(shape.function.loads_behind(value))
            reason = Reason.BOUNDS_DATA_DEPENDENT if is_loaded else Reason.BOUNDS_NOT_UNIFORM
            how = "is read from memory" if is_loaded else "changes"
            detail = f"a bound depends on {value_name(value)}, which {how} inside the nest"
            raise Rejection(reason, detail, defining(value, constraint.origin))
    shapes = [
        constraint
        for constraint in sweep.other_constraints
        if (axes := sweep.axes_in(constraint.slack)) and not sweep.holds_everywhere(constraint)
        if len(axes) > 1 or constraint.is_bound
    ]
    for constraint in shapes:
        axes, op = sweep.axes_in(constraint.slack), constraint.origin
        if any(axis in shape.summed for axis in axes):
            if all(axis.digit is not None for axis in axes):
                raise bad_division(shape, axes[0])
            detail = f"the reduction's range varies: {_describe_shape(shape, constraint)}"
            raise Rejection(Reason.BOUNDS_NOT_UNIFORM, detail, op)
    for constraint in shapes:
        axes = sweep.axes_in(constraint.slack)
        if all(axis.digit is not None for axis in axes) and constraint.kind is Kind.BOUND:
            raise bad_division(shape, axes[0])
        output = sweep.elements[OUTPUT].array
        detail = f"it fills no rectangle of {output}: {_describe_shape(shape, constraint)}"
        raise Rejection(Reason.TRIANGULAR_OUTPUT, detail, constraint.origin)
    for axis in sweep.axes:
        if sweep.extent(axis) is None:
            detail = f"{axis} has no bound of its own"
            raise Rejection(Reason.BOUNDS_NOT_UNIFORM, detail, axis.loop)


def _describe_shape(shape: Shape, constraint: Constraint) -> str:
    indices, op = shape.function.indices, constraint.origin
    if isinstance(op, BranchOp):
        return f"its guard is {indices.condition(op)}"
    found = [v for v in indices.variables(op) if any(p.atoms for p in (v.lower, *v.uppers))]
    if not found:
        return str(constraint)
    return f"{found[0]} runs from {found[0].lower} to {minimum(found[0].uppers)}"


def _check_aliases(shape: Shape) -> None:
    origins, output = shape.function.effects.origins, shape.sweep.elements[OUTPUT].array
    for slot in (FIRST, SECOND):
        array = shape.sweep.elements[slot].array
        if origins(array.value) & origins(output.value):
            how = "is also a factor" if array == output else f"may overlap the factor {array}"
            detail = f"the output {output} {how}"
            raise Rejection(Reason.OUTPUT_ALIASES_OPERAND, detail, shape.op(slot))


def _check_subscripts(shape: Shape) -> None:
    for slot in (FIRST, SECOND, OUTPUT):
        element, op = shape.sweep.elements[slot], shape.op(slot)
        shown = shape.shown(slot)
        for value in shape.varying_in(element.address):
            loaded = (load.results[0] for load in shape.function.loads_behind(value))
            is_gather = any(map(shape.function.flow.sources, loaded))
            how = "is read from memory" if is_gather else "is not known to be linear"
            detail = f"in {shown}, the index {value_name(value)} {how}"
            raise Rejection(Reason.INDEX_NOT_AFFINE, detail, op, is_gather)
        if not element.address.is_linear_in(shape.sweep.axes):
            detail = f"{shown} is not at a fixed stride along each loop"
            raise Rejection(Reason.INDEX_NOT_AFFINE, detail, op)
        maker = element.array.value.owner
        is_fixed = is_allocation(maker) or element.array.is_global
        if not is_fixed and shape.varies(element.array.value):
            detail = f"the array {element.array} is itself chosen inside the nest"
            raise Rejection(Reason.INDEX_NOT_AFFINE, detail, op)
    for axis in shape.sweep.axes:
        signature = shape.signature(axis)
        if axis.digit is None or signature in (ROW, COLUMN):
            continue
        is_batch = all(signature) and not any(
            other.digit is not None and other.variables == axis.variables
            for other in shape.sweep.axes[: shape.sweep.axes.index(axis)]
            if not all(shape.signature(other))
        )
        if not is_batch and (signature != SUM or len(shape.by_role[SUM]) > 1):
            raise bad_division(shape, axis)


def bad_division(shape: Shape, axis: Axis) -> Rejection:
    """Why the parts into which `floordiv` and `mod` split an axis make no product."""
    variable = axis.variables[-1]
    if all(a in shape.summed for a in shape.sweep.axes if a.variables == axis.variables):
        slot = next((s for s in (FIRST, SECOND) if _divides(shape, s, axis)), FIRST)
        detail = f"{shape.shown(slot)} divides the reduction variable {variable}"
        return Rejection(Reason.INDEX_NOT_AFFINE, detail, shape.op(slot))
    factors = f"{shape.shown(FIRST)} and {shape.shown(SECOND)}"
    detail = f"{factors} do not split {variable} into whole rows and columns"
    return Rejection(Reason.DEPENDENT_INDICES, detail, shape.op(FIRST))


def _divides(shape: Shape, slot: int, axis: Axis) -> bool:
    """Whether an access, as it is written, has one of an axis's loops under a division."""
    address = shape.function.indices.element(shape.op(slot)).address
    return not address.is_linear_in(axis.variables)
