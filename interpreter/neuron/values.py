"""Each instruction's arithmetic, written once for all levels."""

from collections.abc import Callable
from functools import singledispatch
from itertools import compress

import numpy as np

from tilewright.hardware.element_types import F64
from tilewright.hardware.neuron.instructions import (
    DmaCopy,
    Instruction,
    Memset,
    TensorCopy,
)
from tilewright.hardware.neuron.matmul import PE_ROWS, Matmul, SparseMatmul
from tilewright.hardware.neuron.sparsity import sparse_product
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import Array, cast, decoded_dtype
from tilewright.interpreter.memory import State, View
from tilewright.interpreter.neuron import elementwise, movement, mx
from tilewright.interpreter.neuron.accumulation import added_elements, write_product
from tilewright.interpreter.neuron.actions import Action, Consumer, Site
from tilewright.interpreter.neuron.products import defer_product, matrix, product_of
from tilewright.support.diagnostics import Diagnostic, Severity, TilewrightError, emit


def arithmetic(site: Site) -> Consumer:
    return _arithmetic(site.instruction, site)


@singledispatch
def _arithmetic(instruction: Instruction, site: Site) -> Consumer:
    raise TilewrightError("has no meaning in the interpreter")


for _meaning in (
    *(elementwise.tensor_tensor, elementwise.staged, elementwise.activation, elementwise.iota),
    *(
        elementwise.reciprocal,
        elementwise.tensor_reduce,
        elementwise.affine_select,
        elementwise.scan,
    ),
    *(movement.transpose, movement.stream_shuffle, movement.indirect_dma),
    *(mx.quantize_mx, mx.matmul_mx),
):
    _arithmetic.register(_meaning)


@_arithmetic.register
def _(instruction: DmaCopy | TensorCopy, site: Site) -> Consumer:
    def copy(action: Action) -> None:
        dst, src = action.views
        dst.write(src.read_as(dst.element_type, "src").reshape(dst.shape), "dst")

    return copy


@_arithmetic.register
def _(instruction: Memset, site: Site) -> Consumer:
    element_type = instruction.dst.element_type
    if element_type.is_float:
        value = cast(np.array([instruction.value], np.float64), F64, element_type)
    else:
        value = np.array([int(instruction.value)], decoded_dtype(element_type))
    is_blank = instruction.value == 0 and instruction.dst.memory is Memory.PSUM
    state = State.BLANK if is_blank else State.FILLED
    return lambda action: action.views[0].write(value, "dst", state)


@_arithmetic.register
def _(instruction: Matmul, site: Site) -> Consumer:
    m, n, check_operands = instruction.m, instruction.n, _operand_checks(instruction, site)

    def multiply(action: Action) -> None:
        dst, stationary, moving = action.views
        check_operands(stationary, moving)
        added = added_elements(dst, action.accumulation, site.generation)
        if not (isinstance(added, bool) and defer_product(dst, stationary, moving, m, n, added)):
            write_product(dst, product_of([stationary], [moving], m, n), added)

    def move_bits(action: Action) -> None:
        dst, stationary, moving = action.views
        check_operands(stationary, moving)
        _check_identity(instruction.moving.name, matrix(moving.load(), n))
        added = added_elements(dst, action.accumulation, site.generation)
        write_product(dst, matrix(stationary.load(), m).T, added, stationary.element_type)

    is_exact = instruction.mode.is_transpose and site.generation.has_exact_transpose
    return move_bits if is_exact else multiply


@_arithmetic.register
def _(instruction: SparseMatmul, site: Site) -> Consumer:
    m, n, check_operands = instruction.m, instruction.n, _operand_checks(instruction, site)

    def multiply(action: Action) -> None:
        dst, stationary, moving, tags = action.views
        check_operands(stationary, moving)
        weights, words = matrix(stationary.load(), m), tags.read("tags").reshape(PE_ROWS, -1)
        product = sparse_product(weights, words, _lanes(moving, n).reshape(PE_ROWS, -1, n))
        write_product(dst, product, added_elements(dst, action.accumulation, site.generation))

    return multiply


def _lanes(moving: View, columns: int) -> Array:
    """As a matrix, which may take a copy. Many sparse matmuls are fed the same tile."""
    return moving.derived(columns, lambda: matrix(moving.load(), columns))


def _operand_checks(matmul: Matmul, site: Site) -> Callable[[View, View], None]:
    names, mode = (matmul.stationary.name, matmul.moving.name), matmul.mode
    promised = {*compress(range(2), (mode.is_stationary_onezero, mode.is_moving_onezero))}

    def check(*views: View) -> None:
        views[0].check_written(names[0])
        views[1].check_written(names[1])
        for position in sorted(promised):
            values = views[position].load()
            if (others := values[(values != 0) & (values != 1)]).size:
                promised.remove(position)  # One warning for each operand is enough.
                message = (
                    f"{names[position]} holds {others[0]!s}, "
                    "but its onezero flag promises only 0 and 1"
                )
                emit(Diagnostic(Severity.WARNING, message, site.location))

    return check


def _check_identity(name: str, values: Array) -> None:
    if (wrong := np.argwhere(values != np.eye(len(values)))).size:
        row, column = wrong[0]
        raise TilewrightError(
            f"{name} holds {values[row, column]!s} at [{row}, {column}], "
            "expected the identity matrix for is_transpose"
        )
