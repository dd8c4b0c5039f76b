"""`xdna-schedule`: from ops on values to bundles on registers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from tilewright.dialects.xdna.base import InstructionOp, kind_of
from tilewright.dialects.xdna.bundles import BundleOp, IssueOp
from tilewright.dialects.xdna.kernels import KernelOp, ProgramOp
from tilewright.dialects.xdna.parts import UndefinedOp
from tilewright.hardware.xdna.buffers import addresses_of, bind_product, buffers_of
from tilewright.hardware.xdna.bundles import FULL_BUNDLE_BYTES, check_program_bytes
from tilewright.hardware.xdna.core import PROGRAM_BYTES
from tilewright.hardware.xdna.instructions import Instruction
from tilewright.hardware.xdna.opcodes import RET, Slot
from tilewright.hardware.xdna.registers import ARGUMENTS, LINK, R, Register
from tilewright.passes.builder import Builder
from tilewright.passes.rewriting import apply_pattern
from tilewright.passes.xdna.coalescing import Subregister, coalesce, legalise
from tilewright.passes.xdna.dependence_graph import Node, dependence_graph, least_cycles
from tilewright.passes.xdna.partial_schedule import ALLOCATABLE, Choice, PartialSchedule
from tilewright.passes.xdna.pipelining import Pipeliner, staging_hints
from tilewright.passes.xdna.rerolling import Bundle, least_sizes, reroll
from tilewright.passes.xdna.unrolling import Item, Loop, Path, find_loops, ops_of, unroll
from tilewright.support.locations import blaming, op_error

_MOST_BUNDLES = PROGRAM_BYTES // FULL_BUNDLE_BYTES

_BUDGETS = (4000, 2800, 2000, 1400, 1000, 700, 500, 350, 250, 170, 120, 80, 50, 30)
"""The most ops in a loop's body."""

_SEAM_CYCLES = {True: 5, False: 28}
"""What an iteration typically loses, if it overlaps the next and if not. Found by trial."""

_HEADROOM = 1.12
"""How far `_least_bundles` may exceed `_MOST_BUNDLES` for code that fits without its idle slots."""

_SHRINKAGE = 1.08
"""How much smaller a structure must be to be worth a try, after one that did not fit."""


@dataclass(frozen=True)
class XdnaSchedule(ModulePass):
    """Gives each op of an `xdna.kernel` a cycle, a slot and registers, from the latency table.

    It works backwards from the return, and keeps a beam of partial schedules. A value holds its
    register only from the cycle in which it lands to its last read, so several results can be on
    their way to one register. The result is deterministic, and every store lands by the return.
    The code restores the caller's rounding mode, and leaves the callee-saved registers alone.

    A kernel that fits program memory unrolled becomes a straight line. In a larger one, each long
    `xdna.loop` is unrolled in part and software-pipelined. The innermost become hardware loops,
    and others end in `jnz`. It is an error if the code does not fit even so.

    It drops ops that no store needs, and copies a value that must be in two registers. It moves an
    op only a little way from its place, and never spills: it is an error if the kernel, in the
    order written, needs more registers than there are. Register-port conflicts are not modelled.

    ```text
    %x = xdna.vld [%in0] : x        vldb x0, [p0, #0]     in cycle 0
    xdna.vst %x, [%out]             ret lr                in cycle 3
                                    vst x0, [p2, #0]      in cycle 7
    ```

    See `test/passes/xdna/schedule.mlir`.
    """

    name = "xdna-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_pattern(op, ScheduleKernel())


class ScheduleKernel(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: KernelOp, rewriter: PatternRewriter) -> None:
        bundles = _schedule(op)
        body = Block(map(_bundle_op, bundles, _sizes(bundles)))
        program = ProgramOp.of(op.operands, op.result_types, body, op.starts_at_zero, op.bindings)
        program.attributes = op.attributes
        rewriter.replace(op, [], Builder(op).insert(program).results)


def _schedule(kernel: KernelOp) -> list[Bundle]:
    if DYNAMIC_INDEX in kernel.sizes:
        raise op_error(kernel, "has a size that only the run knows, expected static M, N and K")
    buffers = buffers_of(bind_product(*kernel.sizes, kernel.output_type, kernel.bindings))
    addresses = addresses_of(buffers.values())[: len(ARGUMENTS)]
    block, paths = unroll(kernel.body.block)
    legalise(block)
    ops = [op for op in block.ops if isinstance(op, InstructionOp)]
    plain = coalesce(block, ())
    graph = _by_op(dependence_graph(block, plain, addresses))
    bundles: list[Bundle] = []
    for items in _loop_structures(ops, paths, graph):
        storage, nodes = plain, graph
        if looped := set(_carried_sums(items)):
            storage = coalesce(block, looped)
            nodes = _by_op(dependence_graph(block, storage, addresses))
        bundles = _code(items, nodes, storage)
        if sum(_sizes(bundles)) <= _MOST_BUNDLES * FULL_BUNDLE_BYTES:
            break
    with blaming(kernel):
        check_program_bytes(sum(_sizes(bundles)))
    return bundles


