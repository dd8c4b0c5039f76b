"""`xdna-schedule`: from ops on values to bundles on registers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.dialects.xdna.base import kind_of
from tilewright.dialects.xdna.kernels import BundleOp, IssueOp, KernelOp, ProgramOp
from tilewright.dialects.xdna.parts import UndefinedOp
from tilewright.hardware.xdna.core import addresses_of, lay_out
from tilewright.hardware.xdna.instructions import Instruction
from tilewright.hardware.xdna.opcodes import RET, Slot
from tilewright.hardware.xdna.registers import LR, Register
from tilewright.passes.xdna.placement import Choice, Placement
from tilewright.passes.xdna.search import find_schedule
from tilewright.passes.xdna.storage import Home, Web, find_homes
from tilewright.passes.xdna.tasks import make_tasks
from tilewright.support.locations import op_error


@dataclass(frozen=True)
class XdnaSchedule(ModulePass):
    """Gives each op of an `xdna.kernel` a cycle, a slot and registers, from the latency table.

    It works backwards from the return, and keeps a beam of partial schedules. A value holds its
    register only from the cycle in which it lands to its last read, so several results can be on
    their way to one register. The result is deterministic, and every store lands by the return.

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
        for kernel in [inner for inner in op.walk() if isinstance(inner, KernelOp)]:
            program = ProgramOp.of(
                kernel.operands, kernel.result_types, _schedule(kernel), kernel.starts_at_zero
            )
            program.location, program.attributes = kernel.location, kernel.attributes
            Rewriter.replace_op(kernel, program)


def _schedule(kernel: KernelOp) -> Block:
    if DYNAMIC_INDEX in kernel.sizes:
        raise op_error(kernel, "has a size that only the run knows, expected static M, N and K")
    block = kernel.body.block
    homes = find_homes(block)
    addresses = addresses_of(lay_out(*kernel.sizes, kernel.output_type))
    pointers = [homes[argument].web for argument in block.args]
    best = find_schedule(make_tasks(block, homes, addresses), Placement.at_return(pointers))
    registers = {web: web.fixed for web in pointers if web.fixed}
    for choice in best.choices():
        registers |= {web: seat.register for web, seat in choice.seats.items()}
    # By cycles before the end, as the scheduler counts.
    rows = [dict[Slot, IssueOp]() for _ in range(best.cycles)]
    ret = IssueOp.of(Instruction(RET, None, (Register(LR, 0),)))
    ret.location = kernel.location
    rows[RET.latency - 1][RET.slots[0]] = ret
    for choice in best.choices():
        rows[choice.time][choice.opcode.slots[0]] = _issue(choice, homes, registers)
    bundles = [BundleOp.of(row[slot] for slot in Slot if slot in row) for row in reversed(rows)]
    for bundle in bundles:
        bundle.location = kernel.location
    return Block(bundles)


def _issue(
    choice: Choice, homes: Mapping[SSAValue, Home], registers: Mapping[Web, Register]
) -> IssueOp:
    instruction = replace(choice.task.instruction, opcode=choice.opcode)

    def register(value: SSAValue) -> Register:
        if isinstance(value.owner, UndefinedOp):
            value = choice.task.op.results[0]
        (web, first_cell), kind = homes[value], kind_of(value)
        return Register(kind, (registers[web].number * web.kind.width + first_cell) // kind.width)

    issue = IssueOp.of(instruction.map(register))
    issue.location = choice.task.op.location
    return issue
