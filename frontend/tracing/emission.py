"""Writes out a rolled and planned trace as the records that the rest of Tilewright takes."""

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from tilewright.analysis import traces
from tilewright.analysis.traces import Allocation, Release, TracedFunction
from tilewright.dialects.memrefs import tensor_type
from tilewright.frontend.tracing.buffers import BufferPlan, PlannedBuffer
from tilewright.frontend.tracing.statements import CallNode, LoopNode, OperandNode, Statement
from tilewright.frontend.tracing.storage import AllocationSite
from tilewright.hardware.neuron.addresses import Placement
from tilewright.hardware.neuron.generations import Generation
from tilewright.support.diagnostics import Location


def emit_function(
    name: str,
    generation: Generation,
    given: Sequence[AllocationSite],
    plan: BufferPlan,
    start: Location,
    end: Location,
) -> TracedFunction:
    """The plan's last statement is the kernel's return. `given` are its arguments and constants."""
    emitter, returned = _Emitter(plan), plan.statements[-1]
    found = [emitter.allocate(site, PlannedBuffer(site)) for site in given]
    parameters = [each for each in found if each.contents is None]
    body = [*(each for each in found if each.contents is not None), *emitter.emit(plan.statements)]
    assert isinstance(returned, CallNode)
    results = [emitter.operand(operand).allocation for operand in returned.operands]
    return TracedFunction(name, generation, parameters, body, results, start, end)


class _Emitter:
    def __init__(self, plan: BufferPlan) -> None:
        self._plan = plan
        self._allocations: dict[AllocationSite | PlannedBuffer, Allocation] = {}
        self._names: dict[tuple[AllocationSite, int], str] = {}

    def emit(self, statements: Sequence[Statement]) -> Iterator[traces.Statement]:
        for statement in statements:
            for buffer in self._plan.allocations.get(statement, ()):
                yield self.allocate(buffer, buffer)
            if isinstance(statement, LoopNode):
                yield (
                    self._device_loop(statement)
                    if statement.is_on_device
                    else self._loop(statement)
                )
            elif statement.template is None:
                return
            else:
                yield traces.Call(statement.template.form, [*map(self.operand, statement.operands)])
            for buffer in self._plan.releases.get(statement, ()):
                yield Release(self._allocations[buffer])

    def allocate(self, key: AllocationSite | PlannedBuffer, buffer: PlannedBuffer) -> Allocation:
        site, shape = buffer.site, buffer.shape
        if (name := self._names.get((site, buffer.slots))) is None:
            hint = _hint(site.name)
            name = f"%{hint}" if hint else f"a {tensor_type(site.memory, site.element_type, shape)}"
            self._names[site, buffer.slots] = name
        places = [
            Placement(site.memory, address, site.row_bytes, site.first_partition or 0, shape[0])
            for address in buffer.addresses
        ]
        found = Allocation(name, site.location, site.memory, site.element_type, shape, places)
        found.contents, found.names = site.contents, buffer.labels if all(buffer.labels) else ()
        self._allocations[key] = found
        return found

    def _loop(self, loop: LoopNode) -> traces.Loop:
        source, core = loop.repeat.source, loop.repeat.first_core
        start, step, variable = 0, 1, None
        # Only a variable that takes the Python one's values gets its name.
        if core is not None:
            start, variable = core, "core"
        elif loop.repeat.stride and not loop.start.terms:
            start, step, variable = loop.start.constant, loop.repeat.stride, _hint(source.variable)
        values = range(start, start + step * loop.axis.extent, step)
        location, body = source.location if source.is_users else None, list(self.emit(loop.body))
        is_launch = core is not None
        return traces.Loop(loop.axis, values, variable, location, is_launch, body, source.kind)

    def _device_loop(self, loop: LoopNode) -> traces.DeviceLoop:
        header = loop.repeat.header
        assert header is not None
        registers = (self.operand(each).allocation for each in loop.operands)
        register = next(registers)
        bounds = [each if isinstance(each, int) else next(registers) for each in header.bounds]
        return traces.DeviceLoop(register, bounds, header.location, list(self.emit(loop.body)))

    def operand(self, operand: OperandNode) -> traces.Operand:
        site, element_type, shape, steps = operand.view_type
        if site.is_given:
            return traces.Operand(
                self._allocations[site], element_type, operand.element, shape, steps
            )
        (buffer, slot), offset = self._plan.slots[operand], operand.element
        if site.memory.is_on_chip:
            slot_size, partition = buffer.slot_bytes // element_type.size, operand.partition
            steps = (buffer.slots * slot_size, *steps[1:])
            if buffer.slots > 1 or partition.terms or partition.constant:
                offset += (partition * buffer.slots + slot) * slot_size
        return traces.Operand(self._allocations[buffer], element_type, offset, shape, steps)


def _hint(name: str | None) -> str | None:
    """The name, if the IR can give it to a value."""
    is_plain = name and name.strip("_") and name.isascii() and SSAValue.is_valid_name(name)
    return name if is_plain else None
