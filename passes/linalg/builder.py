"""Writes a kernel's loops, views and instructions."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias, TypeVar

from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    BoolAttr,
    FloatAttr,
    IndexType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    f64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineExpr,
    AffineMap,
    AffineSet,
)

from tilewright.analysis.indices import Index, symbols_of, weighted_sum
from tilewright.dialects import nki
from tilewright.dialects.memrefs import attribute_of, memref_type
from tilewright.dialects.neuron.properties import expression_attribute, pairs_attribute
from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair

_Op = TypeVar("_Op", bound=Operation)

Argument: TypeAlias = SSAValue | float | str | bool | None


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


class Builder:
    """Adds ops to `block`, or to the loop or branch in it that is being written."""

    def __init__(self) -> None:
        self.block = self._current = Block()

    def add(self, op: _Op, name: str | None = None) -> _Op:
        self._current.add_op(op)
        if name:
            op.results[0].name_hint = name
        return op

    @contextmanager
    def _inside(self, block: Block) -> Generator[None]:
        outer, self._current = self._current, block
        yield
        block.add_op(affine.YieldOp.get())
        self._current = outer

    def loop(self, name: str, count: int) -> Iterator[Index]:
        """Yields the variable once, while the body is written. One iteration needs no loop."""
        if count <= 1:
            yield from [Index()] * count
            return
        body = Block(arg_types=[IndexType()])
        body.args[0].name_hint = name
        self.add(affine.ForOp.from_region([], [], [], [], 0, count, Region(body)))
        with self._inside(body):
            yield Index.of(body.args[0])

    def split(self, name: str, extent: int, size: int) -> Iterator[Span]:
        """A loop over the whole pieces of `range(extent)`, and then the piece that is left."""
        whole, rest = divmod(extent, size)
        for number in self.loop(name, whole):
            yield Span(number * size, size)
        if rest:
            yield Span(Index(whole * size), rest)

    def is_equal(self, index: Index, value: int) -> Iterator[bool]:
        """Yields each answer that is possible, while its branch is written."""
        if not (symbols := symbols_of([index])):
            yield index.constant == value
            return
        difference, zero = (index - value).to_affine(symbols), AffineExpr.constant(0)
        test = AffineConstraintExpr(AffineConstraintKind.eq, difference, zero)
        blocks = {True: Block(), False: Block()}
        self.add(
            affine.IfOp.create(
                operands=symbols,
                properties={"condition": AffineSetAttr(AffineSet(0, len(symbols), (test,)))},
                regions=[Region(block) for block in blocks.values()],
            )
        )
        for answer, block in blocks.items():
            with self._inside(block):
                yield answer

    def tile(
        self,
        name: str,
        shape: Sequence[int],
        element_type: ElementType,
        memory: Memory = Memory.SBUF,
    ) -> SSAValue:
        space = StringAttr(memory.lower())
        tile = MemRefType(attribute_of(element_type), shape, memory_space=space)
        return self.add(memref.AllocOp([], [], tile), name).memref

    def part(
        self, source: SSAValue, subscripts: Sequence[Span | Index], last_step: int = 1
    ) -> SSAValue:
        """A slice of a whole tensor, without the dimensions that have a single index."""
        whole = memref_type(source)
        if list(subscripts) == [Span.whole(size) for size in whole.get_shape()]:
            return source
        spans = [s if isinstance(s, Span) else Span(s, 1) for s in subscripts]
        strides = [stride or 0 for stride in whole.get_strides() or ()]
        steps = [*[1] * (len(spans) - 1), last_step][: len(spans)]
        kept = [dim for dim, subscript in enumerate(subscripts) if isinstance(subscript, Span)]
        offset = weighted_sum((span.start for span in spans), strides)
        layout = StridedLayoutAttr(
            [strides[dim] * steps[dim] for dim in kept],
            NoneAttr() if offset.terms else offset.constant,
        )
        shape = [spans[dim].size for dim in kept]
        result = MemRefType(whole.element_type, shape, layout, whole.memory_space)
        starts, sizes = [self._operand(span.start) for span in spans], [span.size for span in spans]
        return self.add(memref.SubviewOp.get(source, starts, sizes, steps, result)).result

    def pattern(
        self,
        source: SSAValue,
        pairs: Sequence[Pair],
        offset: Index,
        viewed: Attribute | None = None,
    ) -> SSAValue:
        whole, symbols = memref_type(source), symbols_of([offset])
        shape = [pair.length for pair in pairs]
        result = MemRefType(viewed or whole.element_type, shape, memory_space=whole.memory_space)
        entries = {
            "pattern": pairs_attribute(pairs),
            "offset": expression_attribute(offset.to_affine(symbols), len(symbols)),
        }
        return self.add(nki.ApOp.from_dictionary([source, *symbols], entries, [result])).view

    def _operand(self, index: Index) -> SSAValue | int:
        if not (symbols := symbols_of([index])):
            return index.constant
        if index == Index.of(symbols[0]):
            return symbols[0]
        found = AffineMap(0, len(symbols), (index.to_affine(symbols),))
        return self.add(affine.ApplyOp(symbols, AffineMapAttr(found))).result

    def instruction(self, kind: type[nki.NkiOp], **arguments: Argument) -> None:
        """Takes the arguments of the `nki.isa` call. None leaves one out."""
        tensors: dict[str, SSAValue] = {}
        entries: dict[str, Attribute] = {}
        for name, given in arguments.items():
            if isinstance(given, bool):
                entries[name] = BoolAttr.from_bool(given)
            elif isinstance(given, str):
                entries[name] = StringAttr(given)
            elif isinstance(given, int | float):
                entries[name] = FloatAttr(given, f64)
            elif given is not None:
                tensors[name] = given
        self.add(kind.assemble(tensors, (), entries))
