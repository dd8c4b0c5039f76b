"""Indices, bounds and conditions as Python expressions."""

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation
from xdsl.ir.affine import AffineConstraintKind

from tilewright.analysis.control import Bound
from tilewright.analysis.indices import Atom, Axis, Index, Quotient, Remainder, index_of, indices_of
from tilewright.dialects.upstream.affine.arithmetic import MaxOp
from tilewright.frontend.printing.names import Names

_OF_INDICES = {
    "arith.muli": "{} * {}",
    "arith.floordivsi": "{} // {}",
    "arith.divui": "{} // {}",
    "arith.remui": "{} % {}",
    "arith.ceildivsi": "-(-{} // {})",
    "arith.ceildivui": "-(-{} // {})",
    "arith.divsi": "{0} // {1} if {0} * {1} >= 0 else -(-{0} // {1})",
    "arith.remsi": "{0} % {1} if {0} * {1} >= 0 else -(-{0} % {1})",
    "arith.minsi": "min({}, {})",
    "arith.maxsi": "max({}, {})",
    "arith.shli": "{} << {}",
    "arith.shrsi": "{} >> {}",
}
_OF_BITS = {
    "arith.andi": "{} & {}",
    "arith.ori": "{} | {}",
    "arith.select": "{1} if {0} else {2}",
}
_SIGNED_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_RELATIONS = {
    AffineConstraintKind.ge: ">=",
    AffineConstraintKind.le: "<=",
    AffineConstraintKind.eq: "==",
}


def index_text(index: Index, names: Names) -> str:
    terms = sorted(index.terms.items(), key=lambda term: term[1] < 0)
    parts = [(factor, _atom(atom, names), atom) for atom, factor in terms]
    text = ""
    for factor, name, atom in parts:
        # Python's minus binds tighter than its division.
        if isinstance(atom, Quotient | Remainder) and factor != 1:
            name = f"({name})"
        text += (" - " if factor < 0 else " + ") + name + (f" * {abs(factor)}" * (abs(factor) > 1))
    if index.constant or not text:
        text += f" {'-' if index.constant < 0 else '+'} {abs(index.constant)}"
    return text[3:] if text.startswith(" + ") else f"-{text[3:]}"


def _atom(atom: Atom, names: Names) -> str:
    assert not isinstance(atom, Axis)
    if isinstance(atom, Quotient | Remainder):
        operator = "//" if isinstance(atom, Quotient) else "%"
        return f"{_grouped(atom.operand, names)} {operator} {atom.divisor}"
    return names[atom]


def _grouped(index: Index, names: Names) -> str:
    return text if (text := index_text(index, names)).replace("_", "").isalnum() else f"({text})"


def bound_text(bound: Bound, extreme: str, names: Names) -> str:
    texts = [index_text(index, names) for index in indices_of(bound)]
    return texts[0] if len(texts) == 1 else f"{extreme}({', '.join(texts)})"


def condition_text(op: affine.IfOp, names: Names) -> str:
    sides = zip(indices_of(Bound.of_condition(op)), op.condition.data.constraints, strict=True)
    tests = (
        f"{index_text(side - side.constant, names)} {_RELATIONS[found.kind]} {-side.constant}"
        for side, found in sides
    )
    return " and ".join(tests) or "True"


def definition_text(op: Operation, names: Names) -> str | None:
    """The value of an integer op that is not affine, if Python can say it."""
    if isinstance(op, affine.MinOp | MaxOp):
        return bound_text(Bound(op.map.data, op.operands), op.name.removeprefix("affine."), names)
    template = _OF_BITS.get(op.name)
    # Narrower integers wrap around, which Python's do not.
    if all(isinstance(operand.type, IndexType) for operand in op.operands):
        template = _OF_INDICES.get(op.name, template)
        if isinstance(op, arith.CmpiOp) and op.predicate.value.data < len(_SIGNED_COMPARISONS):
            template = f"{{}} {_SIGNED_COMPARISONS[op.predicate.value.data]} {{}}"
    return template and template.format(*(_grouped(index_of(o), names) for o in op.operands))
