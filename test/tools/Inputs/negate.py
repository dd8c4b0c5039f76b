"""A plugin with a dialect, its meaning, and passes that are right, wrong and talkative."""

from dataclasses import dataclass, field

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.interpreter import semantics
from tilewright.support.diagnostics import Diagnostic, Severity, emit, note
from tilewright.support.locations import location_of


@irdl_op_definition
class NegateOp(IRDLOperation):
    name = "demo.negate"
    tile = operand_def(MemRefType)
    assembly_format = "$tile attr-dict `:` type($tile)"


Demo = Dialect("demo", [NegateOp])


@semantics(NegateOp)
def negate(op, compiler):
    tile = compiler.slot(op.tile)
    return lambda frame: frame[tile].write(-frame[tile].read())


@dataclass(frozen=True)
class DropNegations(ModulePass):
    """Erases the first negations."""

    name = "drop-negations"

    count: int = field(default=2, metadata={"help": "an odd number changes the values"})

    def apply(self, ctx, op):
        for found in [child for child in op.walk() if isinstance(child, NegateOp)][: self.count]:
            Rewriter.erase_op(found)


class CountNegations(ModulePass):
    name = "count-negations"

    def apply(self, ctx, op):
        first, *others = (child for child in op.walk() if isinstance(child, NegateOp))
        notes = tuple(note("another one", location_of(other)) for other in others)
        emit(Diagnostic(Severity.REMARK, f"1 of {1 + len(others)}", location_of(first), notes))
        emit(Diagnostic(Severity.WARNING, "these cancel", location_of(others[-1])))
