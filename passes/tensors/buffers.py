"""One forward walk that replaces each op on tensors by its form on memrefs.

Ops are erased as they are converted, so a tensor's remaining uses are exactly its later ones. An
op may therefore write into its output's buffer if that is an allocation, and no tensor that lies in
it has another use. An empty tensor and a filled one have no buffer until one is needed, and each op
that writes into them gets its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce, singledispatchmethod
from itertools import accumulate, count, product
from math import prod
from typing import NamedTuple

from xdsl.dialects import arith, func, memref, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    FunctionType,
    ModuleOp,
    NoneAttr,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from tilewright.analysis.scalars import compile_integer_op
from tilewright.analysis.structured import StructuredOp, has_reduction, indexing_maps, outputs_of
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparse_arguments import pattern_of, pruned_dimension, set_pattern
from tilewright.dialects.upstream.dense import splat_value
from tilewright.dialects.upstream.memref import GlobalOp
from tilewright.dialects.upstream.views import (
    dimension_groups,
    kept_of,
    mixed_list,
    padding_of,
    plain_dimensions,
    slice_parameters,
)
from tilewright.dialects.weights import WEIGHTS
from tilewright.passes.builder import Builder, Int
from tilewright.passes.tensors.cleanup import drop_dead_ops, has_tensors, inline_calls
from tilewright.passes.views import alloc, dim, reshaped, subview, transpose
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.foreign_dialects import advice_on
from tilewright.support.locations import blaming, op_error
from tilewright.support.value_names import record_names, written_name


def bufferize_module(module: ModuleOp) -> None:
    inline_calls(module)
    for function in [op for op in module.walk() if isinstance(op, func.FuncOp)]:
        if function.body.blocks and any(map(has_tensors, function.walk())):
            drop_dead_ops(function)
            _Bufferizer(function).run()


class _Unwritten(NamedTuple):
    """A tensor that is empty, or all one value."""

    sizes: Sequence[Int]
    element_type: Attribute
    value: SSAValue | None = None


class _Bufferizer:
    def __init__(self, function: func.FuncOp) -> None:
        self._function = function
        self._buffers: dict[SSAValue, SSAValue] = {}
        self._unwritten: dict[SSAValue, _Unwritten] = {}
        self._roots: dict[SSAValue, SSAValue] = {}
        """For each view, the memref that it lies in."""
        self._tensors = defaultdict[SSAValue, list[SSAValue]](list)
        """Those that lie in each such memref."""
        self._read_inside = set[SSAValue]()
        """The memrefs that the present op's body loads from, at any element."""
        self._b: Builder

    def run(self) -> None:
        block, *others = self._function.body.blocks
        for op in (op for each in others for op in each.walk() if has_tensors(op)):
            raise op_error(
                op, f"works on tensors, expected them in the first block{advice_on(op.name)}"
            )
        for old in [each for each in block.args if isinstance(each.type, TensorType)]:
            self._define(old, block.insert_arg(memref_type(old), len(block.args)))
        replaced, done = dict(self._buffers), list[Operation]()
        for op in list(block.ops):
            self._b = Builder(op)
            self._read_inside.clear()
            for inner in [each for each in op.walk() if each is not op and has_tensors(each)]:
                with blaming(inner):
                    self._convert_nested(inner)
            if has_tensors(op):
                with blaming(op):
                    self._convert(op)
                op.operands = []
                done.append(op)
        for op in reversed(done):
            Rewriter.erase_op(op)
        for old, new in replaced.items():
            assert isinstance(new, BlockArgument)
            if pattern := pattern_of(old):
                set_pattern(old, pattern, pruned_dimension(old))
            final = Rewriter.replace_value_with_new_type(old, new.type)
            new.replace_all_uses_with(final)
            record_names(written_name(new) or "", [final])
            block.erase_arg(new)
        end = block.last_op
        declared = self._function.function_type.outputs.data
        returned = end.operand_types if isinstance(end, func.ReturnOp) else declared
        self._function.function_type = FunctionType.from_lists(block.arg_types, returned)

    def _define(self, value: SSAValue, buffer: SSAValue, inside: SSAValue | None = None) -> None:
        if inside is not None:
            self._roots[buffer] = self._roots.get(inside, inside)
        if written_name(buffer) is None and (name := written_name(value)):
            buffer.name_hint = value.name_hint
            record_names(name, [buffer])
        self._buffers[value] = buffer
        self._tensors[self._roots.get(buffer, buffer)].append(value)

    def _integer(self, value: Int) -> Int:
        """As a constant, if arithmetic on constants gives it."""
        if isinstance(value, int) or not isinstance(op := value.owner, Operation):
            return value
        if op.regions or not (compute := compile_integer_op(op, range(len(op.operands)))):
            return value
        operands = [*map(self._integer, op.operands)]
        return compute(operands) if all(isinstance(each, int) for each in operands) else value

    def _sizes(self, value: SSAValue) -> Sequence[Int]:
        if value in self._unwritten:
            return self._unwritten[value].sizes
        buffer = self._buffers[value]
        return [dim(self._b, buffer, d) for d in range(memref_type(buffer).get_num_dims())]

    def _allocate(self, like: _Unwritten) -> SSAValue:
        buffer = alloc(self._b, None, like.sizes, like.element_type)
        if like.value is not None:
            self._b.insert(ops.FillOp([like.value], [buffer], []))
        return buffer

    def _read(self, value: SSAValue) -> SSAValue:
        if not isinstance(value.type, TensorType):
            return value
        if value not in self._buffers:
            self._define(value, self._allocate(self._unwritten[value]))
        return self._buffers[value]

    def _new_like(self, value: SSAValue, copies: bool = True) -> SSAValue:
        buffer = self._allocate(_Unwritten(self._sizes(value), memref_type(value).element_type))
        if copies:
            self._copy(self._read(value), buffer)
        return buffer

    def _copy(self, source: SSAValue, target: SSAValue) -> None:
        self._b.insert(ops.CopyOp([source], [target], []))

    def _is_last_use(self, value: SSAValue) -> bool:
        """Whether it is a whole allocation, which nothing else will read."""
        buffer = self._buffers[value]
        uses = sum(each.uses.get_length() for each in self._tensors[buffer])
        return (
            isinstance(buffer.owner, memref.AllocOp)
            and uses == 1
            and buffer not in self._read_inside
        )

    def _writable(self, value: SSAValue, is_read: bool = True) -> SSAValue:
        if (like := self._unwritten.get(value)) is not None:
            return self._allocate(like if is_read else like._replace(value=None))
        if is_read and self._is_last_use(value):
            return self._buffers[value]
        return self._new_like(value, copies=is_read)

    def _convert_nested(self, op: Operation) -> None:
        """Inside a body, a tensor from outside may only be looked at."""
        if not isinstance(op, tensor.ExtractOp | tensor.DimOp):
            raise TilewrightError(
                "works on tensors inside a region, expected them in the function's own block"
                + advice_on(op.name)
            )
        buffer = self._read(op.operands[0])
        self._read_inside.add(self._roots.get(buffer, buffer))
        outer, self._b = self._b, Builder(op)
        self._convert(op)
        Rewriter.erase_op(op)
        self._b = outer

    @singledispatchmethod
    def _convert(self, op: Operation) -> None:
        raise TilewrightError(
            f"works on tensors, and cannot be bufferized here{advice_on(op.name)}"
        )

    @_convert.register
    def _(self, op: LinalgStructuredOperation | ops.BroadcastOp | ops.ReduceOp) -> None:
        outputs = outputs_of(op)
        if isinstance(op, ops.FillOp) and op.inputs[0].type == memref_type(outputs[0]).element_type:
            self._unwritten[op.results[0]] = _Unwritten(
                self._sizes(outputs[0]), op.inputs[0].type, op.inputs[0]
            )
            return
        first = len(op.operands) - len(outputs)
        operands = [*map(self._read, op.operands[:first])]
        operands += (self._writable(out, _keeps(op, at)) for at, out in enumerate(outputs, first))
        regions = [op.detach_region(region) for region in op.regions]
        self._b.insert(
            op.create(
                operands=operands,
                properties=op.properties,
                attributes=op.attributes,
                regions=regions,
            )
        )
        for result, buffer in zip(op.results, operands[first:], strict=True):
            self._define(result, buffer)

    @_convert.register
    def _(self, op: ops.TransposeOp) -> None:
        source = self._read(op.inputs[0])
        self._define(op.results[0], transpose(self._b, source, op.permutation.get_values()), source)

    @_convert.register
    def _(self, op: tensor.EmptyOp | tensor.SplatOp) -> None:
        declared, is_splat = memref_type(op.results[0]), isinstance(op, tensor.SplatOp)
        dynamic = map(self._integer, op.operands[is_splat:])
        sizes = [next(dynamic) if size == DYNAMIC_INDEX else size for size in declared.get_shape()]
        value = op.operands[0] if is_splat else None
        self._unwritten[op.results[0]] = _Unwritten(sizes, declared.element_type, value)

    @_convert.register
    def _(self, op: arith.ConstantOp) -> None:
        declared = memref_type(op.result)
        if isa(op.value, DenseIntOrFPElementsAttr) and (first := splat_value(op.value)):
            value = self._b.emit(arith.ConstantOp(first))
            self._unwritten[op.result] = _Unwritten(declared.get_shape(), value.type, value)
            return
        name = stem = op.result.name_hint or "constant"
        numbers = count(1)
        while SymbolTable.lookup_symbol(self._function, name):
            name = f"{stem}_{next(numbers)}"
        made = GlobalOp.create(
            properties=memref.GlobalOp.get(
                StringAttr(name), declared, op.value, constant=UnitAttr()
            ).properties
        )
        made.location, made.attributes[WEIGHTS] = op.location, UnitAttr()
        Rewriter.insert_op(made, InsertPoint.before(self._function))
        self._define(op.result, self._b.emit(memref.GetGlobalOp(name, declared)))

    @_convert.register
    def _(self, op: tensor.CastOp) -> None:
        if op.source in self._unwritten:
            self._unwritten[op.dest] = self._unwritten[op.source]
        else:
            self._define(op.dest, self._buffers[op.source])

    @_convert.register
    def _(self, op: tensor.DimOp) -> None:
        if isinstance(position := self._integer(op.index), int):
            if position not in range(len(sizes := self._sizes(op.source))):
                raise TilewrightError(f"asks for dimension {position}, expected below {len(sizes)}")
            size = self._b.value(sizes[position])
        else:
            size = self._b.emit(memref.DimOp(self._read(op.source), position))
        op.result.replace_all_uses_with(size)

    @_convert.register
    def _(self, op: tensor.CollapseShapeOp | tensor.ExpandShapeOp | tensor.ReshapeOp) -> None:
        source, result = op.operands[0], op.results[0]
        if isinstance(op, tensor.CollapseShapeOp):
            sizes = self._sizes(source)
            sizes = [
                reduce(self._b.mul, (sizes[d] for d in group), 1) for group in dimension_groups(op)
            ]
        elif isinstance(op, tensor.ExpandShapeOp):
            sizes = [
                *map(self._integer, mixed_list(op.static_output_shape, op.dynamic_output_shape))
            ]
        else:
            sizes = memref_type(result).get_shape()
        if source in self._unwritten:
            self._unwritten[result] = self._unwritten[source]._replace(sizes=sizes)
            return
        shape, buffer = [size for size in sizes if isinstance(size, int)], self._buffers[source]
        if (
            len(shape) < len(sizes)
            or DYNAMIC_INDEX in shape
            or not memref_type(buffer).has_static_shape()
        ):
            raise TilewrightError("has sizes that only the run knows; give them with --input")
        if (view := reshaped(self._b, buffer, shape)) is None:
            view = reshaped(self._b, buffer := self._new_like(source), shape)
        assert view is not None
        self._define(result, view, buffer)

    def _window(
        self, op: tensor.ExtractSliceOp | tensor.InsertSliceOp, whole: SSAValue, part: SSAValue
    ) -> SSAValue:
        offsets, sizes, steps = ([*map(self._integer, each)] for each in slice_parameters(op))
        kept = kept_of(memref_type(part).get_shape(), op.static_sizes.get_values())
        lengths = [size if d in kept else None for d, size in enumerate(sizes)]
        return subview(self._b, whole, offsets, lengths, steps)

    @_convert.register
    def _(self, op: tensor.ExtractSliceOp) -> None:
        whole = self._read(op.source)
        self._define(op.result, self._window(op, whole, op.result), whole)

    @_convert.register
    def _(self, op: tensor.InsertSliceOp) -> None:
        part, whole = self._read(op.source), self._writable(op.dest)
        self._copy(part, self._window(op, whole, op.source))
        self._define(op.result, whole)

    @_convert.register
    def _(self, op: tensor.ConcatOp) -> None:
        axis, b = op.dim.value.data, self._b
        shapes = [*map(self._sizes, op.inputs)]
        starts = [*accumulate((shape[axis] for shape in shapes), b.add, initial=0)]
        sizes = [starts[-1] if d == axis else size for d, size in enumerate(shapes[0])]
        whole = self._allocate(_Unwritten(sizes, memref_type(op.result).element_type))
        for part, shape, start in zip(op.inputs, shapes, starts, strict=False):
            self._copy(self._read(part), subview(b, whole, [*[0] * axis, start], shape))
        self._define(op.result, whole)

    @_convert.register
    def _(self, op: tensor.PadOp) -> None:
        b, inner = self._b, self._sizes(op.source)
        low, high = ([*map(self._integer, each)] for each in padding_of(op))
        if any(argument.uses for argument in op.region.block.args):
            raise TilewrightError("pads with values that depend on the index, expected one value")
        *computed, end = op.region.block.ops
        for each in computed:
            each.detach()
            b.insert(each)
        sizes = [reduce(b.add, each) for each in zip(low, inner, high, strict=True)]
        whole = self._allocate(_Unwritten(sizes, end.operands[0].type, end.operands[0]))
        self._copy(self._read(op.source), subview(b, whole, low, inner))
        self._define(op.result, whole)

    @_convert.register
    def _(self, op: tensor.ExtractOp) -> None:
        load = memref.LoadOp.get(self._read(op.tensor), op.indices)
        op.result.replace_all_uses_with(self._b.emit(load, op.result.name_hint))

    @_convert.register
    def _(self, op: tensor.InsertOp) -> None:
        self._b.insert(memref.StoreOp.get(op.scalar, buffer := self._writable(op.dest), op.indices))
        self._define(op.result, buffer)

    @_convert.register
    def _(self, op: tensor.FromElementsOp) -> None:
        shape = memref_type(op.result).get_shape()
        buffer = self._allocate(_Unwritten(shape, memref_type(op.result).element_type))
        for value, index in zip(op.elements, product(*map(range, shape)), strict=True):
            self._b.insert(memref.StoreOp.get(value, buffer, self._b.values(index)))
        self._define(op.result, buffer)

    @_convert.register
    def _(self, op: func.ReturnOp) -> None:
        results: list[SSAValue] = []
        for value in op.operands:
            found = self._read(value)
            root = self._roots.get(found, found)
            is_own = isinstance(root.owner, memref.AllocOp) and all(
                self._roots.get(r, r) is not root for r in results
            )
            if found is not value and not (is_own and _covers(found, root)):
                found = self._new_like(value)
            results.append(found)
        self._b.insert(func.ReturnOp(*results))


def _covers(view: SSAValue, root: SSAValue) -> bool:
    shape, whole = memref_type(view).get_shape(), memref_type(root).get_shape()
    return view is root or (
        isinstance(memref_type(view).layout, NoneAttr) and prod(shape) == prod(whole)
    )


def _keeps(op: StructuredOp, output: int) -> bool:
    """Whether the result depends on what that operand held."""
    subscripts = indexing_maps(op)[output]
    loops = plain_dimensions(subscripts)
    covers = len(set(loops)) == len(subscripts.results) and not has_reduction(op)
    return bool(op.regions[0].block.args[output].uses) or not covers
