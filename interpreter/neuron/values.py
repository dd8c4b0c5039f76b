"""Each instruction's arithmetic, written once for all levels."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from tilewright.hardware.element_types import F32, F64
from tilewright.hardware.neuron.instructions import (
    DmaCopy,
    Instruction,
    Memset,
    TensorCopy,
)
from tilewright.hardware.neuron.matmul import Matmul, SparseMatmul
from tilewright.hardware.neuron.sparsity import sparse_product
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.hardware.numerics import Array, cast, decoded_dtype
from tilewright.interpreter.memory import State, View
from tilewright.interpreter.neuron import elementwise, movement, mx
from tilewright.interpreter.neuron.accumulation import added_elements, write_product
from tilewright.interpreter.neuron.actions import Action, Consumer, Site
from tilewright.interpreter.neuron.products import defer_product, matrix, may_defer, product_of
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
    mode, m, n = instruction.mode, instruction.m, instruction.n
    check_stationary = _operand_check(instruction.stationary, mode.is_stationary_onezero, site)
    check_moving = _operand_check(instruction.moving, mode.is_moving_onezero, site)
    moves_bits = mode.is_transpose and site.generation.has_exact_transpose
    is_sparse = isinstance(instruction, SparseMatmul)

    def multiply(action: Action) -> None:
        dst, stationary, moving, *tags = action.views
        check_stationary(stationary)
        check_moving(moving)
        product, source = None, F32
        if is_sparse:
            weights, inputs = matrix(stationary.load(), m), _lanes(moving, n)
            words = tags[0].read("tags").reshape(len(weights), -1)
            product = sparse_product(weights, words, inputs.reshape(len(weights), -1, n))
        elif moves_bits:
            _check_identity(instruction.moving.name, matrix(moving.load(), n))
            product, source = matrix(stationary.load(), m).T, stationary.element_type
        added = added_elements(dst, action.accumulation, site.generation)
        if product is None:
            if isinstance(added, bool) and may_defer(dst):
                defer_product(dst, stationary, moving, m, n, added)
                return
            product = product_of([stationary], [moving], m, n)
        write_product(dst, product, added, source)

    return multiply


def _lanes(moving: View, columns: int) -> Array:
    """As a matrix, which may take a copy. Many sparse matmuls are fed the same tile."""
    return moving.derived(columns, lambda: matrix(moving.load(), columns))


def _operand_check(tile: Tile, is_onezero: bool, site: Site) -> Callable[[View], None]:
    def check(view: View) -> None:
        nonlocal is_onezero
        view.check_written(tile.name)
        if not is_onezero:
            return
        values = view.load()
        if (others := values[(values != 0) & (values != 1)]).size:
            is_onezero = False  # One warning for each op is enough.
            message = f"{tile.name} holds {others[0]!s}, but its onezero flag promises only 0 and 1"
            emit(Diagnostic(Severity.WARNING, message, site.location))

    return check


def _check_identity(name: str, values: Array) -> None:
    if (wrong := np.argwhere(values != np.eye(len(values)))).size:
        row, column = wrong[0]
        raise TilewrightError(
            f"{name} holds {values[row, column]!s} at [{row}, {column}], "
            "expected the identity matrix for is_transpose"
        )
