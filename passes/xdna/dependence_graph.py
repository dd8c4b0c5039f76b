"""A kernel's dependence graph: each op's slots, its registers, and the latencies of its edges.

Register edges are RAW, and WAR where a pointer steps in place. Addresses are constants, so memory
edges (RAW, WAR and WAW) are exact. Other reuse of registers is the scheduler's to decide.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from tilewright.dialects.xdna.base import INSTRUCTION_OPS, InstructionOp, kind_of
from tilewright.dialects.xdna.parts import UndefinedOp
from tilewright.hardware.tiling import ceil_divide
from tilewright.hardware.xdna.core import ACCESS_BYTES
from tilewright.hardware.xdna.fifos import transfer
from tilewright.hardware.xdna.instructions import Instruction, check_operands
from tilewright.hardware.xdna.opcodes import MemoryAccess, Opcode, Slot
from tilewright.hardware.xdna.registers import RegisterClass
from tilewright.passes.xdna.coalescing import Subregister, Web
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import blaming

_ANY_TIME = -(2**31)
"""As a wait, it only says which of two nodes is placed last."""


class RegisterAccess(NamedTuple):
    """A read or a write of some of a web's cells."""

    web: Web
    cells: range
    delay: int
    """Cycles after the issue."""


@dataclass(eq=False)
class Node:
    op: InstructionOp
    instruction: Instruction[SSAValue]
    opcodes: list[Opcode]
    """The choices, which all have one latency."""
    accesses: list[RegisterAccess] = field(default_factory=list[RegisterAccess])
    result: RegisterAccess | None = None
    is_in_place: bool = False
    """Whether its result takes the place of the sums that it adds to."""
    starts_web: bool = False
    """Whether its result is the first value of its web."""
    predecessors: dict["Node", int] = field(default_factory=dict["Node", int])
    """The least number of cycles from each one's issue to this one's."""

    @property
    def opcode(self) -> Opcode:
        return self.opcodes[0]

    def depend_on(self, earlier: "Node", cycles: int) -> None:
        self.predecessors[earlier] = max(cycles, self.predecessors.get(earlier, cycles))


def dependence_graph(
    block: Block, storage: Mapping[SSAValue, Subregister], addresses: Sequence[int]
) -> list[Node]:
    """In the order of the block, whose pointers hold `addresses`."""
    nodes = [_node(op, storage) for op in block.ops if isinstance(op, InstructionOp)]
    _order_by_registers(nodes, storage)
    _order_by_memory(nodes, dict(zip(block.args, [*addresses, 0], strict=True)))
    return nodes


def least_cycles(nodes: Iterable[Node]) -> int:
    """What the slots alone need."""
    choices = Counter(frozenset(opcode.slots[0] for opcode in node.opcodes) for node in nodes)
    groups = [*({slot} for slot in Slot), {Slot.A, Slot.B}]
    return max(
        ceil_divide(sum(n for s, n in choices.items() if s <= group), len(group))
        for group in groups
    )


@lru_cache(maxsize=1024)
def _can_take(opcode: Opcode, kinds: Instruction[RegisterClass]) -> bool:
    # In llvm-aie, only slot M copies any scalar register to any other.
    if opcode.immediates and not isinstance(kinds.sources[0], int):
        return opcode.slots == (Slot.M,)
    # The pops of each load FIFO keep to one slot, as in the kernels that are known to run.
    if kinds.address and kinds.address.fifo and opcode.destination:
        return (kinds.address.fifo.name == "lf0") == (opcode.slots == (Slot.A,))
    try:
        check_operands(replace(kinds, opcode=opcode))
    except TilewrightError:
        return False
    return True


def _access(value: SSAValue, delay: int, storage: Mapping[SSAValue, Subregister]) -> RegisterAccess:
    web, first = storage[value]
    return RegisterAccess(web, range(first, first + kind_of(value).width), delay)


