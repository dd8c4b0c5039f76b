"""Redundant load elimination for the Tensor engine's array.

This is an available-expressions analysis over structured control flow. A load makes its tile
available in some rows of the array. Another load into those rows kills it, as do a float32 multiply
and anything that may write to the tile. A load of what is available is erased. Beforehand, a load
that is invariant in a loop, and survives it, is copied in front of it, which makes it redundant.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, IndexType, MemRefType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter
from xdsl.traits import MemoryEffectKind, get_effects

from tilewright.analysis.accesses import Access, bir_access
from tilewright.analysis.aliases import Aliases
from tilewright.analysis.control import BranchOp, Loop, dominates
from tilewright.analysis.indices import constant_range, symbols_of
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.pe.loads import LoadOpBase
from tilewright.dialects.pe.multiplies import MultiplyOpBase, UsesWeights
from tilewright.hardware.neuron.instructions import EngineState
from tilewright.hardware.neuron.matmul import MatmulMode
from tilewright.passes.neuron.access_patterns import pattern_of
from tilewright.passes.rewriting import apply_pattern


class _Loaded(NamedTuple):
    """What a load puts in the array."""

    state: EngineState
    access: Access
    mode: MatmulMode

    @staticmethod
    def of(load: LoadOpBase) -> "_Loaded":
        (state,) = load.instruction().state
        return _Loaded(state, bir_access(load, *load.operand_names()), load.mode())


_Available: TypeAlias = set[_Loaded]


def eliminate_redundant_loads(module: Operation) -> None:
    loads = AvailableLoads(module)
    apply_pattern(module, HoistInvariantLoads(loads))
    loads.follow_regions(module, set())


@dataclass
class HoistInvariantLoads(RewritePattern):
    """Repeats in front of a loop each invariant load that precedes its first multiply."""

    loads: "AvailableLoads"

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if (loop := Loop.of(op)) is None or not constant_range(loop):
            return
        for child in loop.body.ops:
            if isinstance(child, LoadOpBase):
                loaded = _Loaded.of(child)
                symbols = symbols_of([loaded.access.offset])
                if (
                    all(dominates(value, op) for value in (loaded.access.tensor, *symbols))
                    and all(value.type == IndexType() for value in symbols)
                    and self.loads.surviving({loaded}, op.walk())
                ):
                    rewriter.insert(_rebuilt(child, loaded.access))
            elif any(isinstance(inner, UsesWeights) for inner in child.walk()):
                return


class AvailableLoads:
    def __init__(self, module: Operation) -> None:
        self._module = module

    @cached_property
    def _aliases(self) -> Aliases:
        return Aliases(self._module)

    def follow_regions(self, op: Operation, available: _Available) -> None:
        is_structured = Loop.of(op) or isinstance(op, BranchOp)
        for block in (block for region in op.regions for block in region.blocks):
            self._follow(block, set(available) if is_structured else set())

    def _follow(self, block: Block, available: _Available) -> None:
        for op in list(block.ops):
            if isinstance(op, LoadOpBase) and _Loaded.of(op) in available:
                Rewriter.erase_op(op)
                continue
            available = self.surviving(available, op.walk())
            self.follow_regions(op, available)
            if isinstance(op, LoadOpBase):
                available.add(_Loaded.of(op))

    def surviving(self, available: _Available, ops: Iterable[Operation]) -> _Available:
        """What is still in the array, and still equals its tile, whichever of `ops` run."""
        for op in ops:
            if not available:
                break
            available = {loaded for loaded in available if not self._kills(op, loaded)}
        return available

    def _kills(self, op: Operation, loaded: _Loaded) -> bool:
        if isinstance(op, LoadOpBase):
            new = _Loaded.of(op)
            return new != loaded and new.state == loaded.state and new.mode.meets(loaded.mode)
        if isinstance(op, MultiplyOpBase):
            return loaded.state is EngineState.WEIGHTS and op.float32_pass.value.data != 0
        if isinstance(op, TileOp):
            written = [op.operand(name) for name in op.operand_names() if op.writes(name)]
        elif isinstance(op, func.CallOp):
            return True
        else:
            effects = get_effects(op)
            is_harmless = effects is not None and all(
                effect.kind is not MemoryEffectKind.WRITE for effect in effects
            )
            written = () if is_harmless or op.regions else tuple(op.operands)
        return any(self._may_alias(value, loaded.access.tensor) for value in written)

    def _may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        if not isinstance(first.type, MemRefType):
            return False
        # The caller may give one array for two arguments of one type.
        return any(
            a is b or (isinstance(a.owner, Block) and a.owner is b.owner and a.type == b.type)
            for a in self._aliases.sources(first)
            for b in self._aliases.sources(second)
        )


def _rebuilt(load: LoadOpBase, access: Access) -> Operation:
    """The same load, with only the index operands that its address depends on."""
    (name,), symbols = load.operand_names(), symbols_of([access.offset])
    pattern = pattern_of(access, symbols, access.pairs)
    properties = {**load.properties, "patterns": ArrayAttr([pattern])}
    new = load.assemble({name: access.tensor}, symbols, properties)
    new.location = load.location
    return new
