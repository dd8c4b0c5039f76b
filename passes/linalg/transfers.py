"""Views of a kernel's tensors in HBM, for its DMAs."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, NoneAttr
from xdsl.ir import SSAValue

from tilewright.analysis.control import counters_of
from tilewright.analysis.indices import Axis, Index
from tilewright.analysis.polynomials import Application, Measure, Polynomial, Variable
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.memrefs import memref_type
from tilewright.hardware.strides import Pair, reach, row_major_steps
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.linalg.builder import Builder, Span
from tilewright.passes.linalg.tensors import Tensor, is_lowerable


class _Place(NamedTuple):
    """Where a tensor starts, in a memref that has a static shape and no layout."""

    whole: SSAValue
    offset: Index
    starts: Sequence[Index] | None


class Hbm:
    def __init__(
        self, builder: Builder, analysis: IndexAnalysis, tensors: Sequence[Tensor]
    ) -> None:
        self._builder, self._analysis = builder, analysis
        self._places = {tensor: self._place(tensor) for tensor in dict.fromkeys(tensors)}
        self._batch: dict[Axis, Index] = {}

    def batches(self, axes: Sequence[Axis]) -> Iterator[None]:
        """Writes a loop for each axis. Views made inside them are of one batch."""
        if not axes:
            yield
            return
        outer, *inner = axes
        for number in self._builder.loop("batch", outer.extent):
            self._batch[outer] = number
            yield from self.batches(inner)

    def block(self, tensor: Tensor, spans: Mapping[Axis, Span]) -> SSAValue:
        """A view with one dimension for each span. It is a slice if it can be."""
        place = self._places[tensor]
        order = [tensor.dimensions.get(axis, -1) for axis, span in spans.items() if span.size > 1]
        is_slice = tensor.starts is not None and -1 not in order and order == sorted(order)
        if place.starts is None or not is_slice:
            pairs = [Pair(tensor.steps.get(axis, 0), span.size) for axis, span in spans.items()]
            return self.pattern(tensor, spans, pairs)
        subscripts: list[Span | Index] = list(place.starts)
        for axis, dim in tensor.dimensions.items():
            start = place.starts[dim]
            subscripts[dim] = (
                spans[axis].within(Span(start, 0)) if axis in spans else start + self._batch[axis]
            )
        last = subscripts[-1]
        if isinstance(last, Index) and spans.keys().isdisjoint(tensor.dimensions):
            subscripts[-1] = Span(last, 1)
        return self._builder.part(place.whole, subscripts)

    def pattern(
        self, tensor: Tensor, spans: Mapping[Axis, Span], pairs: Sequence[Pair]
    ) -> SSAValue:
        """Any view from where the spans start."""
        place = self._places[tensor]
        starts = self._batch | {axis: span.start for axis, span in spans.items()}
        offset = sum((starts[axis] * step for axis, step in tensor.steps.items()), place.offset)
        return self._builder.pattern(place.whole, pairs, offset)

    def _place(self, tensor: Tensor) -> _Place:
        whole = tensor.array.value
        declared, offset = memref_type(whole), self._index(tensor.offset)
        if offset is None:
            metadata = self._builder.add(memref.ExtractStridedMetaDataOp(tensor.view))
            offset = Index.of(metadata.offset)
        is_row_major = isinstance(declared.layout, NoneAttr)
        if not is_lowerable(whole):
            whole = self._static_view(tensor, declared.get_shape()[1:] if is_row_major else ())
        starts = [index for index in map(self._index, tensor.starts or ()) if index is not None]
        rank = declared.get_num_dims()
        is_slice = is_row_major and len(starts) == rank == memref_type(whole).get_num_dims() > 0
        return _Place(whole, offset, starts if is_slice else None)

    def _static_view(self, tensor: Tensor, row: Sequence[int]) -> SSAValue:
        """The array from its start to the tensor's end, in rows of this shape if that is static."""
        whole, end = tensor.array.value, (tensor.offset.constant or 0) + sum(reach(tensor.pairs))
        row = () if DYNAMIC_INDEX in row else row
        shape = [ceil_divide(end, prod(row)), *row]
        static = MemRefType(memref_type(whole).element_type, shape)
        cast = memref.ReinterpretCastOp.from_dynamic(
            whole, [0], shape, row_major_steps(shape), static
        )
        return self._builder.add(cast, tensor.name).result

    def _index(self, value: Polynomial) -> Index | None:
        """None unless it is linear in indices that the IR holds."""
        total = Index()
        for monomial, factor in value.terms.items():
            term = Index(1)
            if monomial:
                (atom, power), *others = monomial
                if isinstance(atom, Variable) and (counters := counters_of(atom.loop)):
                    atom = counters[self._analysis.variables(atom.loop).index(atom)].variable
                if others or power > 1 or isinstance(atom, Variable | Measure | Application):
                    return None
                if not isinstance(atom.type, IndexType):
                    return None
                term = Index.of(atom)
            total += term * factor
        return total