def _reads(node: Node, storage: Mapping[SSAValue, Subregister]) -> Iterator[RegisterAccess]:
    for value, delay in node.instruction.reads():
        if not isinstance(value.owner, UndefinedOp):
            yield _access(value, delay, storage)


def _node(op: InstructionOp, storage: Mapping[SSAValue, Subregister]) -> Node:
    instruction = op.instruction()
    kinds = instruction.map(kind_of)
    choices = [opcode for opcode in op.OPCODES if _can_take(opcode, kinds)]
    latency = min(opcode.latency for opcode in choices)
    node = Node(op, instruction, [opcode for opcode in choices if opcode.latency == latency])
    node.accesses += _reads(node, storage)
    if (destination := node.instruction.destination) is not None:
        node.result = _access(destination, latency, storage)
        node.accesses.append(node.result)
        node.is_in_place = (
            bool(node.opcode.sums) and storage[destination] == storage[op.operands[0]]
        )
    node.accesses += (_access(value, node.opcode.step_latency, storage) for value in op.updated)
    return node


def _order_by_registers(nodes: list[Node], storage: Mapping[SSAValue, Subregister]) -> None:
    # The last writer of each cell, and whether it wrote by a step.
    writers: dict[tuple[Web, int], tuple[Node, bool]] = {}
    starters: dict[Web, Node] = {}
    readers = defaultdict[Web, list[Node]](list)
    for node in nodes:
        for web, cells, delay in _reads(node, storage):
            readers[web].append(node)
            for writer, is_step in (writers[web, c] for c in cells if (web, c) in writers):
                opcode = writer.opcode
                latency = (
                    opcode.step_latency if is_step else opcode.latency_to(node.opcode, web.kind)
                )
                node.depend_on(writer, latency - delay)
        if node.result is not None:
            starter = starters.setdefault(node.result.web, node)
            node.starts_web = starter is node
            if not node.starts_web:
                node.depend_on(starter, _ANY_TIME)
            writers |= {(node.result.web, cell): (node, False) for cell in node.result.cells}
        for web in (storage[value].web for value in node.op.updated):
            writers[web, 0] = (node, True)
            for reader in readers.pop(web):
                if reader is not node:
                    node.depend_on(reader, 1 - node.opcode.step_latency)


def _order_by_memory(nodes: list[Node], arguments: Mapping[SSAValue, int]) -> None:
    """Keeps the order of accesses to one line, unless both are loads."""
    stores: dict[int, Node] = {}
    loads = defaultdict[int, list[Node]](list)
    for node, address in _addresses(nodes, arguments):
        if (store := stores.get(address)) is not None:
            node.depend_on(store, store.opcode.latency)
        if node.opcode.access is MemoryAccess.LOAD:
            loads[address].append(node)
            continue
        stores[address] = node
        for load in loads.pop(address, ()):
            node.depend_on(load, 0)


def _addresses(nodes: list[Node], arguments: Mapping[SSAValue, int]) -> Iterator[tuple[Node, int]]:
    """No op makes a scalar from a vector, so every address is a constant."""
    known = dict(arguments)

    def value(operand: SSAValue | int) -> int:
        return operand if isinstance(operand, int) else known[operand]

    for node in nodes:
        if isinstance(node.op, INSTRUCTION_OPS["mov"]):
            known[node.op.results[0]] = value(node.instruction.sources[0])
        if (address := node.instruction.address) is None:
            continue
        start, step = value(address.pointer) + value(address.offset), value(address.step or 0)
        updated = [start + step]
        if address.fifo is not None:
            level, skip = value(address.level or 0), None if address.step is None else step
            with blaming(node.op):
                start, _, *updated = transfer(node.opcode, address.fifo, start, level, skip)
        known |= zip(node.op.updated, updated, strict=False)
        if node.opcode.access is not MemoryAccess.STEP:
            yield node, start % 2**32 // ACCESS_BYTES