def _sizes(bundles: Sequence[Bundle]) -> list[int]:
    """Bundles name every slot, unless the code fits only if they leave idle ones out."""
    is_short = len(bundles) <= _MOST_BUNDLES
    return [FULL_BUNDLE_BYTES] * len(bundles) if is_short else least_sizes(bundles)


def _by_op(nodes: Sequence[Node]) -> dict[Operation, Node]:
    return {node.op: node for node in nodes}


def _loop_structures(
    ops: Sequence[InstructionOp], paths: Mapping[Operation, Path], nodes: Mapping[Operation, Node]
) -> Iterator[Sequence[Item]]:
    """Those that may fit, the likely fastest first, and at last the smallest."""
    if is_tried := _least_bundles(ops, nodes) <= _MOST_BUNDLES:
        yield ops
    sized: dict[tuple[int, int], list[Item]] = {}
    for budget, overlaps in product(_BUDGETS, (True, False)):
        items = find_loops(ops, paths, budget, overlaps)
        if seams := _seam_cycles(items):
            sized[seams, _least_bundles(items, nodes)] = items
    smallest = min((size for _, size in sized), default=0)
    limit = max(_MOST_BUNDLES * _HEADROOM, smallest)
    for seams, size in sorted(sized):
        if size <= limit:
            yield sized[seams, size]
            limit, is_tried = max(size / _SHRINKAGE, smallest) - (size == smallest), True
    if not is_tried:
        yield ops


def _least_bundles(items: Sequence[Item], nodes: Mapping[Operation, Node]) -> int:
    loops = (item for item in items if isinstance(item, Loop))
    straight = least_cycles(nodes[item] for item in items if not isinstance(item, Loop))
    return straight + sum(
        (1 + loop.overlaps) * _least_bundles(loop.iterations[0], nodes) for loop in loops
    )


def _seam_cycles(items: Sequence[Item]) -> int:
    return sum(
        len(loop.iterations) * (_SEAM_CYCLES[loop.overlaps] + _seam_cycles(loop.iterations[0]))
        for loop in items
        if isinstance(loop, Loop)
    )


def _carried_sums(items: Sequence[Item]) -> Iterator[InstructionOp]:
    """The ops that add to sums, in the loops that carry sums."""
    for loop in (item for item in items if isinstance(item, Loop)):
        adding = [op for op in ops_of([loop]) if op.OPCODES[0].sums]
        first, second = (set(ops_of(iteration)) for iteration in loop.iterations[:2])
        if any(op in second and op.operands[0].owner in first for op in adding):
            yield from (op for op in adding if not isinstance(op.operands[0].owner, UndefinedOp))
        else:
            for iteration in loop.iterations:
                yield from _carried_sums(iteration)


def _code(
    items: Sequence[Item], nodes: Mapping[Operation, Node], storage: Mapping[SSAValue, Subregister]
) -> list[Bundle]:
    pipeliner = Pipeliner(nodes)
    start = PartialSchedule.at_return()
    if any(isinstance(item, Loop) for item in items):
        start = replace(start, hints=staging_hints(nodes.values()))
    best = pipeliner.schedule(items, start)[0]
    # By cycles before the end, as the scheduler counts.
    rows, used = [Bundle()] * best.cycles, set[Register]()
    rows[RET.latency - 1] = Bundle().plus(Instruction(RET, None, (LINK,)))
    for choice in sorted(best.choices(), key=lambda found: found.opcode.slots):
        operation = _with_registers(choice, storage)
        rows[choice.time] = rows[choice.time].plus(operation, choice.node.op.location)
        used.update(target.register for target in choice.registers)
    counters = [target.register for target in ALLOCATABLE[R] if target.register not in used]
    return reroll(rows[::-1], pipeliner.intervals, counters)


def _with_registers(
    choice: Choice, storage: Mapping[SSAValue, Subregister]
) -> Instruction[Register]:
    targets = zip(choice.node.accesses, choice.registers, strict=True)
    registers = {access.web: target.register for access, target in targets}

    def register(value: SSAValue) -> Register:
        if isinstance(value.owner, UndefinedOp):
            value = choice.node.op.results[0]
        (web, first_cell), kind = storage[value], kind_of(value)
        return Register(kind, (registers[web].number * web.kind.width + first_cell) // kind.width)

    return replace(choice.node.instruction, opcode=choice.opcode).map(register)


def _bundle_op(bundle: Bundle, size: int) -> BundleOp:
    issues = list(map(IssueOp.of, bundle.operations))
    for issue, location in zip(issues, bundle.locations, strict=True):
        issue.location = location or issue.location
    issues.sort(key=lambda issue: list(Slot).index(issue.instruction.opcode.slots[0]))
    return BundleOp.of(issues, bundle.labels, size)
