"""The semantics of the ops that name a function or a global."""

import numpy as np
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DenseResourceAttr, UnitAttr
from xdsl.ir import Attribute
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of, memory_of, memref_type
from tilewright.dialects.upstream.dense import resolved
from tilewright.hardware.numerics import Array, decode, decoded_dtype, storage_dtype
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign, semantics
from tilewright.interpreter.host.arithmetic import dense_values
from tilewright.interpreter.host.elements import unsigned_modulus
from tilewright.support.diagnostics import TilewrightError


@semantics(func.CallOp)
def compile_call(op: func.CallOp, compiler: Compiler) -> Step:
    callee = SymbolTable.lookup_symbol(op, op.callee)
    if not isinstance(callee, func.FuncOp) or not callee.body.blocks:
        raise TilewrightError(f"calls {op.callee}, which has no body here")
    entry, functions = callee.body.blocks[0], compiler.functions
    too_deep = f"nests calls of {op.callee} too deeply"
    if callee not in functions:
        functions[callee] = None
        try:
            functions[callee] = compiler.block(entry)
        except RecursionError:
            raise TilewrightError(too_deep) from None
    arguments, parameters, results = map(compiler.slots, (op.arguments, entry.args, op.results))
    # The callee may be running already, further up the stack.
    private = compiler.slots(
        value
        for block in callee.walk_blocks()
        for value in (*block.args, *(result for inner in block.ops for result in inner.results))
    )

    def step(frame: Frame) -> None:
        body, saved = functions[callee], [frame[slot] for slot in private]
        assert body is not None
        assign(frame, parameters, [frame[slot] for slot in arguments])
        try:
            returned = body(frame)
        except RecursionError:
            raise TilewrightError(too_deep) from None
        finally:
            assign(frame, private, saved)
        assign(frame, results, returned)

    return step


def stored_values(constant: Attribute) -> Array:
    """Those of a `dense` or a `dense_resource`, as a buffer holds them."""
    if not isa(dense := resolved(constant), DenseIntOrFPElementsAttr):
        raise TilewrightError(f"is {constant}, expected dense elements")
    element_type, modulus = (
        element_type_of(declared := dense.get_element_type()),
        unsigned_modulus(declared),
    )
    if element_type.is_float and element_type.size == declared.compile_time_size:
        stored = np.frombuffer(dense.data.data, storage_dtype(element_type))
        return decode(stored, element_type).reshape(dense.get_shape())
    values = dense_values(dense).astype(decoded_dtype(element_type))
    return values & (modulus - 1) if modulus else values


@semantics(memref.GetGlobalOp)
def compile_get_global(op: memref.GetGlobalOp, compiler: Compiler) -> Step:
    found, declared = SymbolTable.lookup_symbol(op, op.name_), memref_type(op.memref)
    assert isinstance(found, memref.GlobalOp)
    element_type, contents = element_type_of(declared.element_type), None
    if not isinstance(initial := found.properties.get("initial_value"), UnitAttr):
        if not (isa(initial, DenseIntOrFPElementsAttr) or isinstance(initial, DenseResourceAttr)):
            raise TilewrightError(
                f"names {op.name_}, expected a global that is dense or uninitialized"
            )
        contents = stored_values(initial)
    memory, result = memory_of(declared), compiler.slot(op.memref)

    def step(frame: Frame) -> None:
        if found not in (made := frame.machine.globals):
            made[found] = frame.core.allocate(
                str(op.name_), memory, element_type, declared.get_shape(), contents
            )
        frame[result] = made[found]

    return step
