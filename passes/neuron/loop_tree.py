"""The form in which the back end changes a kernel, whether that is a trace or BIR.

A loop tree has a trace's allocations, instructions and rolled loops, but can be edited in place.
The rewrites, the spiller and the scheduler are written against it alone. `TraceTree` and
`bir_tree.BirTree` make one from each kind of program, and carry its changes back.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, TypeAlias

from tilewright.analysis.costs import instruction_cost
from tilewright.analysis.indices import Axis, Quotient, Remainder
from tilewright.analysis.traces import (
    Allocation,
    Call,
    Form,
    Loop,
    Operand,
    Release,
    Statement,
    TracedFunction,
)
from tilewright.dialects.neuron.options import CompilerOptions
from tilewright.dialects.neuron.ordering import UNORDERED
from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.hardware.neuron.costs import Cost
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.hardware.strides import Pair, pairs_of, reach


class LoopCondition(NamedTuple):
    """A matmul's flag that BIR gives for each iteration of these loops."""

    axes: Collection[Axis]
    holds: Callable[[Mapping[Axis, int]], bool]


Condition: TypeAlias = bool | LoopCondition


class GroupEnds(NamedTuple):
    """For a matmul of a new accumulation group: the loops in whose first iterations it starts the
    group, and those in whose last it stops it. None is never.
    """

    start: Sequence[Axis] | None
    stop: Sequence[Axis] | None


@dataclass(eq=False, slots=True)
class Step:
    """An instruction. Its operands are in the order of its form's names."""

    form: Form
    operands: Sequence[Operand]
    origin: Any = None
    """Its call or its op, unless it is new."""
    overwrites: Condition = False
    """For a matmul: whether it ignores what dst holds."""
    resumes: Condition = False
    """Whether it adds onto dst, whatever that holds."""
    zero_region: int | None = None
    """Its `psum_zero_region`, in BIR."""
    group: GroupEnds | None = None

    @property
    def instruction(self) -> Instruction:
        return self.form.instruction

    @property
    def is_ordered(self) -> bool:
        """Whether its author has said anything about when it runs."""
        return self.form.ordering != UNORDERED

    def operand(self, name: str) -> Operand:
        return self.operands[self.form.operand_names.index(name)]

    def set_operand(self, position: int, operand: Operand) -> None:
        self.operands = [*self.operands[:position], operand, *self.operands[position + 1 :]]

    def roles(self) -> Iterator[tuple[Operand, Role]]:
        """A matmul is taken to add onto its dst, since a start also clears its neighbours."""
        instruction = self.form.instruction
        roles, is_matmul = instruction.roles, isinstance(instruction, Matmul)
        for name, operand in zip(self.form.operand_names, self.operands, strict=True):
            yield operand, Role.IN_OUT if is_matmul and name == "dst" else roles[name]

    def cost(self, generation: Generation, engine: Engine | None = None) -> Cost:
        views = (self.operand(tile.name) for tile in self.instruction.tiles)
        patterns = tuple(pairs_of(view.steps, view.shape) for view in views)
        return instruction_cost(self.instruction, engine or self.form.engine, patterns, generation)


@dataclass(eq=False, slots=True)
class Nest:
    """A counted loop or, without an axis, anything else: nothing moves across that."""

    origin: Any
    bodies: list[list["Node"]]
    axis: Axis | None = None
    is_launch: bool = False
    is_control_flow: bool = True
    """Whether it only runs its bodies, so that instructions may be added to them."""
    kind: RangeKind | None = None

    @property
    def trips(self) -> int:
        return 1 if self.axis is None or self.is_launch else self.axis.extent


Node: TypeAlias = Allocation | Step | Nest
Block: TypeAlias = list[Node]


@dataclass
class LoopTree:
    body: Block
    generation: Generation
    options: CompilerOptions
    spaces: dict[Allocation, Hashable] = field(default_factory=dict[Allocation, Hashable])
    """The tensors that it is given. Those with one space may be one array."""
    escaping: set[Allocation] = field(default_factory=set[Allocation])
    """Those that something other than an instruction uses."""
    freed: set[Allocation] = field(default_factory=set[Allocation])
    has_unknown_writes: bool = False
    """Whether something other than an instruction may write a tensor, registers aside."""

    def space(self, tensor: Allocation) -> Hashable:
        return self.spaces.get(tensor, tensor)


