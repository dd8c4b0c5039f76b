"""The semantics of the `llvm` ops that C front ends leave among scalar code."""

import numpy as np
from xdsl.dialects import llvm
from xdsl.dialects.builtin import AnyFloat, VectorType
from xdsl.utils.hints import isa

from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.host.arithmetic import value_dtype
from tilewright.interpreter.host.vector_memory import fixed_shape


@semantics(llvm.UndefOp)
def compile_undef(op: llvm.UndefOp, compiler: Compiler) -> Step:
    """Any value will do, and C front ends store it in each variable that they declare."""
    result, value = compiler.slot(op.res), 0.0 if isa(op.res.type, AnyFloat) else 0
    if isa(op.res.type, VectorType):
        value = np.zeros(fixed_shape(op.res), value_dtype(op.res.type))

    def step(frame: Frame) -> None:
        frame[result] = value

    return step
