"""Checks the first call of each kind that a kernel makes, against its instruction's declaration."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING
from enum import Enum
from numbers import Integral, Real
from typing import Any, cast

from tilewright.analysis.objections import Objections
from tilewright.analysis.traces import Form
from tilewright.dialects import nki
from tilewright.frontend.nki.constants import ENUMERATIONS, operator_name
from tilewright.frontend.nki.missing import Missing
from tilewright.frontend.tracing.storage import CallTemplate, ViewType
from tilewright.frontend.tracing.views import StridedView, describe
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, check_engine, verify
from tilewright.hardware.neuron.matmul import SparseMatmul
from tilewright.hardware.neuron.parameters import Constant, Parameter, Role
from tilewright.hardware.neuron.tiles import MAX_PATTERN_COUNT, Tile, check_free_pairs
from tilewright.hardware.strides import checked_pairs, coalesce, innermost_step
from tilewright.support.diagnostics import Location, TilewrightError, alternatives


def make_template(
    op: type[nki.NkiOp],
    arguments: Mapping[str, object],
    location: Location | None,
    generation: Generation,
    objections: Objections,
) -> CallTemplate:
    """`arguments` are those of the Python call. None stands for a parameter's default."""
    parameters = op.DECLARATION.parameters()
    views = {name: value for name, value in arguments.items() if isinstance(value, StridedView)}
    fields: dict[str, Any] = {}
    properties: dict[str, object] = {}
    for name, value in arguments.items():
        if (parameter := parameters.get(name)) is None:
            if name == "engine" and len(op.DECLARATION.ENGINES) > 1:
                continue
            raise TilewrightError(f"has no parameter '{name}'{alternatives(name, parameters)}")
        if name in views and parameter.role:
            view = views[name]
            fields[name] = Tile(name, view.memory, view.element_type, view.shape)
        elif value is None and not parameter.is_required:
            fields[name] = None if parameter.default is MISSING else parameter.default
        else:
            fields[name] = found = _constant(parameter, value, views.values())
            if parameter.is_property and found != parameter.default and found != ():
                properties[name] = found
    instruction = op.DECLARATION(**fields)
    properties = {name: getattr(instruction, name) for name in properties}
    instruction.check_shapes()
    engine, *_ = able = verify(instruction, generation)
    if "engine" not in parameters and (chosen := _choice("engine", arguments.get("engine"))):
        check_engine(chosen, able, generation)
        engine, properties["engine"] = Engine(chosen), chosen
    view_types = {name: view_type_of(view) for name, view in views.items()}
    dst_step = next((innermost_step(view_types[t.name].pairs) for t in instruction.outputs), None)
    for objection in instruction.objections(engine, generation, dst_step):
        objections.add(f"'{op.name}' op {objection}", location)
    try:  # A call is not lowered, so this is its only sight of BIR's rules.
        if isinstance(instruction, SparseMatmul):
            instruction.check_even_result()
        for name, view_type in view_types.items() if engine is not Engine.DMA else ():
            if view_type.site.memory.is_on_chip:
                check_free_pairs(name, coalesce(view_type.pairs[1:], MAX_PATTERN_COUNT))
    except TilewrightError as error:
        objections.add(f"'{op.name}' op {error.diagnostic.message}", location)
    reads, writes = list[int](), list[tuple[int, bool]]()
    for at, (name, view) in enumerate(views.items()):
        if (role := instruction.role(parameters[name])) is Role.IN:
            reads.append(at)
        elif view.storage.site.contents:
            raise TilewrightError(f"writes to {view.name}, which is a constant")
        else:
            writes.append((at, role is Role.OUT and view.covers_storage()))
    form = Form(op, instruction, engine, tuple(views), properties, location)
    return CallTemplate(form, list(view_types.values()), reads, writes)


def view_type_of(view: StridedView) -> ViewType:
    return ViewType(view.storage.site, view.element_type, view.shape, view.strides)


def _constant(parameter: Parameter, value: Any, views: Iterable[StridedView]) -> object:
    """An argument as its declaration holds it."""
    name, constant = parameter.name, parameter.constant
    if constant is None or (parameter.role and not _is_number(value)):
        expected = "a tensor or a number" if constant else "a tensor"
        raise TilewrightError(f"{name} is {describe(value)}, expected {expected}")
    if value is None or isinstance(value, StridedView):
        expected = "a value" if value is None else "a constant"
        raise TilewrightError(f"{name} is {describe(value)}, expected {expected}")
    try:
        match constant:
            case Constant.FLAG:
                return bool(value)
            case Constant.NUMBER:
                is_float = _is_number(value) and not _is_integer(value)
                return float(value) if is_float else _integer(value)
            case Constant.INTEGER:
                return _integer(value)
            case Constant.INTEGERS:
                return tuple(map(_integer, value))
            case Constant.PAIRS:
                return checked_pairs([tuple(map(_integer, pair)) for pair in value])
            case Constant.AXES:
                axes = map(_integer, [value] if _is_integer(value) else value)
                return tuple(axis + [*views][1].ndim if axis < 0 else axis for axis in axes)
            case Constant.OPERATOR:
                return _operator(name, value)
            case Constant.CHOICE:
                return _choice(name, value) or next(iter(ENUMERATIONS[name])).name
            case Constant.HINT:
                return _hint(value)
    except (TypeError, OverflowError):
        raise TilewrightError(f"cannot take {value!r} as {name}") from None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real)


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and -(2**63) <= int(value) < 2**63


def _integer(value: Any) -> int:
    if not _is_integer(value):
        raise TypeError
    return int(value)


def _operator(name: str, function: Any) -> str:
    """The name of one of `nki.language`'s functions, or of NumPy's."""
    if isinstance(function, Missing):
        function.refuse()
    if not (callable(function) and hasattr(function, "__name__")):
        raise TilewrightError(
            f"{name} is {describe(function)}, expected an operator such as nl.add"
        )
    return operator_name(function)


def _choice(name: str, given: Any) -> str | None:
    """The name of an enumeration's member, or None for its first, which is the default."""
    default, *others = kind = ENUMERATIONS[name]
    if given in (None, "", default):
        return None
    if given not in others:
        raise TilewrightError(
            f"{name} is {describe(given)}, expected a member of nisa.{kind.__name__}"
        )
    return kind(given).name


def _hint(value: object) -> object:
    """In a form that can be hashed, and that names nothing of the front end."""
    if isinstance(value, list | tuple):
        return tuple(map(_hint, cast(Iterable[object], value)))
    if isinstance(value, Enum):
        return value.name
    return value if isinstance(value, Real) else repr(value)
