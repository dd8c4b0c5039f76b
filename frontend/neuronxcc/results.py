"""Finds the destination of an instruction, which in this API returns its result.

Python runs `call(...)` before it looks at `t[...] =`. So a call first reads its own statement. If
that assigns to a tile, the call returns a `Result` that is not yet computed, and the assignment
has it computed into place. Anywhere else, it is computed at once into a new tile.
"""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from types import CodeType, FrameType
from typing import Any

from tilewright.frontend.neuronxcc import repairs
from tilewright.frontend.neuronxcc.dtypes import holds, name_of
from tilewright.frontend.neuronxcc.independence import is_same_view
from tilewright.frontend.neuronxcc.masks import Window
from tilewright.frontend.neuronxcc.session import session
from tilewright.frontend.neuronxcc.tiles import Operand, Tile
from tilewright.frontend.nki import creation, isa
from tilewright.frontend.nki.constants import REGIONS
from tilewright.frontend.nki.tensor import Tensor, ndarray
from tilewright.frontend.tracing.recording import recording
from tilewright.frontend.tracing.views import describe
from tilewright.hardware.neuron.tiles import Memory
from tilewright.support.diagnostics import TilewrightError

ON_CHIP = (Memory.SBUF, Memory.PSUM)
IN_SBUF, IN_PSUM = ON_CHIP[:1], ON_CHIP[1:]
ASSOCIATIVE = (
    *("add", "multiply", "maximum", "minimum", "logical_and", "logical_or", "logical_xor"),
    *("bitwise_and", "bitwise_or", "bitwise_xor"),
)
_INVERSES = {"subtract": "add", "divide": "multiply"}


class Assignable:
    """A tensor with block dimensions, which takes assignments although it is no tile."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Result(Operand):
    """An instruction that has its operands, and lacks only a destination."""

    shape: tuple[int, ...]
    dtype: str
    window: Window | None
    """None if a mask has dropped the instruction."""
    emit: Callable[[Tensor], object] | None
    """Takes the window of the destination."""
    memories: tuple[Memory, ...] = ON_CHIP
    """Those that it can write. A new tile is in the first."""
    converts: Callable[[str], bool] = lambda _: True
    """Whether it can write another element type."""
    operator: str | None = None
    """If this combines an input with a value, assigning it to that input is a reduction."""
    inverted: object = None
    """What it subtracts or divides by. Assigning it to that input is no reduction."""
    name: str = ""
    """Of what it does, for a new tile that the kernel gives no name."""
    is_sum: bool = False
    is_identity: bool = False
    may_skip: bool = False
    """Whether it may leave some of the destination as it is."""
    add: Callable[[Tensor], object] | None = None
    """Like `emit`, but adds onto PSUM."""

    def computed(self) -> Tile:
        """In a new tile."""
        name = self.name and f"{self.name}_tile"
        tile = Tile.of(ndarray(self.shape, self.dtype, REGIONS[self.memories[0]], name))
        self._write(tile)
        return tile

    def store(self, dst: Tile) -> None:
        if self.window is None:
            return
        check_axes(dst.shape, self.shape)
        if (fitted := self._fitted(dst)) is not None:
            self._write(fitted)
        elif dst.size == prod(self.shape):
            copy(dst.conformed(self.shape) if self.window else dst, self.computed(), self.window)
        else:
            kept = zip(self.window, self.shape, dst.shape, strict=False)
            copy(dst, self.computed(), tuple(r if n == m else range(m) for r, n, m in kept))

    def accumulate(self, dst: Tile) -> bool:
        """Whether the instruction itself could add onto `dst`, which it then does."""
        if self.add is None or self.window is None or (fitted := self._fitted(dst)) is None:
            return False
        if can := dst.contents.can_accumulate(view := fitted.part(self.window)):
            dst.contents.accumulate(view)
            self.add(view)
        return can

    def _fitted(self, dst: Tile) -> Tile | None:
        """`dst` as the instruction can write it, if it can."""
        if dst.memory not in self.memories:
            return None
        if dst.tensor.dtype != self.dtype and not self.converts(dst.tensor.dtype):
            return None
        if dst.shape == self.shape:
            return dst
        if (dst.shape[0], dst.size) != (self.shape[0], prod(self.shape)):
            return None
        return dst.conformed(self.shape) if self.window else dst

    def _write(self, dst: Tile) -> None:
        if self.emit is None or self.window is None:
            return
        if self.may_skip:
            dst.contents.initialise()
        view, inverted = dst.part(self.window), self.inverted
        is_inverted = isinstance(inverted, Tile) and is_same_view(inverted.tensor, dst.tensor)
        dst.contents.write(view, None if is_inverted else self.operator, self.is_sum)
        self.emit(view)
        dst.contents.is_identity = self.is_identity and view.covers_storage()

    def combines(self, operator: str, right: object) -> None:
        """Notes that it is `left <operator> right`, which may be a step of a reduction."""
        if operator in ASSOCIATIVE:
            self.operator = operator
        elif operator in _INVERSES:
            self.operator, self.inverted = _INVERSES[operator], right

    def typed(self, dtype: Any) -> "Result":
        """With the call's `dtype`. Values that it rounds stay rounded in a wider destination."""
        if dtype is not None:
            self.dtype, converts = (name := name_of(dtype)), self.converts
            self.converts = lambda other: converts(other) and (name == "bool" or holds(name, other))
        return self

    def returned(self) -> Any:
        """What the kernel's call gives: this, if the statement has a destination for it."""
        frame, statement = receiving_statement()
        match statement:
            case ast.Assign([ast.Subscript(container)]):
                is_awaited = isinstance(evaluated(container, frame), Tile | Assignable)
            case ast.AugAssign():
                is_awaited = self.add is not None or self.window != ()
            case _:
                is_awaited = False
        return self if is_awaited else self.computed()


