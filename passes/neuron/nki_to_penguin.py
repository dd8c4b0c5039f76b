"""The lowering from `nki` to `penguin`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DictionaryAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from tilewright.analysis.accesses import Access
from tilewright.analysis.control import Loop, carried_unchanged
from tilewright.analysis.indices import Index, symbols_of
from tilewright.analysis.views import is_view, view_access
from tilewright.dialects import nki, penguin
from tilewright.dialects.memrefs import is_on_chip, memref_type
from tilewright.dialects.neuron.properties import integers_attribute
from tilewright.dialects.neuron.rewrites import KEEPS_ENGINE
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.isa.arithmetic import TensorScalar
from tilewright.hardware.neuron.isa.copies import TensorCopy
from tilewright.passes.neuron.static_checks import bounds_guards
from tilewright.passes.neuron.tile_combiner import CombinedTiles, combine
from tilewright.passes.rewriting import apply_pattern, replace_op
from tilewright.support.locations import blaming, op_error

_NKI_OPERANDS = {
    "lhs": "moving",
    "rhs": "stationary",
    "lhs_scale": "moving_scale",
    "rhs_scale": "stationary_scale",
}
_PENGUIN_PROPERTIES = {
    "is_moving_onezero": "is_lhs_onezero",
    "is_stationary_onezero": "is_rhs_onezero",
}


@dataclass(frozen=True)
class ConvertNkiToPenguin(ModulePass):
    """Folds views into affine maps, lines up each instruction's tiles, and picks its engine.

    The tile combiner checks that the tiles agree, builds one list of indices for them, and
    substitutes it into each access. It never reads `compress_ratio`. A dense matmul stays dense,
    whatever its weights hold.

    A view that leaves its parent's bounds is an error, or gets a `penguin.check_bounds` if only
    the run can tell. The pass declines tensors with a dynamic shape or a layout, and patterns
    whose value flows through control flow.

    ```text
    %v = memref.subview %x[%row, 0] [128, 512] [1, 1]
    nki.dma_copy dst(%t) src(%v)
      becomes
    penguin.dma_copy indices(p < 128, f < 512) dst(%t[p, f]) src(%x[%row + p, f])
    ```

    See `test/passes/nki_to_penguin.mlir`.
    """

    name = "convert-nki-to-penguin"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_pattern(op, BypassCarriedTiles())
        apply_pattern(op, LowerInstruction())
        for view in [child for child in op.walk(reverse=True) if is_view(child)]:
            if not view.results[0].uses:
                Rewriter.erase_op(view)
            elif isinstance(view, nki.ApOp):
                user = next(iter(view.view.uses)).operation.name
                raise op_error(view, f"is used by '{user}', expected only instructions and views")


class BypassCarriedTiles(RewritePattern):
    """Uses a tile itself wherever a loop only carries it along, so that it has one name."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not op.results or (loop := Loop.of(op)) is None:
            return
        carried = (*loop.body.args, *op.results)
        tiles = [v for v in carried if isa(v.type, MemRefType) and is_on_chip(v.type)]
        for value, tile in {value: carried_unchanged(value) for value in tiles}.items():
            rewriter.replace_all_uses_with(value, tile)


class _Indexing(NamedTuple):
    symbols: Sequence[SSAValue]
    properties: Mapping[str, Attribute]
    """The indices, their groups and the maps."""


class LowerInstruction(RewritePattern):
    """An `nki` op becomes its `penguin` op, after a guard for each bound that the maps hide."""

    def __init__(self) -> None:
        self._known: dict[object, _Indexing] = {}
        """A long kernel has few distinct instructions, and most take whole tiles."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.NkiOp, rewriter: PatternRewriter) -> None:
        accesses: dict[str, Access] = {}
        guards: list[Operation] = []
        with blaming(op):
            for name in op.operand_names():
                accesses[name], spans = view_access(name, op.operand(name))
                # The map still shows the bounds of the tensor itself.
                hidden = [span for span in spans if span not in accesses[name].spans]
                guards += bounds_guards(op, hidden, penguin.CheckBoundsOp)
            target = penguin.Penguin.op_of(op.DECLARATION)
            renamed = {name: _NKI_OPERANDS.get(name, name) for name in target.declared_operands()}
            sources = {name: source for name, source in renamed.items() if source in accesses}
            starts = [s.start for access in accesses.values() for s in access.subscripts]
            # Equal sums may have their terms in another order, which shows in the maps.
            order = [tuple(start.atoms()) for start in starts]
            key = op.instruction(), *order, *(access.subscripts for access in accesses.values())
            if (indexing := self._known.get(key)) is None:
                combined = combine(op.instruction(), accesses)
                rows = [combined.subscripts(name, accesses[name]) for name in sources.values()]
                indexing = self._known[key] = _indexing(target, combined, rows)
            new = _build(op, target, {n: accesses[s] for n, s in sources.items()}, indexing)
        replace_op(op, [*guards, new], rewriter)


def _indexing(
    target: type[PenguinOp], combined: CombinedTiles, rows: Sequence[Sequence[Index]]
) -> _Indexing:
    """`rows` has each operand's subscripts."""
    symbols, indices = symbols_of(s for row in rows for s in row), combined.indices
    maps = (
        AffineMap(len(indices), len(symbols), tuple(s.to_affine(symbols, indices) for s in row))
        for row in rows
    )
    properties = {
        "extents": integers_attribute(axis.extent for axis in indices),
        **{group: integers_attribute(combined.groups[group]) for group in target.GROUPS},
        "maps": ArrayAttr(map(AffineMapAttr, maps)),
    }
    return _Indexing(symbols, properties)


def _build(
    op: nki.NkiOp, target: type[PenguinOp], accesses: Mapping[str, Access], indexing: _Indexing
) -> PenguinOp:
    """`accesses` are by the names of `target`'s operands."""
    known = target.get_irdl_definition().properties
    given = {_PENGUIN_PROPERTIES.get(name, name): value for name, value in op.properties.items()}
    properties: dict[str, Attribute] = {
        name: value for name, value in given.items() if name in known
    }
    if isinstance(op, nki.MatmulOpBase):
        properties["tile_position"] = integers_attribute(op.instruction().mode.tile_position)
        properties["tile_size"] = integers_attribute(op.instruction().mode.tile_size)
    properties["engine"] = StringAttr(op.engine_that_runs().value)
    properties |= indexing.properties
    reinterpreted = {
        name: access.element_type
        for name, access in accesses.items()
        if access.element_type != memref_type(access.tensor).element_type
    }
    if reinterpreted:
        properties["element_types"] = DictionaryAttr(reinterpreted)
    tensors = {name: access.tensor for name, access in accesses.items()}
    new = target.assemble(tensors, indexing.symbols, properties)
    if op.chosen_engine() == Engine.VECTOR and isinstance(
        op.instruction(), TensorCopy | TensorScalar
    ):
        new.attributes[KEEPS_ENGINE] = UnitAttr()
    return new
