"""Finds the engines' own functions in the formulas that frameworks write for them.

Equal parts are shared first, so that a formula's uses of `x` are one node. A formula is taken only
if its constants are the function's to float32's precision, or are what a framework writes for them.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import zip_longest
from math import inf, isclose, pi, sqrt

from xdsl.ir import Operation

from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.element_types import BF16, F16, F32, ElementType
from tilewright.hardware.neuron.isa.selection import FP32_MIN
from tilewright.passes.linalg.expressions import (
    Apply,
    Expression,
    Reduction,
    RoughConstant,
    applied,
    nodes_of,
    rebuilt,
    rounded_to,
)

_SLOPE, _CUBIC = sqrt(2 / pi), 0.044715
_GATES: Mapping[str, tuple[str, float, Sequence[float]]] = {
    "sigmoid": ("silu", 1.0, (0, 1)),
    "1 + erf": ("gelu", 2.0, (0, sqrt(0.5))),
    "erfc": ("gelu", 2.0, (0, -sqrt(0.5))),
    "1 + tanh": ("gelu_apprx_tanh", 2.0, (0, _SLOPE, 0, _CUBIC * _SLOPE)),
}
"""`x * gate(p(x))` is a function of `x` times a constant, if `p` has these coefficients."""
_CONSTANTS = {**{c: c for c in (_SLOPE, _CUBIC, sqrt(0.5), sqrt(2))}, sqrt(7 / 11): _SLOPE}
"""GELU's, as they are written and as they are meant. torch-mlir has 22/7 for pi."""
_DEEPEST_PRODUCT, _DEEPEST_POLYNOMIAL = 3, 6


def simplified(expression: Expression) -> Expression:
    normal = rebuilt(_shared(expression), _normalising)
    return _shared(rebuilt(normal, lambda _, node: _rewritten(node)))


def _shared(expression: Expression) -> Expression:
    shared: dict[object, Expression] = {}

    def key(operand: Expression) -> object:
        if isinstance(operand, RoughConstant):
            return operand.use
        return repr(operand) if isinstance(operand, float) else operand

    def share(_: Expression, node: Expression) -> Expression:
        if not isinstance(node, Apply):
            return node
        return shared.setdefault((node.function, *map(key, node.operands)), node)

    return rebuilt(expression, share)


def marked(value: Expression, op: Operation, position: int) -> Expression:
    """An operand of an op in a body, as a `RoughConstant` if it may be one."""
    if isinstance(value, float):
        held = element_type_of(op.operand_types[position])
        for written, exact in _CONSTANTS.items():
            is_rough = held in (BF16, F16) or (held is F32 and written != exact)
            if is_rough and value == rounded_to(held, written):
                return RoughConstant.of(value, exact, (op, position))
    return value


def restored_constants(expression: Expression) -> dict[tuple[Operation, int], float]:
    """The rough constants of its GELUs, each with the value that the activation has."""

    def rough(whole: Expression) -> dict[tuple[Operation, int], float]:
        operands = (x for node in nodes_of(whole) if isinstance(node, Apply) for x in node.operands)
        return {x.use: x.exact for x in operands if isinstance(x, RoughConstant)}

    found: dict[tuple[Operation, int], float] = {}
    for node in nodes_of(_shared(expression)) if rough(expression) else ():
        left = rough(next(_gated(node), node))
        found |= {use: exact for use, exact in rough(node).items() if use not in left}
    return found


def with_constants(expression: Expression, uses: Container[tuple[Operation, int]]) -> Expression:
    """With these exact, wherever else their terms are used, as they are in GELU's gradient."""

    def exact(x: Expression) -> Expression:
        if isinstance(x, RoughConstant) and x.use in uses:
            return RoughConstant.of(x.exact, x.exact, x.use)
        return x

    def rule(_: Expression, node: Expression) -> Expression:
        if not isinstance(node, Apply):
            return node
        return applied(node.function, *map(exact, node.operands))

    return rebuilt(expression, rule)


def is_softmax(expression: Expression) -> bool:
    match simplified(expression):
        case Apply("multiply", (Apply("exp"), Apply("reciprocal"))):
            return True
        case _:
            return False


def _normalising(_: Expression, node: Expression) -> Expression:
    """A softmax's divisor needs none of a division's care for tiny ones."""
    match node:
        case Apply("divide", (a, divisor)) if _has_one_among_its_terms(divisor):
            return applied("multiply", a, applied("reciprocal", divisor))
        case Apply("select", (is_hidden, zero, weights)) if repr(zero) == "0.0":
            return _safe_softmax(is_hidden, weights) or node
        case _:
            return node


def _safe_softmax(is_hidden: Expression, weights: Expression) -> Expression | None:
    """PyTorch gives 0 for a row that is all minus infinity. That takes no pass over the row."""
    match is_hidden, weights:
        case (
            Apply(Reduction("logical_and"), (Apply("equal", (x, low)),)),
            Apply(
                "multiply",
                (
                    Apply("exp", (Apply("subtract", (same, peak)),)) as terms,
                    Apply("reciprocal", (Apply(Reduction("add") as total, (summed,)),)),
                ),
            ),
        ) if low == -inf and same == x and summed is terms and _is_maximum(peak, x):
            # Neither bound changes any other row, whose greatest term is 1.
            terms = applied("exp", applied("subtract", x, applied("maximum", peak, FP32_MIN)))
            divisor = applied("maximum", applied(total, terms), 0.5)
            return applied("multiply", terms, applied("reciprocal", divisor))
        case _:
            return None


