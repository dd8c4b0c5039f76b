"""Makes a level's op classes from the declarations in `hardware/neuron/isa/`.

An operand becomes a memref operand and a constant a property. One that may be either is both, under
one name, and `op.constant_<name>` then reads the property. The level's base class adds how operands
name their elements. `make docs` writes a stub beside each level's `ops.py`, from which editors and
pyright learn the classes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING
from functools import cache
from itertools import chain
from typing import Any, ClassVar, Generic, TypeVar, cast

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
)

from tilewright.dialects.architecture import UsesMx
from tilewright.dialects.checked_op import op_named
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import CONSTRAINTS, to_attribute
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.isa import declarations
from tilewright.hardware.neuron.parameters import Parameter
from tilewright.support.diagnostics import TilewrightError

_Level = TypeVar("_Level", bound=TileOp)


class DeclaredOps(Generic[_Level]):
    """A level's ops for the declared instructions. `module` is where they stand.

    Each is made on first use, since xDSL is slow to define an op and most programs use few.
    """

    def __init__(self, level: type[_Level], module: str) -> None:
        self._level, self._module = level, module
        self._made: dict[type[Instruction], type[_Level]] = {}
        self.named = cache(self._named)
        """The op whose class has this name. It serves as a module's `__getattr__`."""

    def __iter__(self) -> Iterator[type[_Level]]:
        return map(self._make, sorted(declarations(), key=lambda each: each.NAME))

    def of(self, declaration: type[Instruction]) -> type[_Level] | None:
        is_known = declaration in self._made or declaration in declarations()
        return self._make(declaration) if is_known else None

    def listing(self, namespace: Mapping[str, object]) -> Callable[[], list[str]]:
        """A module's `__dir__`, so that completion offers the ops which are not made yet."""
        return lambda: [*namespace, *(_class_name(self._level, each) for each in declarations())]

    def _named(self, name: str) -> type[_Level]:
        # An import asks for `__path__` and for submodules too.
        for declaration in declarations() if name.endswith("Op") else ():
            if _class_name(self._level, declaration) == name:
                return self._make(declaration)
        raise AttributeError(f"module {self._module!r} has no attribute {name!r}")

    def _make(self, declaration: type[Instruction]) -> type[_Level]:
        if declaration not in self._made:
            # If two threads get here, both must return the same class.
            self._made.setdefault(declaration, _op_class(self._level, declaration, self._module))
        return self._made[declaration]


class LevelDialect(Dialect, Generic[_Level]):
    """`nki`, `penguin` or `bir`: its matmuls, its declared ops, and ops that are no instruction."""

    def __init__(
        self,
        name: str,
        matmuls: Sequence[type[_Level]],
        declared: DeclaredOps[_Level],
        others: Sequence[type[Operation]],
        attributes: Sequence[type[Attribute]] = (),
    ) -> None:
        super().__init__(name, list(others), list(attributes))
        self._matmuls, self._declared = {op.DECLARATION: op for op in matmuls}, declared

    @property
    def operations(self) -> Iterator[type[Operation]]:
        return chain(self._matmuls.values(), self._declared, super().operations)

    def op_of(self, declaration: type[Instruction]) -> type[_Level]:
        if (found := self._matmuls.get(declaration) or self._declared.of(declaration)) is None:
            raise TilewrightError(f"has no counterpart in {self.name}")
        return found


def _class_name(level: type[TileOp], declaration: type[Instruction]) -> str:
    return level.op_name(declaration).partition(".")[2].title().replace("_", "") + "Op"


def _op_class(level: type[_Level], declaration: type[Instruction], module: str) -> type[_Level]:
    members: dict[str, Any] = {"__module__": module, "__doc__": declaration.__doc__}
    for parameter in level.stored_parameters(declaration):
        members |= _definitions(parameter, level)
        if parameter.role and (parameter.constant or parameter.is_nullable):
            members["irdl_options"] = (AttrSizedOperandSegments(as_property=True),)
    members |= level.own_members(declaration)
    # xDSL takes a constant only if it is annotated as one.
    members["__annotations__"] = dict.fromkeys(filter(str.isupper, members), ClassVar[object])
    made = cast("type[_Level]", type(_class_name(level, declaration), (level,), members))
    return op_for(declaration, level.op_name(declaration))(made)


def op_for(declaration: type[Instruction], name: str) -> Callable[[type[_Level]], type[_Level]]:
    """Defines a class as a level's op for an instruction."""

    def define(op: type[_Level]) -> type[_Level]:
        op.DECLARATION = declaration
        op.__annotations__["DECLARATION"] = ClassVar[object]
        if declaration.uses_mx():
            op.traits = traits_def(UsesMx())
        return op_named(name)(op)

    return define


def _definitions(parameter: Parameter, level: type[TileOp]) -> Mapping[str, object]:
    name, found = parameter.name, dict[str, object]()
    is_optional = parameter.is_nullable or bool(parameter.role and parameter.constant)
    if parameter.role:
        assert not hasattr(level, name), f"the operand {name} would hide a method"
        found[name] = (opt_operand_def if is_optional else operand_def)(MemRefType)
    if parameter.constant:
        accessor = f"constant_{name}" if parameter.role or hasattr(level, name) else name
        has_default = not is_optional and parameter.default is not MISSING
        default = to_attribute(parameter.default) if has_default else None
        define = opt_prop_def if is_optional else prop_def
        constraint = CONSTRAINTS[parameter.constant]
        found[accessor] = define(constraint, default_value=default, prop_name=name)
    return found
