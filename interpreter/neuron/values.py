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
from tilewright.interpreter.neuron.accumulation import write_product
from tilewright.interpreter.neuron.actions import Action, Consumer, Site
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
    read_stationary = _reader(instruction.stationary, mode.is_stationary_onezero, site)
    read_moving = _reader(instruction.moving, mode.is_moving_onezero, site)
    moves_bits = mode.is_transpose and site.generation.has_exact_transpose

    def multiply(action: Action) -> None:
        dst, stationary, moving, *tags = action.views
        weights, inputs = _matrix(read_stationary(stationary), m), _matrix(read_moving(moving), n)
        source = F32
        if isinstance(instruction, SparseMatmul):
            words = tags[0].read("tags").reshape(len(weights), -1)
            product = sparse_product(weights, words, inputs.reshape(len(weights), -1, n))
        elif moves_bits:
            _check_identity(instruction.moving.name, inputs)
            product, source = weights.T, stationary.element_type
        else:
            product = weights.T @ inputs
        write_product(dst, product, action.accumulation, site.generation, source)

    return multiply


def _matrix(values: Array, columns: int) -> Array:
    """A matrix that BLAS takes as it is, so that every level gets the same bits."""
    matrix = values.reshape(-1, columns)
    has_plain_rows = matrix.strides[1] == matrix.itemsize <= matrix.strides[0] // columns
    return matrix if has_plain_rows and min(matrix.shape) > 1 else np.array(matrix, order="C")


def _reader(tile: Tile, is_onezero: bool, site: Site) -> Callable[[View], Array]:
    def read(view: View) -> Array:
        nonlocal is_onezero
        values = view.read(tile.name)
        if is_onezero and (others := values[(values != 0) & (values != 1)]).size:
            is_onezero = False  # One warning for each op is enough.
            message = f"{tile.name} holds {others[0]!s}, but its onezero flag promises only 0 and 1"
            emit(Diagnostic(Severity.WARNING, message, site.location))
        return values

    return read


def _check_identity(name: str, matrix: Array) -> None:
    if (wrong := np.argwhere(matrix != np.eye(len(matrix)))).size:
        row, column = wrong[0]
        raise TilewrightError(
            f"{name} holds {matrix[row, column]!s} at [{row}, {column}], "
            "expected the identity matrix for is_transpose"
        )
