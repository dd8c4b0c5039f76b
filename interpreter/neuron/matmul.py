"""The arithmetic of the dense and the sparse matmul."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from tilewright.hardware.neuron.matmul import PE_ROWS, Matmul, SparseMatmul
from tilewright.hardware.neuron.sparsity import sparse_product
from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.accumulation import added_elements, write_product
from tilewright.interpreter.neuron.actions import Action, Consumer, Site, arithmetic
from tilewright.interpreter.neuron.products import defer_product, matrix, product_of
from tilewright.support.diagnostics import TilewrightError, warn


@arithmetic.register
def matmul(instruction: Matmul, site: Site) -> Consumer:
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


@arithmetic.register
def sparse_matmul(instruction: SparseMatmul, site: Site) -> Consumer:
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


def _operand_checks(instruction: Matmul, site: Site) -> Callable[[View, View], None]:
    names, mode = (instruction.stationary.name, instruction.moving.name), instruction.mode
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
                warn(message, site.location)

    return check


def _check_identity(name: str, values: Array) -> None:
    if (wrong := np.argwhere(values != np.eye(len(values)))).size:
        row, column = wrong[0]
        raise TilewrightError(
            f"{name} holds {values[row, column]!s} at [{row}, {column}], "
            "expected the identity matrix for is_transpose"
        )
