"""The attributes of pruned weights, and of the packed arguments that stand for them.

`tilewright.sparse = "2:4"` on an argument states that it keeps that pattern along the summed loop
of each of its products. Lowering leaves it in its place, and adds the values and the tags that the
kernel reads after the last argument. Their `tilewright.packed` says which elements they hold, so a
run can make them, and a caller gives the same arguments at every level. A product that
runs dense says which elements it reads in the argument's own `tilewright.unpacked`, so that weights
are checked and read from a packed file alike, whichever instruction runs.

A tensor's encoding also names the pattern's dimension, which `tilewright.sparse_dimension` keeps.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import as_memref, attribute_of, is_on_chip, memref_type, name_of
from tilewright.dialects.placement import attributes_of, set_attributes
from tilewright.dialects.upstream.sparse_tensor import structured_dimension, structured_pattern
from tilewright.hardware.neuron.matmul import TAG_TYPE, TAGS_PER_WORD
from tilewright.hardware.neuron.patterns import PATTERNS, padded_shape, ratio_of
from tilewright.hardware.strides import pairs_of, reach
from tilewright.support.diagnostics import TilewrightError, one_of

SPARSE = "tilewright.sparse"
DIMENSION = "tilewright.sparse_dimension"
PACKED = "tilewright.packed"
UNPACKED = "tilewright.unpacked"
_TAGS = StringAttr("tags")


class WeightView(NamedTuple):
    """Some elements of an argument, in its row-major order, as `[..., K, M]`."""

    argument: int
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def record(self) -> DictionaryAttr:
        return DictionaryAttr(
            {
                "argument": IntegerAttr(self.argument, i64),
                "offset": IntegerAttr(self.offset, i64),
                "sizes": DenseArrayBase.from_list(i64, self.sizes),
                "strides": DenseArrayBase.from_list(i64, self.strides),
            }
        )

    def packed_types(self, function: func.FuncOp) -> tuple[MemRefType, MemRefType]:
        """Of the values and of the tags."""
        dense, (*batches, k, m) = function.args[self.argument], self.sizes
        k, m = padded_shape((k, m), ratio := ratio_of(str(pattern_of(dense))))
        return (
            MemRefType(memref_type(dense).element_type, [*batches, k // ratio, m]),
            MemRefType(attribute_of(TAG_TYPE), [*batches, k // ratio, m // TAGS_PER_WORD]),
        )


def pattern_of(argument: SSAValue) -> str | None:
    """What it is stated to be pruned to, if anything."""
    is_argument = isinstance(argument, BlockArgument) and isinstance(
        argument.block.parent_op(), func.FuncOp
    )
    found = attributes_of(argument).get(SPARSE) if is_argument else None
    if found is None and is_argument:
        return structured_pattern(argument.type)
    return found.data if isinstance(found, StringAttr) else None


def pruned_dimension(argument: SSAValue) -> int | None:
    """The dimension that its pattern is stated to run along, if any is."""
    if SPARSE not in (given := attributes_of(argument)):
        return structured_dimension(argument.type)
    return found.value.data if isa(found := given.get(DIMENSION), IntegerAttr) else None


def set_pattern(argument: SSAValue, pattern: str | None, dimension: int | None = None) -> None:
    found = {k: v for k, v in attributes_of(argument).items() if k not in (SPARSE, DIMENSION)}
    if pattern:
        found[SPARSE] = StringAttr(pattern)
    if dimension is not None:
        found[DIMENSION] = IntegerAttr(dimension, i64)
    set_attributes(argument, found)


def pruned_arguments(function: func.FuncOp) -> list[BlockArgument]:
    return list(filter(pattern_of, function.args)) if function.body.blocks else []


def given_arguments(function: func.FuncOp) -> list[BlockArgument]:
    """Those that a caller gives: all but the packed ones."""
    if "arg_attrs" not in function.properties:
        return list(function.args)
    return [argument for argument in function.args if PACKED not in attributes_of(argument)]


def packed_arguments(
    function: func.FuncOp,
) -> dict[WeightView, tuple[BlockArgument, BlockArgument]]:
    """The values and the tags of each view."""
    added = function.args[len(given_arguments(function)) :]
    pairs = zip(added[::2], added[1::2], strict=True)
    return {_view_of(p[0], PACKED, attributes_of(p[0]).get(PACKED)): p for p in pairs}


def unpacked_views(function: func.FuncOp) -> list[WeightView]:
    """Those of pruned arguments whose products run dense."""
    found = list[WeightView]()
    for argument in function.args if "arg_attrs" in function.properties else ():
        if (given := attributes_of(argument).get(UNPACKED)) is not None:
            records = given.data if isa(given, ArrayAttr) else [given]
            found += (_view_of(argument, UNPACKED, record) for record in records)
    return found


def lowered_views(function: func.FuncOp) -> list[WeightView]:
    """What its kernels read of pruned arguments: nothing, until it is lowered."""
    return list(dict.fromkeys([*packed_arguments(function), *unpacked_views(function)]))


def add_unpacked_view(function: func.FuncOp, view: WeightView) -> None:
    views, argument = dict.fromkeys([*unpacked_views(function), view]), function.args[view.argument]
    records = ArrayAttr(each.record for each in views if each.argument == view.argument)
    set_attributes(argument, {**attributes_of(argument), UNPACKED: records})


def add_packed_arguments(function: func.FuncOp, view: WeightView) -> None:
    name, block = function.args[view.argument].name_hint or "weights", function.body.blocks[0]
    parts = {"values": view.record, "tags": _TAGS}
    for (part, given), declared in zip(parts.items(), view.packed_types(function), strict=True):
        argument = block.insert_arg(declared, len(block.args))
        argument.name_hint = f"{name}_{part}"
        set_attributes(argument, {PACKED: given})
    function.function_type = FunctionType.from_lists(
        block.arg_types, function.function_type.outputs.data
    )


def _view_of(holder: SSAValue, name: str, given: Attribute | None) -> WeightView:
    record: Mapping[str, Attribute] = given.data if isinstance(given, DictionaryAttr) else {}
    argument, offset, sizes, strides = map(record.get, WeightView._fields)
    if not (
        isa(argument, IntegerAttr)
        and isa(offset, IntegerAttr)
        and isa(sizes, DenseArrayBase[IntegerType])
        and isa(strides, DenseArrayBase[IntegerType])
        and 2 <= len(sizes) == len(strides)
    ):
        raise TilewrightError(
            f"gives {name_of(holder)} the {name} {given}, expected an argument, an offset, and "
            "the sizes and strides of a matrix"
        )
    return WeightView(
        argument.value.data, offset.value.data, sizes.get_values(), strides.get_values()
    )


def check_sparse_arguments(function: func.FuncOp) -> None:
    if not function.body.blocks or "arg_attrs" not in function.properties:
        return
    for argument in function.args:
        if (given := attributes_of(argument).get(SPARSE)) is None:
            continue
        if pattern_of(argument) not in PATTERNS:
            raise TilewrightError(
                f"gives {name_of(argument)} the pattern {given}, expected {one_of(PATTERNS)}"
            )
        if not isa(declared := as_memref(argument.type), MemRefType) or is_on_chip(declared):
            raise TilewrightError(
                f"gives {name_of(argument)} a sparse pattern, expected that for a memref in HBM, "
                f"not for a {argument.type}"
            )
        if pruned_dimension(argument) not in (None, *range(rank := declared.get_num_dims())):
            raise TilewrightError(
                f"gives {name_of(argument)} the {DIMENSION} {pruned_dimension(argument)}, expected "
                f"one of its {rank} dimensions"
            )
    added = function.args[len(given_arguments(function)) :]
    if [attributes_of(each).get(PACKED) == _TAGS for each in added] != [False, True] * (
        len(added) // 2
    ):
        raise TilewrightError(f"has {PACKED} arguments, expected values and tags after all others")
    for view, pair in packed_arguments(function).items():
        if not (
            _is_inside(view, function)
            and view.packed_types(function) == (pair[0].type, pair[1].type)
        ):
            raise TilewrightError(
                f"has a {PACKED} on {name_of(pair[0])} that does not match, expected elements of "
                f"an argument with a {SPARSE}, and the types that packing them gives"
            )
    if not all(_is_inside(view, function) for view in unpacked_views(function)):
        raise TilewrightError(
            f"has a {UNPACKED} that does not match, expected elements of an argument with a "
            f"{SPARSE}"
        )


def _is_inside(view: WeightView, function: func.FuncOp) -> bool:
    dense = next((a for a in pruned_arguments(function) if a.index == view.argument), None)
    if dense is None or min(view.sizes) < 1:
        return False
    lowest, span = reach(list(pairs_of(view.strides, view.sizes)))
    declared, first = memref_type(dense), view.offset + lowest
    # A dynamic size is checked by the run.
    return first >= 0 and (
        not declared.has_static_shape() or first + span <= prod(declared.get_shape())
    )