def receiving_statement() -> tuple[Any, ast.AST | None]:
    """The user's statement that takes the value of the running call, through any `return`."""
    frame, site = recording().users_frame()
    while frame and site and isinstance(site.statement, ast.Return) and (frame := frame.f_back):
        site = recording().site_of(frame)
    return frame, site.statement if site and site.is_users else None


def evaluated(target: ast.expr, frame: FrameType) -> object:
    """The value of an assignment's target, or None if Python cannot tell without side effects."""
    if (code := _compiled(target)) is not None:
        with suppress(Exception):  # The assignment itself will raise it.
            return eval(code, frame.f_globals, frame.f_locals)
    return None


@lru_cache(maxsize=4096)
def _compiled(target: ast.expr) -> CodeType | None:
    if any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(target)):
        return None
    return compile(ast.unparse(target), "<target>", "eval")


def as_tile(value: object, name: str) -> Tile:
    if isinstance(value, Tile):
        return value
    if isinstance(value, Result):
        return value.computed()
    if isinstance(value, Assignable):
        raise TilewrightError(
            f"{name} is {value!r}, expected its partition axis first; index its block dimensions"
        )
    session()  # In a kernel of the current API, this is the better message.
    raise TilewrightError(f"{name} is {describe(value)}, expected a tile")


def fill(dst: Tile, value: Any, window: Window = ()) -> None:
    view, value = dst.part(window), constant_for(dst.tensor.dtype, value)
    dst.contents.write(view, is_sum=value == 0)
    if view.memory.is_on_chip:
        isa.memset(view, value)
    else:
        isa.dma_copy(view, creation.full(view.shape, value, view.dtype, view.buffer))


def constant_for(dtype: str, value: Any) -> Any:
    value = repairs.number(value)
    is_whole = isinstance(value, float) and value.is_integer() and "float" not in dtype
    return int(value) if is_whole or isinstance(value, bool) else value


def check_axes(dst: tuple[int, ...], value: tuple[int, ...]) -> None:
    """Axes may be split or merged on the way. Swapped ones are a transpose that was forgotten."""
    if dst == value:
        return
    expected, found = ([size for size in shape if size > 1] for shape in (dst, value))
    if expected != found and sorted(expected) == sorted(found):
        raise TilewrightError(f"value has shape {list(value)}, expected {list(dst)} as in dst")


def copy(dst: Tile, src: Tile, window: Window = ()) -> None:
    """`dst[...] = src`, by whichever engine can."""
    if is_same_view(dst.tensor, src.tensor):
        return  # As after `t[...] += x`.
    check_axes(dst.shape, src.shape)
    is_laid_alike = dst.size == src.size and not window
    if not (
        is_laid_alike and (dst.shape[0] == src.shape[0] or Memory.HBM in (dst.memory, src.memory))
    ):
        src = src.conformed(dst.shape)
    source, target = repairs.read(src, window), dst.part(window)
    dst.contents.write(target)
    memories = {source.memory, target.memory}
    if Memory.HBM not in memories and (
        Memory.PSUM in memories or all(map(repairs.starts_legally, (source, target)))
    ):
        isa.tensor_copy(target, source)
    elif target.memory is Memory.PSUM:
        isa.tensor_copy(target, creation.load(source))
    else:
        isa.dma_copy(target, creation.in_sbuf(source))
