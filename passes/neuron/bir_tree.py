"""Reads a BIR function as a loop tree, and writes the tree's changes back.

Index arithmetic has no node: an offset is read through it, and a changed instruction is built anew
on the loops' variables. Any other op becomes a `Nest` that stays where it is.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, cast

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ArrayAttr, IndexType, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir import Block as IrBlock
from xdsl.ir.affine import AffineSymExpr
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from tilewright.analysis.accesses import bir_access
from tilewright.analysis.aliases import callee_of, is_reference
from tilewright.analysis.control import BranchOp, Loop
from tilewright.analysis.effects import is_pure
from tilewright.analysis.indices import Axis, Index, constant_range, index_of, symbols_of
from tilewright.analysis.liveness import allocation_of
from tilewright.analysis.scalars import compile_constraints
from tilewright.analysis.traces import Allocation, Form, Operand, in_variables
from tilewright.dialects import bir
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.bir.accumulation import flag_attribute
from tilewright.dialects.bir.base import ENGINE_NAMES, BirOp
from tilewright.dialects.bir.matmult import MatmultOpBase
from tilewright.dialects.bir.patterns import AccessPatternAttr, SparsePatternAttr
from tilewright.dialects.cores import is_launch
from tilewright.dialects.memrefs import attribute_of, element_type_of, tensor_type
from tilewright.dialects.neuron.options import CompilerOptions
from tilewright.dialects.neuron.ordering import Ordering
from tilewright.dialects.neuron.properties import expression_attribute, pairs_attribute
from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.dialects.neuron.rewrites import KEEPS_ENGINE, REWRITE, Rewrite
from tilewright.hardware.neuron.psum import AccumulationFlag
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair, pairs_of
from tilewright.passes.neuron.loop_conditions import Constraint
from tilewright.passes.neuron.loop_tree import (
    Block,
    Condition,
    LoopCondition,
    LoopTree,
    Nest,
    Node,
    Step,
    alias_class,
    nodes_in,
)
from tilewright.passes.neuron.tile_uses import axes_in
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import location_attribute, location_of


def trees_of(module: ModuleOp) -> Iterator["BirTree"]:
    """One for each function with instructions. It is written back when the next is asked for."""
    called = set(map(callee_of, module.walk()))
    for function in [op for op in module.walk() if isinstance(op, func.FuncOp)]:
        if len(function.body.blocks) == 1 and any(isinstance(op, BirOp) for op in function.walk()):
            yield (tree := BirTree(function, function in called))
            tree.write_back()


class BirTree(LoopTree):
    def __init__(self, function: func.FuncOp, is_called: bool) -> None:
        super().__init__([], generation_of(function), CompilerOptions.of(function))
        self._tensors: dict[SSAValue, Allocation] = {}
        self._counts: dict[Any, Index] = {}
        """Each counted loop's variable, in terms of its axis."""
        self._variables: dict[Axis, tuple[Index, int]] = {}
        self._read: dict[Step, tuple[Form, Sequence[Operand]]] = {}
        self._blocks: list[tuple[IrBlock, Block, Block]] = []
        """Each with its nodes, and a copy of them as they were."""
        self._index_of = cache(index_of)
        for argument in filter(self._define, function.args):
            tensor = self._tensors[argument]
            self.spaces[tensor] = None if is_called else alias_class(tensor)
        self.body = self._nodes(function.body.block)
        self._values = {tensor: value for value, tensor in self._tensors.items()}

    def _define(self, value: SSAValue) -> Allocation | None:
        """None for what is no plain tensor of a known size."""
        try:
            tensor = allocation_of(value) if is_reference(value) else None
        except TilewrightError:
            return None
        if tensor is None or min(tensor.shape, default=1) < 1:
            return None
        return self._tensors.setdefault(value, tensor)

    def _nodes(self, block: IrBlock) -> Block:
        nodes = [node for op in block.ops if (node := self._node(op)) is not None]
        self._blocks.append((block, nodes, list(nodes)))
        return nodes

    def _node(self, op: Operation) -> Node | None:
        if isinstance(op, BirOp) and (step := self._step(op)):
            return step
        if isinstance(op, memref.AllocOp | memref.GetGlobalOp) and (
            tensor := self._define(op.results[0])
        ):
            if isinstance(op, memref.GetGlobalOp):
                is_given = any(space is None for space in self.spaces.values())
                self.spaces[tensor] = None if is_given else op.name_
            return tensor
        used = [self._tensors[value] for value in op.operands if value in self._tensors]
        (self.freed if isinstance(op, memref.DeallocOp) else self.escaping).update(used)
        if op.has_trait(IsTerminator, value_if_unregistered=False) or (
            is_pure(op) and not used and not any(map(is_reference, op.results))
        ):
            return None
        loop, axis = Loop.of(op), None
        is_counted = loop and not op.results and loop.variable.type == IndexType()
        if loop and is_counted and (values := constant_range(loop)) and values.stop < 2**62:
            axis = Axis(len(values))
            self._counts[loop.variable] = Index.of(axis) * values.step + values.start
            self._variables[axis] = Index.of(loop.variable) - values.start, values.step
        bodies = [self._nodes(block) for region in op.regions for block in region.blocks]
        is_control_flow = bool(loop) or isinstance(op, BranchOp | scf.WhileOp)
        touched = [self._tensors.get(value) for value in op.operands if is_reference(value)]
        self.has_unknown_writes |= isinstance(op, func.CallOp) or any(
            tensor is None or tensor.memory is not Memory.REGISTER for tensor in touched
        )
        return Nest(op, bodies, axis, is_launch(op), is_control_flow, RangeKind.of(op))

    def _step(self, op: BirOp) -> Step | None:
        names, operands = op.operand_names(), list[Operand]()
        for name in names:
            if (tensor := self._tensors.get(op.operand(name))) is None:
                return None
            try:
                access = bir_access(op, name)
            except TilewrightError:
                return None
            offset, steps = access.offset, tuple(pair.step for pair in access.pairs)
            offset = offset.substitute(self._counts) if offset.terms else offset
            element_type = element_type_of(access.element_type)
            operands.append(Operand(tensor, element_type, offset, access.shape, steps))
        engine = op.engine_that_runs()
        named = {"engine": engine} if KEEPS_ENGINE in op.attributes else {}
        form = Form(
            type(op),
            op.instruction(),
            engine,
            names,
            named,
            location_of(op),
            Ordering.of(op),
            Rewrite.of(op),
        )
        step = Step(form, operands, op)
        if isinstance(op, MatmultOpBase):
            step.overwrites = self._has_flag(op, AccumulationFlag.START)
            step.resumes = self._has_flag(op, AccumulationFlag.RESUME)
            step.zero_region = op.psum_zero_region.value.data
        self._read[step] = form, operands
        return step

    def _has_flag(self, op: MatmultOpBase, bit: AccumulationFlag) -> Condition:
        condition = op.flag_conditions.get(bit, ())
        if not (condition and all(condition)):
            return bool(condition)
        tests = [compile_constraints(all_of, range(len(op.symbols))) for all_of in condition]
        parts = (part for all_of in condition for c in all_of for part in (c.lhs - c.rhs).dfs())
        symbols = {
            part.position: self._index_of(op.symbols[part.position]).substitute(self._counts)
            for part in parts
            if isinstance(part, AffineSymExpr)
        }
        axes = dict.fromkeys((axis for index in symbols.values() for axis in axes_in(index)), 0)

        def holds(point: Mapping[Axis, int]) -> bool:
            if any(index.values() for index in symbols.values()):
                return True  # It may, whatever the loops do.
            known = {at: index.evaluate({**axes, **point}) for at, index in symbols.items()}
            return any(test(known) for test in tests)

        return LoopCondition(axes, holds)

    def write_back(self) -> None:
        kept = set(nodes_in(self.body))
        dropped = [n for _, _, before in self._blocks for n in before if n not in kept]
        for block, nodes, before in self._blocks:
            if nodes != before:
                self._arrange(block, nodes)
        for step in [node for node in kept if isinstance(node, Step)]:
            form, operands = self._read.get(step, (step.form, step.operands))
            if step.form is not form or step.operands is not operands:
                Rewriter.replace_op(step.origin, self._build(step))
        for node in sorted(dropped, key=lambda node: isinstance(node, Allocation)):
            if isinstance(node, Allocation):
                for use in list(self._values[node].uses):
                    Rewriter.erase_op(use.operation)  # Its dealloc.
            Rewriter.erase_op(self._op(node))

    def _arrange(self, block: IrBlock, nodes: Block) -> None:
        """Index arithmetic is left behind, and so ends up before all that may use it."""
        cursor = block.last_op
        assert cursor is not None
        for node in reversed(nodes):
            op = self._op(node)
            if not isinstance(node, Nest) or node.axis is not None:
                if op.parent is not None:
                    op.detach()
                Rewriter.insert_op(op, InsertPoint.before(cursor))
            cursor = op

    def _op(self, node: Node) -> Operation:
        if isinstance(node, Allocation):
            value = self._value(node)
            assert isinstance(value.owner, Operation)
            return value.owner
        if isinstance(node, Step) and node.origin is None:
            node.origin = self._build(node)
        return node.origin

    def _value(self, tensor: Allocation) -> SSAValue:
        if tensor not in self._values:
            op = memref.AllocOp(
                [], [], tensor_type(tensor.memory, tensor.element_type, tensor.shape)
            )
            if tensor.location:
                op.location = location_attribute(tensor.location)
            op.memref.name_hint = tensor.name[1:] if tensor.name.startswith("%") else None
            self._values[tensor] = op.memref
        return self._values[tensor]

    def _build(self, step: Step) -> BirOp:
        form, old = step.form, cast(BirOp | None, step.origin)
        alike = old if old and old.DECLARATION is type(form.instruction) else None
        target = type(alike) if alike else bir.BIR.op_of(type(form.instruction))
        views = dict(zip(form.operand_names, step.operands, strict=True))
        offsets = {name: in_variables(view.offset, self._variables) for name, view in views.items()}
        flags = self._flags(step)
        # A matmul's other properties may refer to its symbols by position.
        kept = list(old.symbols) if isinstance(old, MatmultOpBase) else []
        tested = [each.index for all_of in flags.values() for each in all_of]
        symbols = kept + [s for s in symbols_of([*offsets.values(), *tested]) if s not in kept]
        found = {
            n: expression_attribute(o.to_affine(symbols), len(symbols)) for n, o in offsets.items()
        }
        keywords: dict[str, Any] = dict(alike.keywords() if alike else form.properties)
        keywords |= {name: self._value(view.allocation) for name, view in views.items()}
        patterns: list[Attribute] = []
        for name in (name for name in target.declared_operands() if name in views):
            view = views[name]
            pairs, element_type = pairs_of(view.steps, view.shape), attribute_of(view.element_type)
            if alike and isinstance(sparse := alike.pattern(name), SparsePatternAttr):
                first = Pair(view.steps[0] * sparse.ratio, view.shape[0])
                dense = pairs_attribute([first, *sparse.pairs[1:]])
                patterns.append(SparsePatternAttr(found[name], dense, element_type, found["tags"]))
            else:
                patterns.append(
                    AccessPatternAttr(found[name], pairs_attribute(pairs), element_type)
                )
        if isinstance(old, MatmultOpBase):
            new = {
                bit: [[each.to_affine(symbols) for each in all_of]] for bit, all_of in flags.items()
            }
            conditions = new if step.group else old.flag_conditions
            keywords["accumulation_flag"] = flag_attribute(conditions, len(symbols))
        engine = StringAttr(ENGINE_NAMES[form.engine])
        op = target(
            **keywords | {"patterns": ArrayAttr(patterns), "engine": engine, "symbols": symbols}
        )
        op.attributes |= old.attributes if old else {}
        op.attributes |= {REWRITE: StringAttr(form.rewrite)} if form.rewrite else {}
        if old:
            op.location = old.location
        elif form.location:
            op.location = location_attribute(form.location)
        return op

    def _flags(self, step: Step) -> Mapping[AccumulationFlag, Sequence[Constraint]]:
        flags: dict[AccumulationFlag, Sequence[Constraint]] = {}
        bits = AccumulationFlag.START, AccumulationFlag.STOP
        for bit, axes in zip(bits, step.group or (None, None), strict=True):
            if axes is not None:
                ends = [(*self._variables[a], (a.extent - 1) * (bit is bits[1])) for a in axes]
                flags[bit] = [Constraint(moved - at * by, True) for moved, by, at in ends]
        return flags
