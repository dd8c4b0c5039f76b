"""The semantics of `cf.assert`."""

from xdsl.dialects import cf

from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.support.diagnostics import TilewrightError


@semantics(cf.AssertOp)
def compile_assert(op: cf.AssertOp, compiler: Compiler) -> Step:
    condition = compiler.slot(op.arg)

    def step(frame: Frame) -> None:
        if not frame[condition]:
            raise TilewrightError(f"fails: {op.msg.data}")

    return step