def _has_one_among_its_terms(total: Expression) -> bool:
    match total:
        case Apply(ElementType(), (inner,)):
            return _has_one_among_its_terms(inner)
        case Apply(Reduction("add"), (Apply("exp", (Apply("subtract", (x, peak)),)),)):
            return _is_maximum(peak, x)
        case _:
            return False


def _is_maximum(peak: Expression, x: Expression) -> bool:
    return isinstance(peak, Apply) and (peak.function, peak.operands) == (
        Reduction("maximum"),
        (x,),
    )


def _rewritten(node: Expression) -> Expression:
    match node:
        case Apply("integer", (value,)):
            return value
        case Apply("power", (x, 2.0)):
            return applied("multiply", x, x)
        case Apply("select", (Apply("equal", (Apply("less_equal", (x, 0.0)), 0.0)), y, 0.0)) if (
            x == y and repr(node.operands[2]) == "0.0"
        ):
            return applied("maximum", x, 0.0)
        case Apply(Reduction("logical_and"), (Apply("equal", (x, float(low))),)) if low == -inf:
            return applied("equal", _rewritten(applied(Reduction("maximum"), x)), low)
        # What keeps the order is done to the maximum alone, and so may fold into a later step.
        case Apply(Reduction("maximum") as greatest, (Apply("multiply", (x, float(c))),)) if (
            0 < c < inf
        ):
            return applied("multiply", _rewritten(applied(greatest, x)), c)
        case Apply(Reduction("maximum") as greatest, (Apply(ElementType() as to, (x,)),)) if to in (
            BF16,
            F16,
        ):
            return applied(to, _rewritten(applied(greatest, x)))
        case Apply("divide", (a, divisor)) if found := _after_one(divisor, "exp"):
            return _rewritten(applied("multiply", a, applied("sigmoid", _negated(found[0]))))
        case Apply("multiply"):
            return next(_gated(node), node)
        case _:
            return node


def _negated(node: Expression) -> Expression:
    match node:
        case Apply("multiply", (x, -1.0)):
            return x
        case _:
            return applied("multiply", node, -1.0)


def _after_one(node: Expression, function: str) -> Sequence[Expression]:
    """The operands of the function, if this is 1 plus that."""
    match node:
        case Apply("add", (1.0, Apply() as call) | (Apply() as call, 1.0)):
            return call.operands if call.function == function else ()
        case _:
            return ()


def _gated(product: Expression) -> Iterator[Expression]:
    for depth in range(1, _DEEPEST_PRODUCT + 1):
        for x in _factors(product, None, depth):
            factors = _factors(product, x, _DEEPEST_PRODUCT)
            for gate in () if isinstance(x, float) else factors:
                if found := _function_of(gate, x):
                    others = [*factors]
                    for used in (x, gate):
                        others.remove(used)
                    constants = [each for each in others if isinstance(each, float)]
                    rest = [each for each in others if not isinstance(each, float)]
                    times = partial(applied, "multiply")
                    scale = reduce(times, constants, found[1])
                    yield reduce(times, [scale, *rest], applied(found[0], x))


def _factors(node: Expression, whole: Expression | None, depth: int) -> list[Expression]:
    if depth and isinstance(node, Apply) and node.function == "multiply" and node is not whole:
        return [factor for each in node.operands for factor in _factors(each, whole, depth - 1)]
    return [node]


def _function_of(gate: Expression, x: Expression) -> tuple[str, float] | None:
    for name, (function, scale, expected) in _GATES.items():
        direct = gate.operands if isinstance(gate, Apply) and gate.function == name else ()
        for argument in _after_one(gate, name[4:]) if name.startswith("1 + ") else direct:
            pairs = zip_longest(
                _polynomial(argument, x, _DEEPEST_POLYNOMIAL), expected, fillvalue=0
            )
            if all(isclose(a, b, rel_tol=2**-22) for a, b in pairs):
                return function, scale
    return None


def _polynomial(node: Expression, x: Expression, depth: int) -> Sequence[float]:
    """Its coefficients in `x`, the lowest first, or none if it is no polynomial."""
    if isinstance(node, RoughConstant):
        return [node.exact]
    if node == x or isinstance(node, float):
        return [node] if isinstance(node, float) else [0, 1]
    if not (depth and isinstance(node, Apply) and len(node.operands) == 2):
        return ()
    a, b = (_polynomial(each, x, depth - 1) for each in node.operands)
    if a and b and node.function == "add":
        return [p + q for p, q in zip_longest(a, b, fillvalue=0)]
    if a and b and node.function == "multiply":
        terms = [(i + j, p * q) for i, p in enumerate(a) for j, q in enumerate(b)]
        return [sum(term for at, term in terms if at == n) for n in range(len(a) + len(b) - 1)]
    return [p / b[0] for p in a] if node.function == "divide" and len(b) == 1 and b[0] else ()
