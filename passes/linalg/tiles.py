"""Emits the parts of an `nki` kernel: tiled loops, tiles, and their views."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr, MemRefType, StringAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import (
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineExpr,
    AffineMap,
    AffineSet,
)

from tilewright.analysis.indices import Index, symbols_of
from tilewright.dialects import nki
from tilewright.dialects.memrefs import attribute_of, element_type_of, memref_type
from tilewright.dialects.neuron.properties import expression_attribute, pairs_attribute
from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.blocking.schedule import pieces
from tilewright.hardware.neuron.tiles import BANK_COLUMNS, PARTITIONS, Memory
from tilewright.hardware.strides import Pair
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.builder import Builder
from tilewright.passes.views import subview

TILES_IN_BANK = BANK_COLUMNS // PARTITIONS


class Span(NamedTuple):
    """Some consecutive positions along a dimension."""

    start: Index
    size: int

    @staticmethod
    def whole(size: int) -> "Span":
        return Span(Index(), size)

    def within(self, outer: "Span") -> "Span":
        """As positions of what `outer` is a part of."""
        return Span(outer.start + self.start, self.size)


def tile_loops(b: Builder, name: str, extent: int, size: int) -> list[AbstractContextManager[Span]]:
    """The loop over the whole tiles of `range(extent)`, and the peeled remainder, if not empty."""

    @contextmanager
    def loop(first: int, count: int, length: int) -> Generator[Span]:
        with b.affine_loop(name, count) as number:
            yield Span(number * size + first, length)

    return [loop(0 if n == size else extent - n, count, n) for count, n in pieces(extent, size)]


def branches(b: Builder, index: Index, value: int) -> list[AbstractContextManager[bool]]:
    """Those of an `affine.if` on `index == value`, or the one that is known to be taken."""
    if not symbols_of([index]):
        return [nullcontext(index.constant == value)]
    return _if(b, AffineConstraintKind.eq, index - value)


def sign_branches(b: Builder, index: Index) -> list[AbstractContextManager[bool]]:
    """The same for `index >= 0`."""
    if not symbols_of([index]):
        return [nullcontext(index.constant >= 0)]
    return _if(b, AffineConstraintKind.ge, index)


def _if(b: Builder, kind: AffineConstraintKind, index: Index) -> list[AbstractContextManager[bool]]:
    symbols = symbols_of([index])
    test = AffineConstraintExpr(kind, index.to_affine(symbols), AffineExpr.constant(0))
    properties = {"condition": AffineSetAttr(AffineSet(0, len(symbols), (test,)))}
    regions = [Region(Block()), Region(Block())]
    b.insert(affine.IfOp.create(operands=symbols, properties=properties, regions=regions))

    @contextmanager
    def branch(holds: bool) -> Generator[bool]:
        with b.inside(regions[not holds].block):
            yield holds
            b.insert(affine.YieldOp.get())

    return [branch(True), branch(False)]


def alloc_tile(
    b: Builder, name: str, shape: Sequence[int], holds: ElementType, memory: Memory = Memory.SBUF
) -> SSAValue:
    tile = MemRefType(attribute_of(holds), shape, memory_space=StringAttr(memory.lower()))
    return b.emit(memref.AllocOp([], [], tile), name)


def slice_of(
    b: Builder, source: SSAValue, subscripts: Sequence[Span | Index], last_step: int = 1
) -> SSAValue:
    """Without the dimensions that have a single index."""
    starts = [_operand(b, s.start if isinstance(s, Span) else s) for s in subscripts]
    sizes = [s.size if isinstance(s, Span) else None for s in subscripts]
    return subview(b, source, starts, sizes, [*[1] * (len(sizes) - 1), last_step])


def _operand(b: Builder, index: Index) -> SSAValue | int:
    if not (symbols := symbols_of([index])):
        return index.constant
    if index == Index.of(symbols[0]):
        return symbols[0]
    found = AffineMap(0, len(symbols), (index.to_affine(symbols),))
    return b.emit(affine.ApplyOp(symbols, AffineMapAttr(found)))


def access_pattern(
    b: Builder,
    source: SSAValue,
    pairs: Sequence[Pair],
    offset: Index,
    cast: Attribute | None = None,
) -> SSAValue:
    whole, symbols = memref_type(source), symbols_of([offset])
    shape = [pair.length for pair in pairs]
    result = MemRefType(cast or whole.element_type, shape, memory_space=whole.memory_space)
    at = expression_attribute(offset.to_affine(symbols), len(symbols))
    entries = {"pattern": pairs_attribute(pairs), "offset": at}
    return b.emit(nki.ApOp.from_dictionary([source, *symbols], entries, [result]))


def transpose_together(
    b: Builder, name: str, target: SSAValue, turn: Index, source: Callable[[Index, Index], SSAValue]
) -> None:
    """Fills each `target[:, i, j, :]` with the exact transpose of `source(i, j)`, through one bank.

    Vector does not keep up with the Tensor engine, so every other copy is free to move to Scalar.
    """
    height, outer, inner, width = memref_type(target).get_shape()
    holds = element_type_of(memref_type(target).element_type)
    pitch = ceil_divide(2, holds.size)  # A transposed 8-bit element takes 16 bits of PSUM.
    bank = alloc_tile(b, name, (height, outer, inner, pitch * width), holds, Memory.PSUM)
    rows, *middle, columns = map(Span.whole, (height, outer, inner, width))
    with b.affine_loop("tile", outer) as i, b.affine_loop("part", inner) as j:
        dst = slice_of(b, bank, [rows, i, j, columns], pitch)
        b.insert(nki.NcTransposeOp(dst=dst, data=source(i, j), engine="tensor"))
    filled = slice_of(b, bank, [rows, *middle, columns], pitch)
    for branch in branches(b, turn % 2, 0):
        with branch as is_even:
            engine = "vector" if is_even else None
            b.insert(nki.TensorCopyOp(dst=target, src=filled, engine=engine))
