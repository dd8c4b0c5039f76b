"""The values of `--input`, and seeded random data for the arguments that have none."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, IntegerType, MemRefType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.element_types import ELEMENT_TYPES, F32, ElementType
from tilewright.hardware.neuron.matmul import COMPRESS_RATIOS, TAG_TYPE
from tilewright.hardware.neuron.sparsity import random_tag_words
from tilewright.hardware.numerics import Array, cast, storage_dtype
from tilewright.interpreter.arguments import convert
from tilewright.interpreter.executable import check_argument_count, describe_argument
from tilewright.interpreter.memory import check_array_shape
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.locations import location_of
from tilewright.tools.arrays import FORMS, is_array_reference, load_array

_SHAPED_TYPE = re.compile(r"((?:[0-9]{1,18}x)*)(\w+)")
_RANDOM_INTEGER_LIMIT = 16


def arguments_for(function: func.FuncOp, inputs: Sequence[str], seed: int) -> list[object]:
    """One value for each of the function's arguments. `inputs` gives the first ones."""
    if len(inputs) > len(function.args):
        check_argument_count(function, len(inputs))
    ratio = _smallest_ratio(function)
    arguments: list[object] = []
    for position, parameter in enumerate(function.args):
        random = _RandomData(np.random.default_rng([seed, position]), ratio)
        with located(location_of(function), f"{describe_argument(function, position)} "):
            if position < len(inputs):
                arguments.append(_parse(inputs[position], random))
            else:
                arguments.append(random.value(parameter.type))
    return arguments


def _smallest_ratio(function: func.FuncOp) -> int:
    """How many lanes every sparse matmul in the function is sure to feed."""
    ratios = (op.properties.get("compress_ratio") for op in function.walk())
    return min(
        (
            ratio.value.data if isa(ratio, IntegerAttr) else min(COMPRESS_RATIOS)
            for ratio in ratios
            if ratio is not None
        ),
        default=max(COMPRESS_RATIOS),
    )


@dataclass(frozen=True)
class _RandomData:
    generator: np.random.Generator
    ratio: int

    def value(self, declared: Attribute) -> object:
        if isa(declared, IntegerType | IndexType):
            is_boolean = isa(declared, IntegerType) and declared.bitwidth == 1
            return int(self.generator.integers(2 if is_boolean else _RANDOM_INTEGER_LIMIT))
        if not isa(declared, MemRefType):
            return self.array((), element_type_of(declared))
        if DYNAMIC_INDEX in declared.get_shape():
            raise TilewrightError(f"is a {declared}, expected an --input that gives its shape")
        return self.array(declared.get_shape(), element_type_of(declared.element_type))

    def array(self, shape: tuple[int, ...], element_type: ElementType) -> Array:
        check_array_shape(shape)
        if element_type.is_float:
            values = self.generator.standard_normal(shape or 1, np.float32)
            return cast(values, F32, element_type).reshape(shape)
        if element_type is TAG_TYPE:
            return random_tag_words(shape, self.ratio, self.generator)
        integers = self.generator.integers(_RANDOM_INTEGER_LIMIT, size=shape, dtype=np.uint8)
        return integers.astype(storage_dtype(element_type))


def _parse(text: str, random: _RandomData) -> object:
    if is_array_reference(text):
        prefix, _, reference = text.partition("=")
        if reference and prefix in ELEMENT_TYPES:
            return convert(load_array(reference), ELEMENT_TYPES[prefix])
        return load_array(text)
    if (match := _SHAPED_TYPE.fullmatch(text)) and match[2] in ELEMENT_TYPES:
        return random.array(tuple(map(int, match[1].split("x")[:-1])), ELEMENT_TYPES[match[2]])
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    raise TilewrightError(
        f"is given '{text}', expected {FORMS}, a number, or a type such as 128x512xbf16"
    )
