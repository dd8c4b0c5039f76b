"""Gives each product of a pruned argument the packed arguments that its kernel reads instead."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import BlockArgument, SSAValue

from tilewright.analysis.effects import Effects
from tilewright.analysis.indices import Axis
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.memrefs import memref_type, name_of
from tilewright.dialects.sparse_arguments import (
    WeightView,
    add_packed_arguments,
    add_unpacked_view,
    lowered_views,
    packed_arguments,
    pattern_of,
    pruned_arguments,
    pruned_dimension,
)
from tilewright.hardware.element_types import F32, TF32, ElementType
from tilewright.hardware.neuron.matmul import check_has_sparse_matmul
from tilewright.hardware.neuron.patterns import ratio_of
from tilewright.hardware.strides import pairs_of, reach, row_major_steps
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.fusion import is_staged
from tilewright.passes.linalg.kernels import Kernel, PackedOperand, Pruning
from tilewright.passes.linalg.partition import partition
from tilewright.passes.linalg.precision import MXFP8, tile_types
from tilewright.passes.linalg.transposes import forward_transposes
from tilewright.passes.noalias import NoAlias
from tilewright.support.diagnostics import TilewrightError, note, remark
from tilewright.support.locations import blaming, location_of

_READ_FIRST = (
    "this computes with it; weights are packed as they are given, so only a view, a transpose or a "
    "widening cast may come before their product"
)
_STAYS_FUSED = (
    "this product runs dense, fused with another: by an estimate, too few matmuls are saved to pay "
    "for taking what passes between them through HBM; the option sparse=always forces the sparse "
    "instruction"
)


def weight_views(function: func.FuncOp, noalias: NoAlias) -> Iterator[WeightView]:
    """The pruned operands of its linalg products. The pass says what is wrong with any others.

    It may change the function.
    """
    forward_transposes(function, noalias)
    for kernel in partition(function, "keep", noalias, forces_sparse=True)[0]:
        with suppress(TilewrightError):
            yield from (_view(kernel, is_b)[0] for is_b in _pruned_sides(kernel))


def prunings_of(
    function: func.FuncOp, kernels: Sequence[Kernel], noalias: NoAlias
) -> dict[int, Pruning]:
    """Checks each product that has a pruned operand. Gives the plain ones, by their positions."""
    used = {t.array.value for kernel in kernels for part in kernel.parts for t in part.operands}
    for argument in () if lowered_views(function) else pruned_arguments(function):
        if argument not in used:
            readers = [k for k in kernels if any(t.array.value is argument for t in k.reads)]
            raise TilewrightError(
                f"{name_of(argument)} is stated to be {pattern_of(argument)}, expected it to be an "
                f"operand of a product in @{function.sym_name.data} that can be converted; "
                "-p gemm-advice says what each loop nest is",
                location_of(function),
                [note(_READ_FIRST, location_of(k.ops[0])) for k in readers[:1]],
            )
    parts = [(at, p) for at, k in enumerate(kernels) for p in k.parts if _pruned_sides(p)]
    if not parts:
        return {}
    effects = Effects(function)
    found = {at: _pruning(function, part, effects, noalias) for at, part in parts}
    return {at: pruning for at, pruning in found.items() if not kernels[at].weights}


def with_packed_weights(
    function: func.FuncOp,
    kernels: Sequence[Kernel],
    prunings: Mapping[int, Pruning],
    dense: Collection[int],
) -> list[Kernel]:
    """The kernels at the positions `dense` stay as they are, and so does attention."""
    found = list(kernels)
    for part in (part for kernel in kernels if kernel.weights for part in kernel.parts):
        if part.factors and _pruned_sides(part):
            remark(_STAYS_FUSED, location_of(part.factors.op))
            add_unpacked_view(function, _view(part, _packed_side(part).is_b)[0])
    for at, pruning in prunings.items():
        if at in dense:
            add_unpacked_view(function, _view(kernels[at], pruning.is_b)[0])
        else:
            found[at] = with_packed_operand(function, kernels[at], pruning)
    types = {_weight_type(k): k.factors.op for k in found[::-1] if k.packed and k.factors}
    types.pop(TF32, None)
    if types:
        named = " and ".join(sorted(map(str, types)))
        allowed = "AWS's guides do not list f32" if F32 in types else "AWS's guides allow that"
        remark(
            f"sparse weights reach the Tensor engine as {named}: {allowed}, "
            f"{'and' if F32 in types else 'but'} its compiler is reported to take only float32r, "
            "which operands=tf32 gives",
            location_of(list(types.values())[-1]),
        )
    return found


def check_can_be_packed(kernel: Kernel) -> None:
    """Before an f64 or integer product's operands are copied, which would hide the pruned one."""
    if kernel.factors and _pruned_sides(kernel):
        with blaming(kernel.factors.op):
            check_has_sparse_matmul(generation_of(kernel.factors.op))
            if kernel.operand_type is MXFP8.packed:
                raise TilewrightError("has pruned weights and operands=mxfp8, expected one of them")
            if is_staged(kernel):
                raise TilewrightError("has pruned weights, expected floats of at most 32 bits")


