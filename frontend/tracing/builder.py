"""Builds the `nki` function of a trace."""

from collections import ChainMap
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import mul
from typing import Any, TypeVar

from xdsl.builder import Builder
from xdsl.dialects import affine, arith, func, memref, scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    StridedLayoutAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint

from tilewright.analysis.indices import Axis, Index, symbols_of, weighted_sum
from tilewright.analysis.slices import Slice, as_slices
from tilewright.analysis.traces import (
    Allocation,
    Call,
    DeviceLoop,
    Loop,
    Operand,
    Statement,
    TracedFunction,
    in_variables,
)
from tilewright.dialects import nki
from tilewright.dialects.cores import CORES
from tilewright.dialects.memrefs import attribute_of, tensor_type
from tilewright.dialects.neuron.options import DGE_MODE
from tilewright.dialects.neuron.properties import expression_attribute
from tilewright.dialects.neuron.ranges import RANGE
from tilewright.dialects.placement import ADDRESS, PARTITION, address_attribute
from tilewright.hardware.strides import Pair, pairs_of, row_major_steps
from tilewright.support.diagnostics import Location
from tilewright.support.locations import location_attribute

_Op = TypeVar("_Op", bound=Operation)


def build_function(traced: TracedFunction, has_body: bool = True) -> func.FuncOp:
    """With no body, it only allocates its results, and stands for the kernel's signature."""
    block = Block(
        arg_types=[tensor_type(a.memory, a.element_type, a.shape) for a in traced.arguments]
    )
    builder = _Builder(block, _constants(traced))
    for argument, value in zip(traced.arguments, block.args, strict=True):
        builder.define(argument, value)
    made = [result for result in traced.results if result not in traced.arguments]
    builder.add_all(traced.body if has_body else made)
    returned = builder.add(func.ReturnOp(*(builder.values[each] for each in traced.results)))
    returned.location = location_attribute(traced.end)
    function = func.FuncOp(traced.name, (block.arg_types, returned.operand_types), Region(block))
    function.location = location_attribute(traced.start)
    return function


def build_constants(traced: TracedFunction) -> Iterator[memref.GlobalOp]:
    """The globals that its function names."""
    for constant, name in _constants(traced).items():
        tensor = tensor_type(constant.memory, constant.element_type, constant.shape)
        value_type: Any = TensorType(tensor.element_type, constant.shape)
        value = DenseIntOrFPElementsAttr(value_type, BytesAttr(constant.contents or b""))
        op = memref.GlobalOp.get(StringAttr(name), tensor, value, constant=UnitAttr())
        op.location = location_attribute(constant.location or traced.start)
        yield op


def _constants(traced: TracedFunction) -> Mapping[Allocation, str]:
    found = (each for each in traced.body if isinstance(each, Allocation) and each.contents)
    return {constant: f"{traced.name}_constant{at}" for at, constant in enumerate(found)}


