"""The types in which a product's operands reach the Tensor engine."""

from typing import Literal, TypeAlias

from tilewright.hardware.element_types import (
    BF16,
    F8E4M3,
    F8E4M3FN,
    F16,
    F32,
    F64,
    FP8_TYPES,
    TF32,
    ElementType,
)
from tilewright.hardware.mx.formats import E4M3
from tilewright.hardware.neuron.generations import Generation
from tilewright.support.diagnostics import TilewrightError

Precision: TypeAlias = Literal["keep", "f32", "tf32", "bf16", "fp8", "mxfp8"]

MXFP8 = E4M3
"""What `operands=mxfp8` quantises to, by way of bf16."""

OPERANDS_CHANGED = "this product's operands are"
"""How the remark about a conversion begins."""

_NAMED = {"f32": F32, "tf32": TF32, "bf16": BF16, "mxfp8": MXFP8.packed}
_HOLDS = {
    F32: (TF32, BF16, F16, *FP8_TYPES),
    TF32: (BF16, F16, *FP8_TYPES),
    BF16: FP8_TYPES,
    F16: FP8_TYPES,
}


def holds(wide: ElementType, narrow: ElementType) -> bool:
    """Whether every value of one type is a value of the other."""
    return wide is narrow or narrow in _HOLDS.get(wide, ())


def rounded_type(
    a: ElementType, b: ElementType, result: ElementType, asked: Precision, generation: Generation
) -> ElementType | None:
    """What the operands are to be converted to, if anything."""
    if asked == "fp8":
        return F8E4M3FN if F8E4M3FN in generation.matmul_input_types else F8E4M3
    if asked != "keep":
        return _NAMED[asked]
    if unfit := [found for found in (a, b, result) if found is F64 or not found.is_float]:
        raise TilewrightError(
            f"it is in {unfit[0]}, which the Tensor engine lacks; "
            "operands=f32 would round the operands and sum in f32"
        )
    # A linalg product converts its operands to the type of its result.
    return None if holds(result, a) and holds(result, b) else result


def tile_types(
    a: ElementType, b: ElementType, generation: Generation
) -> tuple[ElementType, ElementType]:
    """The narrowest that the Tensor engine can pair, and that lose nothing."""
    if wide := next((found for found in (F32, TF32) if found in (a, b)), None):
        return wide, wide
    if F8E4M3FN in (a, b) and (F8E4M3 in (a, b) or F8E4M3FN not in generation.matmul_input_types):
        return BF16 if a is F8E4M3FN else a, BF16 if b is F8E4M3FN else b
    return a, b