def alias_class(argument: Allocation) -> Hashable:
    """From outside the module, two arguments are one array or apart."""
    return argument.memory, argument.element_type, argument.shape


class TraceTree(LoopTree):
    def __init__(self, function: TracedFunction) -> None:
        super().__init__(self._nodes(function.body), function.generation, function.options)
        self._function = function
        self.spaces = {each: alias_class(each) for each in function.arguments}

    def _nodes(self, statements: Sequence[Statement]) -> Block:
        nodes: Block = []
        for each in statements:
            if isinstance(each, Call):
                matmul = each.form.instruction
                adds = matmul.accumulate if isinstance(matmul, Matmul) else None
                nodes.append(Step(each.form, each.operands, each, adds is False, adds is True))
            elif isinstance(each, Allocation):
                nodes.append(each)
            elif isinstance(each, Loop):
                body = self._nodes(each.body)
                nodes.append(Nest(each, [body], each.axis, each.is_launch, kind=each.kind))
            elif not isinstance(each, Release):
                nodes.append(Nest(each, [self._nodes(each.body)]))
        return nodes

    def function(self) -> TracedFunction:
        """The trace, as it now stands."""
        return replace(self._function, body=_statements(self.body, set()))


def _statements(nodes: Block, used: set[Allocation]) -> list[Statement]:
    """Each tile is released after its last use. Adds the tensors that they use to `used`."""
    found: list[Statement] = []
    own = {n for n in nodes if isinstance(n, Allocation) and n.memory in (Memory.SBUF, Memory.PSUM)}
    for node in reversed(nodes):
        inner = set[Allocation]()
        if isinstance(node, Allocation):
            statement = node
            inner.add(node)
        elif isinstance(node, Nest):
            statement = replace(node.origin, body=_statements(node.bodies[0], inner))
        else:
            form = node.form
            if node.group:
                form = replace(form, instruction=replace(form.instruction, accumulate=None))
            statement = Call(form, node.operands)
            inner.update(operand.allocation for operand in node.operands)
        found += map(Release, inner & own)
        own -= inner
        used |= inner
        found.append(statement)
    return found[::-1]


def blocks_in(block: Block) -> Iterator[Block]:
    """The inner ones first, and then itself."""
    for node in list(block):
        for body in node.bodies if isinstance(node, Nest) else ():
            yield from blocks_in(body)
    yield block


def nodes_in(block: Sequence[Node]) -> Iterator[Node]:
    for node in block:
        yield node
        for body in node.bodies if isinstance(node, Nest) else ():
            yield from nodes_in(body)


def steps_in(block: Sequence[Node]) -> Iterator[Step]:
    return (node for node in nodes_in(block) if isinstance(node, Step))


def weighted_steps(block: Sequence[Node], trips: int = 1) -> Iterator[tuple[Step, int]]:
    """Each with how often it runs, in one pass of any loop that is not counted."""
    for node in block:
        if isinstance(node, Step):
            yield node, trips
        elif isinstance(node, Nest):
            for body in node.bodies:
                yield from weighted_steps(body, trips * (node.axis.extent if node.axis else 1))


def is_static(operand: Operand) -> bool:
    """Whether the counted loops alone say where it lies."""
    return all(isinstance(atom, Axis | Quotient | Remainder) for atom in operand.offset.atoms())


def free_pairs(view: Operand) -> Sequence[Pair]:
    return pairs_of(view.steps[1:], view.shape[1:])


def free_bytes(view: Operand) -> range:
    """From the lowest that it reaches in a partition to the highest, counted from its start."""
    (lowest, span), size = reach(free_pairs(view)), view.element_type.size
    return range(lowest * size, (lowest + span) * size)


def tile_of(name: str, view: Operand) -> Tile:
    return Tile(name, view.allocation.memory, view.element_type, view.shape)


def with_tiles(instruction: Instruction, tiles: Sequence[Tile]) -> Instruction:
    """With these in place of its tiles of the same names."""
    new = {tile.name: tile for tile in tiles}
    given: dict[str, Any] = {f.name: getattr(instruction, f.name) for f in fields(instruction)}
    changed = {at: new[t.name] for at, t in given.items() if isinstance(t, Tile) and t.name in new}
    return replace(instruction, **changed)
