"""The values of `--input`, and seeded random data for the arguments that have none."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType, MemRefType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.element_types import ELEMENT_TYPES, F32, ElementType
from tilewright.hardware.neuron.matmul import TAG_TYPE
from tilewright.hardware.neuron.sparsity import TWO_LANE_WORD_MASK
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
    arguments: list[object] = []
    for position, parameter in enumerate(function.args):
        generator = np.random.default_rng([seed, position])
        with located(location_of(function), f"{describe_argument(function, position)} "):
            if position < len(inputs):
                arguments.append(_parse(inputs[position], generator))
            else:
                arguments.append(_random_for(parameter.type, generator))
    return arguments


def _parse(text: str, generator: np.random.Generator) -> object:
    if is_array_reference(text):
        prefix, _, reference = text.partition("=")
        if reference and prefix in ELEMENT_TYPES:
            return convert(load_array(reference), ELEMENT_TYPES[prefix])
        return load_array(text)
    if (match := _SHAPED_TYPE.fullmatch(text)) and match[2] in ELEMENT_TYPES:
        shape = tuple(map(int, match[1].split("x")[:-1]))
        return _random(shape, ELEMENT_TYPES[match[2]], generator)
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    raise TilewrightError(
        f"is given '{text}', expected {FORMS}, a number, or a type such as 128x512xbf16"
    )


def _random_for(declared: Attribute, generator: np.random.Generator) -> object:
    if isa(declared, IntegerType | IndexType):
        is_boolean = isa(declared, IntegerType) and declared.bitwidth == 1
        return int(generator.integers(2 if is_boolean else _RANDOM_INTEGER_LIMIT))
    if not isa(declared, MemRefType):
        return _random((), element_type_of(declared), generator)
    if DYNAMIC_INDEX in declared.get_shape():
        raise TilewrightError(f"is a {declared}, expected an --input that gives its shape")
    return _random(declared.get_shape(), element_type_of(declared.element_type), generator)


def _random(
    shape: tuple[int, ...], element_type: ElementType, generator: np.random.Generator
) -> Array:
    check_array_shape(shape)
    if element_type.is_float:
        values = generator.standard_normal(shape or 1, np.float32)
        return cast(values, F32, element_type).reshape(shape)
    if element_type is TAG_TYPE:
        return generator.integers(2**16, size=shape, dtype=np.uint16) & TWO_LANE_WORD_MASK
    return generator.integers(_RANDOM_INTEGER_LIMIT, size=shape).astype(storage_dtype(element_type))
