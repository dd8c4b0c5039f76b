"""Checks the first call of each kind that a kernel makes, by building its op and verifying it."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute, Block
from xdsl.irdl import OptionalDef

from tilewright.dialects import nki
from tilewright.dialects.architecture import set_architecture
from tilewright.frontend.tracing.storage import Layout, Step
from tilewright.frontend.tracing.views import StridedView, describe
from tilewright.hardware.neuron.instructions import Engine
from tilewright.support.diagnostics import Location, TilewrightError, located


def make_step(
    kind: type[nki.NkiOp], arguments: Mapping[str, object], location: Location | None, arch: str
) -> Step:
    """A view among `arguments` is an operand, None is left out, and the rest are properties."""
    views = {name: value for name, value in arguments.items() if isinstance(value, StridedView)}
    layouts = {name: layout_of(view) for name, view in views.items()}
    with located(None, f"'{kind.name}' op "):
        _check_kinds(kind, arguments)
        given = {n: v for n, v in arguments.items() if n not in views and v is not None}
        properties = {name: _property(kind, name, value) for name, value in given.items()}
        instruction = _verified(kind, layouts, properties, arch).instruction()
    overwrites = instruction.replaces_dst and views["dst"].covers_storage()
    return Step(kind, layouts, properties, location, overwrites, Engine.DMA in instruction.ENGINES)


def layout_of(view: StridedView) -> Layout:
    return Layout(view.storage.family, view.element_type, view.shape, view.strides)


def _check_kinds(kind: type[nki.NkiOp], arguments: Mapping[str, object]) -> None:
    operands, properties = kind.declared_operands(), kind.get_irdl_definition().properties
    for name, value in arguments.items():
        if isinstance(value, StridedView):
            expected = None if name in operands else "a constant"
        elif name not in operands:
            is_needed = properties[name].default_value is None and not isinstance(
                properties[name], OptionalDef
            )
            expected = "a value" if value is None and is_needed else None
        elif value is None and operands[name]:
            expected = None
        elif name in properties:
            expected = None if isinstance(value, Real) else "a tensor or a number"
        else:
            expected = "a tensor"
        if expected:
            raise TilewrightError(f"{name} is {describe(value)}, expected {expected}")


def _property(kind: type[nki.NkiOp], name: str, value: object) -> Attribute:
    allowed = kind.get_irdl_definition().properties[name].constr
    # Where a number is wanted, True is 1. As an i1 it would be -1.
    is_number = isinstance(value, bool) and allowed.verifies(IntegerAttr(1, i64))
    if not allowed.verifies(found := _attribute(name, int(value is True) if is_number else value)):
        raise TilewrightError(f"cannot take {value!r} as {name}")
    return found


def _attribute(name: str, value: object) -> Attribute:
    match value:
        case bool():
            return BoolAttr.from_bool(value)
        case str():
            return StringAttr(value)
        case Integral() if -(2**63) <= int(value) < 2**63:
            return IntegerAttr(int(value), i64)
        case Real():
            return FloatAttr(float(value), f64)
        case list() | tuple():
            return ArrayAttr(_attribute(name, item) for item in cast(Sequence[object], value))
        case _:
            raise TilewrightError(f"{name} holds {describe(value)}, expected a constant")


def _verified(
    kind: type[nki.NkiOp],
    layouts: Mapping[str, Layout],
    properties: Mapping[str, Attribute],
    arch: str,
) -> nki.NkiOp:
    types = [each.family.memref(each.shape, each.element_type) for each in layouts.values()]
    op = kind.assemble(dict(zip(layouts, Block(arg_types=types).args, strict=True)), (), properties)
    set_architecture(ModuleOp([op]), arch)
    op.check()
    return op
