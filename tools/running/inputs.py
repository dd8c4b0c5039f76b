"""The values of `--input`, and seeded random data for the arguments that have none."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import prod

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, IntegerType, MemRefType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from tilewright.dialects.fixed_arguments import fixed_value
from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.element_types import BF16, E8M0, ELEMENT_TYPES, F32, I1, ElementType
from tilewright.hardware.mx.formats import MX_FORMATS, MX_LANES, SCALE_BIAS
from tilewright.hardware.mx.numerics import quantize
from tilewright.hardware.neuron.matmul import COMPRESS_RATIOS, TAG_TYPE
from tilewright.hardware.neuron.sparsity import random_tag_words
from tilewright.hardware.numerics import Array, cast, element_type_for, encode, storage_dtype
from tilewright.interpreter.arguments import (
    Deferred,
    check_argument_count,
    convert,
    describe_argument,
)
from tilewright.interpreter.memory import check_array_shape
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.locations import location_of
from tilewright.tools.formats.arrays import FORMS, is_array_reference, load_array
from tilewright.tools.running.random_data import random_indices

_SHAPED_TYPE = re.compile(r"((?:[0-9]{1,18}x)*)(\w+)")
_RANDOM_INTEGER_LIMIT = 16
_NARROWED = {
    "float64": "float32",
    "int64": "int32",
    "uint64": "uint32",
    "bool": "uint8",
    "float8_e8m0fnu": "uint8",
}


def arguments_for(
    function: func.FuncOp, inputs: Sequence[str], seed: int, is_deferred: bool = False
) -> list[object]:
    """One value for each of the function's arguments. `inputs` gives the first ones.

    With `is_deferred`, a random array is made only if the run reads it.
    """
    return list(_arguments(function, inputs, seed, is_deferred))


def given_arguments(function: func.FuncOp, inputs: Sequence[str]) -> list[object]:
    """The arguments that `inputs` gives, for their sizes."""
    return list(islice(_arguments(function, inputs, 0, is_deferred=True), len(inputs)))


def _arguments(
    function: func.FuncOp, inputs: Sequence[str], seed: int, is_deferred: bool
) -> Iterator[object]:
    if len(inputs) > len(function.args):
        check_argument_count(function, len(inputs))
    ratio = _smallest_ratio(function)
    for position, parameter in enumerate(function.args):
        random = _RandomData(np.random.default_rng([seed, position]), ratio, is_deferred)
        with located(location_of(function), f"{describe_argument(function, position)} "):
            if position < len(inputs):
                value = _parse(inputs[position], random)
            elif (fixed := fixed_value(parameter)) is not None:
                value = fixed
            elif (value := random_indices(function, parameter, random.generator)) is None:
                value = random.value(parameter.type)
        yield value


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
    is_deferred: bool

    def value(self, declared: Attribute) -> object:
        if isa(declared, IntegerType | IndexType):
            is_boolean = isa(declared, IntegerType) and declared.bitwidth == 1
            return int(self.generator.integers(2 if is_boolean else _RANDOM_INTEGER_LIMIT))
        if not isa(declared, MemRefType):
            return self.array((), element_type_of(declared))
        if DYNAMIC_INDEX in declared.get_shape():
            raise TilewrightError(f"is a {declared}, expected an --input that gives its shape")
        return self.array(declared.get_shape(), element_type_of(declared.element_type))

    def array(self, shape: tuple[int, ...], element_type: ElementType) -> Array | Deferred:
        check_array_shape(shape)
        make = partial(self._make, shape, element_type)
        return Deferred(shape, make) if self.is_deferred and shape else make()

    def _make(self, shape: tuple[int, ...], element_type: ElementType) -> Array:
        if element_type.is_float:
            values = self.generator.standard_normal(shape or 1, np.float32)
            values = cast(values, F32, element_type).reshape(shape)
            return encode(values, BF16) if element_type is BF16 and shape else values
        if element_type in MX_FORMATS:
            values = self.generator.standard_normal((prod(shape), MX_LANES), np.float32)
            return quantize(values, MX_FORMATS[element_type].name)[0].reshape(shape)
        if element_type is E8M0:
            return self.generator.integers(SCALE_BIAS - 12, SCALE_BIAS - 8, shape, np.uint8)
        if element_type is TAG_TYPE:
            return random_tag_words(shape, self.ratio, self.generator)
        limit = 2 if element_type is I1 else _RANDOM_INTEGER_LIMIT
        integers = self.generator.integers(limit, size=shape, dtype=np.uint8)
        return integers.astype(storage_dtype(element_type))


def kernel_element_type(array: Array) -> ElementType:
    """The type that a Python kernel sees. Trainium has none of 64 bits, so those are narrowed."""
    dtype = array.dtype.newbyteorder("=")
    found = element_type_for(np.dtype(_NARROWED.get(dtype.name, dtype)))
    if found is None:
        raise TilewrightError(f"holds {array.dtype}, expected floats or integers")
    return found


def type_of_input(text: str) -> tuple[tuple[int, ...], ElementType] | None:
    """The shape and type that a Python kernel sees, if the text stands for a tensor."""
    if not is_array_reference(text):
        return found if (found := _shaped_type(text)) and found[0] else None
    given, reference = _split_type(text)
    array = load_array(reference)
    return array.shape, given or kernel_element_type(array)


def _split_type(text: str) -> tuple[ElementType | None, str]:
    prefix, _, reference = text.partition("=")
    is_typed = reference and prefix in ELEMENT_TYPES
    return (ELEMENT_TYPES[prefix], reference) if is_typed else (None, text)


def _shaped_type(text: str) -> tuple[tuple[int, ...], ElementType] | None:
    if (match := _SHAPED_TYPE.fullmatch(text)) and match[2] in ELEMENT_TYPES:
        return tuple(map(int, match[1].split("x")[:-1])), ELEMENT_TYPES[match[2]]
    return None


def _parse(text: str, random: _RandomData) -> object:
    if is_array_reference(text):
        given, reference = _split_type(text)
        return convert(load_array(reference), given) if given else load_array(reference)
    if shaped := _shaped_type(text):
        return random.array(*shaped)
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    raise TilewrightError(
        f"is given '{text}', expected {FORMS}, a number, or a type such as 128x512xbf16"
    )
