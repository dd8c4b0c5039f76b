"""The operators of the Vector engine and the functions of the Scalar engine, by name."""

from collections.abc import Sequence

from tilewright.hardware.neuron.tiles import Tile
from tilewright.support.diagnostics import TilewrightError, alternatives, one_of

BITWISE_OPERATORS = ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
ARITHMETIC_OPERATORS = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "power", "abs_max", "abs_min"),
    *COMPARISONS,
    *("logical_and", "logical_or", "logical_xor"),
)
BINARY_OPERATORS = (*ARITHMETIC_OPERATORS, *BITWISE_OPERATORS)
"""Each means what NumPy's does. `abs_max` and `abs_min` give the larger and smaller magnitude."""

REDUCTIONS = (
    *("add", "subtract", "multiply", "maximum", "minimum", "abs_max", "abs_min"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
)

ACTIVATIONS = (
    *("copy", "abs", "sign", "square", "sqrt", "rsqrt", "reciprocal", "exp", "log"),
    *("sin", "arctan", "tanh", "erf", "erf_dx", "relu", "sigmoid", "softplus", "mish"),
    *("silu", "silu_dx", "gelu", "gelu_dx", "gelu_apprx_tanh"),
    *("gelu_apprx_sigmoid", "gelu_apprx_sigmoid_dx"),
)
"""A name that ends in `_dx` is the derivative of the one before it."""


def check_operator(operator: str, known: Sequence[str]) -> None:
    if operator in known:
        return
    if operator in (*BINARY_OPERATORS, *ACTIVATIONS):
        raise TilewrightError(f"does not take the operator '{operator}', expected {one_of(known)}")
    raise TilewrightError(f"has the unknown operator '{operator}'{alternatives(operator, known)}")


def check_bitwise_types(operator: str, tiles: Sequence[Tile]) -> None:
    types = [tile.element_type for tile in tiles]
    if operator in BITWISE_OPERATORS and (len(set(types)) > 1 or types[0].is_float):
        raise TilewrightError(
            f"has operands of {', '.join(map(str, types))}, "
            f"expected one integer type for {operator}"
        )