class _Builder:
    def __init__(self, block: Block, constants: Mapping[Allocation, str]) -> None:
        self._constants = constants
        self.values = ChainMap[Hashable, SSAValue]()
        """The buffers, views and indices that are in scope."""
        self._builder = Builder(InsertPoint.at_end(block))
        self._variables: dict[Axis, tuple[Index, int]] = {}
        """For each loop, its variable less its first value, and its step."""
        self._location: Location | None = None

    def add_all(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Allocation):
                self._add_allocation(statement)
            elif isinstance(statement, Loop):
                self._add_loop(statement)
            elif isinstance(statement, DeviceLoop):
                self._add_device_loop(statement)
            elif isinstance(statement, Call):
                form, self._location = statement.form, statement.form.location
                views = zip(form.operand_names, map(self._view, statement.operands), strict=True)
                op = self.add(form.op(**dict(views), **form.properties))
                op.attributes |= form.ordering.attributes
                if form.dge_mode != "unknown":
                    op.attributes[DGE_MODE] = StringAttr(form.dge_mode)

    def add(self, op: _Op) -> _Op:
        if self._location is not None:
            op.location = location_attribute(self._location)
        return self._builder.insert(op)

    def define(self, allocation: Allocation, value: SSAValue) -> None:
        self.values[allocation] = value
        if allocation.name.startswith("%"):
            value.name_hint = allocation.name[1:]

    def _add_allocation(self, allocation: Allocation) -> None:
        self._location = allocation.location
        tensor = tensor_type(allocation.memory, allocation.element_type, allocation.shape)
        if name := self._constants.get(allocation):
            self.define(allocation, self.add(memref.GetGlobalOp(name, tensor)).memref)
            return
        op = self.add(memref.AllocOp([], [], tensor))
        if places := allocation.places:
            op.attributes[ADDRESS] = address_attribute([place.address for place in places])
            if places[0].first_partition:
                op.attributes[PARTITION] = IntegerAttr(places[0].first_partition, i64)
        self.define(allocation, op.memref)

    def _add_loop(self, loop: Loop) -> None:
        body, values = Block(arg_types=[IndexType()]), loop.values
        body.args[0].name_hint, self._location = loop.variable, loop.location or self._location
        bounds = (values.start, values.stop, Region(body), values.step)
        op = self.add(affine.ForOp.from_region([], [], [], [], *bounds))
        if loop.is_launch:
            op.attributes[CORES] = UnitAttr()
        if loop.kind:
            op.attributes[RANGE] = StringAttr(loop.kind)
        self._variables[loop.axis] = (Index.of(body.args[0]) - values.start, values.step)
        with self._inside(body):
            self.add_all(loop.body)
            self.add(affine.YieldOp.get())

    @contextmanager
    def _inside(self, block: Block) -> Generator[None]:
        outer = self._builder, self.values
        self._builder, self.values = Builder(InsertPoint.at_end(block)), self.values.new_child()
        yield
        self._builder, self.values = outer

    def _add_device_loop(self, loop: DeviceLoop) -> None:
        self._location = loop.location or self._location
        register, first = self.values[loop.register], self._bound(0)
        if loop.bounds:
            lower, upper, step = map(self._bound, loop.bounds)
            self.add(scf.ForOp(lower, upper, step, [], body := Block(arg_types=[IndexType()])))
            with self._inside(body):
                value = self.add(arith.IndexCastOp(body.args[0], i32))
                self.add(memref.StoreOp.get(value, register, [first]))
        else:
            self.add(scf.WhileOp([], [], Region(test := Block()), Region(body := Block())))
            with self._inside(test):
                goes_on = self.add(arith.CmpiOp(self._bound(loop.register), first, "ne"))
                self.add(scf.ConditionOp(goes_on))
        with self._inside(body):
            self.add_all(loop.body)
            self.add(scf.YieldOp())

    def _bound(self, bound: Allocation | int) -> SSAValue:
        if isinstance(bound, Allocation):
            value = self.add(memref.LoadOp.get(self.values[bound], [self._bound(0)]))
            return self.add(arith.IndexCastOp(value, IndexType())).result
        if bound not in self.values:
            self.values[bound] = self.add(arith.ConstantOp(IntegerAttr(bound, IndexType()))).result
        return self.values[bound]

    def _view(self, operand: Operand) -> SSAValue:
        if operand not in self.values:
            allocation, pairs = operand.allocation, pairs_of(operand.steps, operand.shape)
            is_cast = operand.element_type is not allocation.element_type
            slices = None if is_cast else as_slices(allocation.shape, operand.offset, pairs)
            if slices is None:
                self.values[operand] = self._pattern(operand, pairs)
            elif operand.shape == allocation.shape:
                return self.values[allocation]
            else:
                self.values[operand] = self._subview(operand, slices)
        return self.values[operand]

    def _pattern(self, operand: Operand, pairs: Sequence[Pair]) -> SSAValue:
        symbols = symbols_of([offset := in_variables(operand.offset, self._variables)])
        op = nki.ApOp(
            source=self.values[operand.allocation],
            pattern=pairs,
            offset=expression_attribute(offset.to_affine(symbols), len(symbols)),
            symbols=symbols,
            element_type=attribute_of(operand.element_type),
        )
        return self.add(op).view

    def _subview(self, operand: Operand, slices: Sequence[Slice]) -> SSAValue:
        starts, lengths, steps, kept = zip(*slices, strict=True)
        allocation, weights = operand.allocation, row_major_steps(operand.allocation.shape)
        strides = [s for s, is_kept in zip(map(mul, steps, weights), kept, strict=True) if is_kept]
        first = weighted_sum(starts, weights)
        layout = StridedLayoutAttr(strides, None if first.terms else first.constant)
        result = tensor_type(allocation.memory, operand.element_type, operand.shape, layout)
        tensor, offsets = self.values[allocation], [self._index(start) for start in starts]
        return self.add(memref.SubviewOp.get(tensor, offsets, lengths, steps, result)).result

    def _index(self, index: Index) -> SSAValue | int:
        if not (symbols := symbols_of([index := in_variables(index, self._variables)])):
            return index.constant
        if index == Index.of(symbols[0]):
            return symbols[0]
        if index not in self.values:
            # MLIR takes a loop's variable only as a dimension.
            dims = [AffineExpr.dimension(position) for position in range(len(symbols))]
            result = index.to_affine(symbols).replace_dims_and_symbols((), dims)
            found = AffineMapAttr(AffineMap(len(dims), 0, (result,)))
            self.values[index] = self.add(affine.ApplyOp(symbols, found)).result
        return self.values[index]