def _pruned_sides(kernel: Kernel) -> list[bool]:
    """False for A, and True for B."""
    return [bool(side) for side, each in enumerate(kernel.operands) if pattern_of(each.array.value)]


def _weight_type(kernel: Kernel) -> ElementType:
    assert kernel.packed is not None
    a, b = (kernel.operand_type or tensor.element_type for tensor in kernel.operands)
    return tile_types(a, b, generation_of(kernel.ops[0]))[kernel.packed.pruning.is_b]


def _packed_side(kernel: Kernel) -> Pruning:
    """Of two pruned operands, the sparser."""
    patterns = {
        side: pattern_of(kernel.operands[side].array.value) for side in _pruned_sides(kernel)
    }
    found = (Pruning(side, ratio_of(str(pattern))) for side, pattern in patterns.items())
    return max(found, key=lambda pruning: pruning.ratio)


def _pruning(function: func.FuncOp, kernel: Kernel, effects: Effects, noalias: NoAlias) -> Pruning:
    assert kernel.factors is not None
    op, pruning, whole = kernel.factors.op, _packed_side(kernel), effects.span(function)
    dense = kernel.operands[pruning.is_b].array.value
    if len(_pruned_sides(kernel)) > 1:
        remark(f"both operands are pruned, and only {name_of(dense)} is packed", location_of(op))
    with blaming(op):
        _check_dimension(dense, _view(kernel, pruning.is_b)[0])
        if write := effects.last_write(dense, whole.stop):
            raise TilewrightError(
                f"has the pruned weights {name_of(dense)}, which are packed before the function "
                "runs, expected nothing in it to write them",
                notes=[note("this may write them", location_of(write.op))],
            )
        noalias.assume_unwritten([dense], effects, whole)
    return pruning


def _check_dimension(dense: SSAValue, view: WeightView) -> None:
    stated, declared = pruned_dimension(dense), memref_type(dense)
    if stated is None or not declared.has_static_shape() or view.sizes[-2] == 1:
        return
    if abs(view.strides[-2]) != row_major_steps(declared.get_shape())[stated]:
        raise TilewrightError(
            f"does not sum along dimension {stated} of {name_of(dense)}, which is the one that its "
            f"encoding makes {pattern_of(dense)}, expected the pattern along the summed loop"
        )


def with_packed_operand(function: func.FuncOp, kernel: Kernel, pruning: Pruning) -> Kernel:
    view, batches = _view(kernel, pruning.is_b)
    if view not in packed_arguments(function):
        add_packed_arguments(function, view)
    pair = packed_arguments(function)[view]
    rows = Axis(memref_type(pair[0]).get_shape()[-2])
    columns = [Axis(memref_type(part).get_shape()[-1]) for part in pair]
    values, tags = (
        Access.of(part, IndexAnalysis().layout(part), [*batches, rows, across])
        for part, across in zip(pair, columns, strict=True)
    )
    return replace(kernel, packed=PackedOperand(pruning, values, tags, [rows, *columns]))


def _view(kernel: Kernel, is_b: bool) -> tuple[WeightView, list[Axis]]:
    """A pruned operand's elements, and the batch loops along which they change."""
    assert kernel.factors is not None
    # Attention's scores have the loops of its second product, and do not change along its width.
    own = replace(kernel, axes=[axis for axis in kernel.axes if axis in kernel.output.steps])
    tensor, (*sides, batches) = kernel.operands[is_b], own.split_axes()
    dense, batches = tensor.array.value, [axis for axis in batches if axis in tensor.steps]
    assert isinstance(dense, BlockArgument)
    declared, offset, steps = memref_type(dense), tensor.offset, tensor.steps
    is_known = isinstance(declared.layout, NoneAttr)
    if not is_known and tensor.starts is not None and declared.has_static_shape():
        plain, is_known = row_major_steps(declared.get_shape()), True
        offset = sum(
            (start * step for start, step in zip(tensor.starts, plain, strict=True)), offset * 0
        )
        steps = {axis: plain[dimension] for axis, dimension in tensor.dimensions.items()}
    if not is_known or offset.constant is None:
        raise TilewrightError(
            f"takes a part of {name_of(dense)} that only the run knows, expected a fixed part of "
            "pruned weights, which are packed beforehand"
        )
    axes = [*batches, kernel.factors.k, sides[is_b]]
    sizes, strides = tuple(a.extent for a in axes), tuple(steps.get(a, 0) for a in axes)
    if offset.constant + reach(list(pairs_of(strides, sizes)))[0] < 0:
        raise TilewrightError(f"reads before the start of {name_of(dense)}")
    return WeightView(dense.index, offset.constant, sizes, strides), batches
