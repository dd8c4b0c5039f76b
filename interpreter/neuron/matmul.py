"""The arithmetic of the dense and the sparse matmul."""

import numpy as np

from tilewright.hardware.neuron.matmul import PE_ROWS, Matmul, SparseMatmul
from tilewright.hardware.neuron.sparsity import are_lanes_fed, check_lanes, unpack_tags
from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.accumulation import added_elements, sum_origins, write_product
from tilewright.interpreter.neuron.actions import Action, compute
from tilewright.interpreter.neuron.cautions import warn_once
from tilewright.interpreter.neuron.factors import Factors, fed_lanes, matrix
from tilewright.interpreter.neuron.products import defer_product
from tilewright.interpreter.neuron.unwritten import carries_origins
from tilewright.interpreter.neuron.zero_padding import Factor, without_zero_padding
from tilewright.support.diagnostics import TilewrightError


@compute.register
@carries_origins
def matmul(instruction: Matmul, action: Action) -> None:
    (dst, stationary, moving), m, n = action.views, instruction.m, instruction.n
    rows, columns = _operand_origins(instruction, action)
    if instruction.is_transpose and action.site.generation.has_exact_transpose:
        _check_identity(instruction.moving.name, matrix(moving.read(instruction.moving.name), n))
        kept = sum_origins(dst, added := added_elements(action), None, None)
        write_product(dst, matrix(stationary.load(), m).T, added, stationary.element_type)
        if rows is not None:
            moved = rows.reshape(-1, m).T.reshape(dst.shape)
            kept = moved if kept is None else np.maximum(kept, moved)
        action.mark(dst, kept)
        return
    added = added_elements(action)
    if rows is not None or columns is not None:
        given = _factor(stationary, rows, m), _factor(moving, columns, n)
        left, right = without_zero_padding(*given, action)
        if left is not given[0] or right is not given[1]:
            origins = sum_origins(dst, added, left.origins, right.origins)
            write_product(dst, left.values.T @ right.values, added)
            action.mark(dst, origins)
            return
    _multiply(instruction, action, added, rows, columns)


@compute.register
@carries_origins
def sparse_matmul(instruction: SparseMatmul, action: Action) -> None:
    rows, columns = _operand_origins(instruction, action)
    _, _, moving, tags = action.views
    words, ratio = tags.read("tags"), fed_lanes(moving, instruction.n)
    if not are_lanes_fed(words, ratio):
        check_lanes(unpack_tags(words.reshape(PE_ROWS, -1)), ratio)
    _multiply(instruction, action, added_elements(action), rows, columns)


def _multiply(
    instruction: Matmul,
    action: Action,
    added: bool | Array,
    rows: Array | None,
    columns: Array | None,
) -> None:
    """`rows` and `columns` are the operands' origins."""
    (dst, stationary, moving, *tags), m, n = action.views, instruction.m, instruction.n
    origins = sum_origins(dst, added, rows, columns)
    if not (isinstance(added, bool) and defer_product(action, m, n, added)):
        write_product(dst, Factors(m, n, [stationary], [moving], tags).product(), added)
    action.mark(dst, origins)


def _factor(view: View, origins: Array | None, columns: int) -> Factor:
    origins = None if origins is None else origins.reshape(-1, columns)
    return Factor(matrix(view.load(), columns), origins)


def _operand_origins(instruction: Matmul, action: Action) -> tuple[Array | None, Array | None]:
    """It checks their promises too."""
    _, stationary, moving, *_ = action.views
    origins = action.origins(stationary), action.origins(moving)
    if instruction.is_stationary_onezero:
        _check_promise(instruction.stationary.name, stationary, action)
    if instruction.is_moving_onezero:
        _check_promise(instruction.moving.name, moving, action)
    return origins


def _check_promise(name: str, view: View, action: Action) -> None:
    values = view.load() if (missing := view.unwritten()) is None else view.load()[~missing]
    if (others := values[(values != 0) & (values != 1)]).size:
        message = f"{name} holds {others[0]!s}, but its onezero flag promises only 0 and 1"
        warn_once(action, message, name)


def _check_identity(name: str, values: Array) -> None:
    if (wrong := np.argwhere(values != np.eye(len(values)))).size:
        row, column = wrong[0]
        raise TilewrightError(
            f"{name} holds {values[row, column]!s} at [{row}, {column}], "
            "expected the identity matrix for is_transpose"
        )
