"""The semantics of loops and branches."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

from xdsl.dialects import affine, memref, scf
from xdsl.ir import Attribute, Block, Operation

from tilewright.analysis.control import BranchOp, Loop, compile_condition, counters_of
from tilewright.dialects.cores import is_launch
from tilewright.dialects.neuron.matmul import MatmulBase
from tilewright.dialects.upstream.affine.control import ParallelOp
from tilewright.dialects.upstream.memref import ATOMIC_KINDS
from tilewright.dialects.upstream.scf import ForallOp
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign, semantics
from tilewright.interpreter.cores import compile_launch
from tilewright.interpreter.host.arithmetic import reduction_function, reduction_identity
from tilewright.interpreter.host.loops import ScalarLoop, compile_nest
from tilewright.interpreter.neuron.batching.ir_nests import IrNest
from tilewright.interpreter.neuron.batching.running import NestRun
from tilewright.support.diagnostics import TilewrightError

_Combiner: TypeAlias = Callable[[Frame, Any, Any], Any]
"""Combines a reduction's value so far with an iteration's."""


@semantics(affine.ForOp, scf.ForOp)
def compile_loop(op: affine.ForOp | scf.ForOp, compiler: Compiler) -> Step:
    if isinstance(op, affine.ForOp) and is_launch(op):
        return compile_launch(op, compiler)
    loop = Loop.of(op)
    assert loop is not None
    inits, carried, results = map(compiler.slots, (loop.inits, loop.body.args[1:], op.results))

    def compile_iteration(compiler: Compiler) -> Callable[[Frame], Any]:
        body = compiler.block(loop.body)
        return (lambda frame: assign(frame, carried, body(frame))) if carried else body

    if not carried and _has_matmul(op) and compiler.may_vectorise(op):
        return _compile_matmul_nest(loop, compiler)
    nest = compile_nest(op, compile_iteration, compiler)
    if not carried:
        return nest

    def step(frame: Frame) -> None:
        assign(frame, carried, [frame[slot] for slot in inits])
        nest(frame)
        assign(frame, results, [frame[slot] for slot in carried])

    return step


def _has_matmul(op: Operation) -> bool:
    return any(isinstance(inner, MatmulBase) for inner in op.walk())


def _compile_matmul_nest(loop: Loop, compiler: Compiler) -> Step:
    scalar = ScalarLoop(counters_of(loop.op)[0], compiler.block(loop.body), compiler)
    find = cache(lambda: IrNest.of(loop, compiler))

    def step(frame: Frame) -> None:
        in_order = partial(scalar.run_sequentially, frame)
        if frame.may_batch and (found := find()) and (known := found.values(frame)):
            NestRun(found.nest, known, frame, partial(found.allocate, frame), in_order).run()
        else:
            in_order(scalar.values(frame))

    return step


@semantics(affine.ParallelOp)
def compile_affine_parallel(op: affine.ParallelOp, compiler: Compiler) -> Step:
    kinds = [ATOMIC_KINDS[kind] for kind in op.kinds] if isinstance(op, ParallelOp) else []
    identities = list(map(reduction_identity, kinds, op.result_types))
    combiners = list(map(_of_kind, kinds, op.result_types))
    return _reducing(op, compiler, lambda _: identities, combiners)


@semantics(scf.ParallelOp)
def compile_scf_parallel(op: scf.ParallelOp, compiler: Compiler) -> Step:
    inits, reduce = compiler.slots(op.initVals), op.body.block.last_op
    assert reduce is not None
    combiners = [_combiner(region.block, compiler) for region in reduce.regions]
    return _reducing(op, compiler, lambda frame: [frame[slot] for slot in inits], combiners)


@semantics(ForallOp)
def compile_forall(op: ForallOp, compiler: Compiler) -> Step:
    if op.outputs:
        raise TilewrightError("has shared outputs, expected memrefs in place of tensors")
    return _reducing(op, compiler, lambda _: (), ())


def _of_kind(kind: str, value_type: Attribute) -> _Combiner:
    function = reduction_function(kind, value_type)
    return lambda _, old, new: function(old, new)


def _combiner(block: Block, compiler: Compiler) -> _Combiner:
    parameters, body = compiler.slots(block.args), compiler.block(block)

    def combine(frame: Frame, old: Any, new: Any) -> Any:
        assign(frame, parameters, (old, new))
        return body(frame)[0]

    return combine


def _reducing(
    op: Operation,
    compiler: Compiler,
    start: Callable[[Frame], Sequence[Any]],
    combiners: Sequence[_Combiner],
) -> Step:
    """A parallel loop. Its iterations run, and their values are combined, in row-major order."""
    results = compiler.slots(op.results)

    def compile_iteration(compiler: Compiler) -> Step:
        body = compiler.block(op.regions[0].block)

        def iterate(frame: Frame) -> None:
            for result, combine, value in zip(results, combiners, body(frame), strict=True):
                frame[result] = combine(frame, frame[result], value)

        return iterate

    nest = compile_nest(op, compile_iteration, compiler)

    def step(frame: Frame) -> None:
        assign(frame, results, start(frame))
        nest(frame)

    return step


@semantics(scf.WhileOp)
def compile_while(op: scf.WhileOp, compiler: Compiler) -> Step:
    blocks = [region.block for region in op.regions]
    tested, passed = (compiler.slots(block.args) for block in blocks)
    test, body = map(compiler.block, blocks)
    inits, results = compiler.slots(op.arguments), compiler.slots(op.results)

    def step(frame: Frame) -> None:
        assign(frame, tested, [frame[slot] for slot in inits])
        while (outcome := test(frame))[0]:
            assign(frame, passed, outcome[1:])
            assign(frame, tested, body(frame))
        assign(frame, results, outcome[1:])

    return step


@semantics(affine.IfOp, scf.IfOp)
def compile_branch(op: BranchOp, compiler: Compiler) -> Step:
    holds = compile_condition(op, compiler.slots(op.operands))
    then, *otherwise = (compiler.block(block) for region in op.regions for block in region.blocks)
    results = compiler.slots(op.results)

    def step(frame: Frame) -> None:
        if holds(frame):
            assign(frame, results, then(frame))
        elif otherwise:
            assign(frame, results, otherwise[0](frame))

    return step


@semantics(scf.IndexSwitchOp)
def compile_switch(op: scf.IndexSwitchOp, compiler: Compiler) -> Step:
    default, *bodies = (compiler.block(region.block) for region in op.regions)
    cases = dict(zip(op.cases.get_values(), bodies, strict=True))
    chosen, results = compiler.slot(op.arg), compiler.slots(op.results)
    return lambda frame: assign(frame, results, cases.get(frame[chosen], default)(frame))


@semantics(scf.ExecuteRegionOp, memref.AllocaScopeOp)
def compile_scope(op: Operation, compiler: Compiler) -> Step:
    body, results = compiler.block(op.regions[0].blocks[0]), compiler.slots(op.results)
    return lambda frame: assign(frame, results, body(frame))
