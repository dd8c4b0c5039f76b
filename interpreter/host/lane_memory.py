"""Compiles the loads, stores and views of a scalar nest, for all its lanes at once."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import memref
from xdsl.ir import Operation

from tilewright.analysis.control import LoadOp, StoreOp
from tilewright.analysis.host_nests import is_cell
from tilewright.analysis.scans import Carrier, Scan
from tilewright.dialects.upstream.views import slice_parameters
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign
from tilewright.interpreter.host.arithmetic import narrowing, value_dtype
from tilewright.interpreter.host.elements import Element, compile_load, unsigned_modulus
from tilewright.interpreter.host.lanes import Address, Conflict, Lanes
from tilewright.interpreter.host.ramps import are_uniform, at, dense, select, value_range
from tilewright.interpreter.host.scans import accumulating_ufunc
from tilewright.interpreter.memory import View


def compile_address(
    op: LoadOp | StoreOp, scan: Scan | None, compiler: Compiler
) -> Callable[[Frame], Address]:
    element, here = Element.of(op, compiler), compiler.slot(Lanes)

    def address(frame: Frame) -> Address:
        lanes: Lanes = frame[here]
        view, shift = frame[element.slot], lanes.shifts.get(element.array, 0)
        subscripts = [subscript(frame) for subscript in element.subscripts]
        if scan is None or not lanes.is_along(scan):
            return Address(view, shift, subscripts)
        if scan.carrier is Carrier.ANY_ELEMENT:
            is_scattered = np.ndarray in map(type, subscripts)
            return Address(view, shift, subscripts, scan if is_scattered else None)
        if scan.carrier is Carrier.ONE_ELEMENT or op is not scan.store:
            subscripts = [at(index, lanes.depth - 1, 0) for index in subscripts]
        return Address(view, shift, subscripts, scan)

    return address


def compile_lane_load(op: LoadOp, scan: Scan | None, compiler: Compiler) -> Step:
    if is_cell(op.memref):
        return _load_cell(op, compiler)
    find, here = compile_address(op, scan, compiler), compiler.slot(Lanes)
    result, loaded = compiler.slot(op.results[0]), op.results[0].type
    convert = narrowing(loaded) if unsigned_modulus(loaded) else None

    def step(frame: Frame) -> None:
        lanes: Lanes = frame[here]
        values = lanes.load(address := find(frame))
        values = convert(values) if convert else values
        if are_uniform((address.shift, *address.subscripts)):
            mask = lanes.mask if values.size > 1 else None
            values = values.item(0 if mask is None else int(mask.argmax()))
        frame[result] = values

    return step


def compile_lane_store(op: StoreOp, scan: Scan | None, compiler: Compiler) -> Step:
    if is_cell(op.memref):
        return _store_cell(op, compiler)
    find, here, stored = (
        compile_address(op, scan, compiler),
        compiler.slot(Lanes),
        compiler.slot(op.value),
    )
    dtype, is_bit = value_dtype(op.value.type), unsigned_modulus(op.value.type) == 2

    def step(frame: Frame) -> None:
        values = np.asarray(dense(frame[stored]), dtype)
        address, lanes = find(frame), frame[here]
        if scan and address.scan and scan.carrier is Carrier.ANY_ELEMENT:
            terms = np.asarray(dense(frame[compiler.slot(scan.term)]), dtype)
            lanes.update(address, accumulating_ufunc(scan), terms)
        else:
            lanes.store(address, -values if is_bit else values)

    return step


def compile_lane_cell(op: memref.AllocaOp, allocate: Step, compiler: Compiler) -> Step:
    here = compiler.slot(Lanes)

    def step(frame: Frame) -> None:
        allocate(frame)
        frame[here].cells[op.memref] = Conflict()

    return step


def _load_cell(op: LoadOp, compiler: Compiler) -> Step:
    element, result = Element.of(op, compiler), compiler.slot(op.results[0])
    from_memory, here = compile_load(op, compiler), compiler.slot(Lanes)

    def step(frame: Frame) -> None:
        if (value := frame[here].cells.get(op.memref)) is None:
            from_memory(frame)
        elif isinstance(value, Conflict):
            raise value
        else:
            element.position(frame)
            frame[result] = value

    return step


def _store_cell(op: StoreOp, compiler: Compiler) -> Step:
    element, here, stored = Element.of(op, compiler), compiler.slot(Lanes), compiler.slot(op.value)

    def step(frame: Frame) -> None:
        lanes: Lanes = frame[here]
        element.position(frame)
        value = frame[stored]
        if lanes.mask is not None:
            if isinstance(old := lanes.cells[op.memref], Conflict):
                raise old
            value = select(lanes.mask, value, old)
        lanes.cells[op.memref] = value

    return step


def compile_lane_view(op: Operation, scalar: Step, compiler: Compiler) -> Step:
    """A view op or `memref.dim`. Only a subview's offsets may differ between lanes."""
    source, result = compiler.slots([op.operands[0], op.results[0]])
    fixed, offsets = op.operands[1:], dict[int, int]()
    if isinstance(op, memref.SubviewOp):
        starts = enumerate(slice_parameters(op)[0])
        offsets = {dim: compiler.slot(start) for dim, start in starts if not isinstance(start, int)}
        fixed = [*op.sizes, *op.strides]
    uniform, moving, here = compiler.slots(fixed), list(offsets.values()), compiler.slot(Lanes)

    def view_at(frame: Frame, starts: Sequence[int]) -> View:
        assign(frame, moving, starts)
        scalar(frame)
        return frame[result]

    def step(frame: Frame) -> None:
        lanes: Lanes = frame[here]
        shift = lanes.shifts.get(op.operands[0], 0)
        if isinstance(op, memref.ReinterpretCastOp):
            lanes.require_uniform(shift)
        for slot in uniform:
            lanes.require_uniform(frame[slot])
        if starts := [frame[slot] for slot in moving]:
            lowest, highest = zip(*map(value_range, starts), strict=True)
            fault, view = view_at(frame, highest).fault, view_at(frame, lowest)
            view.fault = view.fault or fault
            assign(frame, moving, starts)
            for dim, start, low in zip(offsets, starts, lowest, strict=True):
                shift = shift + (start - low) * frame[source].steps[dim]
        else:
            scalar(frame)
        lanes.shifts[op.results[0]] = shift

    return step
