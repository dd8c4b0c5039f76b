"""Follows NaNs and infinities from the instructions that make them.

Each such element has the number of its birth in shadow memory. One that an instruction writes
takes over the number of an element of the same kind that it depends on, by the rules with which
`unwritten` follows unwritten elements. With no such element, it is born there. So an infinity that
serves as a mask is born like any other, but its number never reaches a result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.hardware.neuron.instructions import Elementwise
from tilewright.hardware.neuron.isa.dma import DmaCopy
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.parameters import Constant, Role
from tilewright.hardware.neuron.pe_steps import ArrayTranspose
from tilewright.hardware.neuron.tiles import Tile
from tilewright.hardware.numerics import Array
from tilewright.interpreter.machine import Core
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.neuron.provenance import Execution, InstructionWatcher, ShadowMemory
from tilewright.interpreter.neuron.unwritten import as_rows, follows_origins, spread
from tilewright.interpreter.origins import ORIGIN, FirstReads

_KINDS: Mapping[str, Callable[[Array], Array]] = {
    "inf": np.isposinf,
    "-inf": np.isneginf,
    "NaN": np.isnan,
}
GIVEN = 1
"""The number of those that no op has made."""


class Birth(NamedTuple):
    execution: Execution
    value: str
    """`NaN`, `inf` or `-inf`."""
    element: str
    """Nothing, for a host op's result."""
    operands: str
    parents: Sequence["Birth"]
    """Those of the infinities that a NaN is made from."""


class NonFiniteBirths(InstructionWatcher):
    def __init__(self) -> None:
        super().__init__()
        self._births: list[Birth | None] = [None, None]
        self.shadow = ShadowMemory()
        self._engines: dict[tuple[Core, str], Core] = {}
        """Where `spread` keeps the numbers of what an engine holds, for each kind."""
        self._loaded: dict[tuple[Core, str], int] = {}
        """That of any in the weights which the Tensor engine has last loaded."""

    def births(self, view: View) -> Iterator[tuple[Birth, Array]]:
        """Of the view's elements, earliest first, each with a mask of those that come from it."""
        numbers = self.shadow[view] * ~np.isfinite(view.load())
        distinct: list[int] = np.unique(numbers).tolist()
        for number in distinct:
            if (birth := self._births[number]) is not None:
                yield birth, numbers == number

    def birth(self, number: int) -> Birth | None:
        return self._births[number]

    def number(self, birth: Birth) -> int:
        self._births.append(birth)
        return len(self._births) - 1

    def watch(self, action: Action, compute: Callable[[], None]) -> None:
        instruction = action.site.instruction
        read = [tile for tile in instruction.tiles if Role.IN in instruction.roles[tile.name]]
        before = {tile: _written_floats(action.view(tile), tile) for tile in read}
        given = self._numbers(action, before)
        inherited = {kind: self._inherited(action, kind, given.get(kind)) for kind in _KINDS}
        compute()
        born: dict[str, int] = {}
        for tile in instruction.outputs:
            values = _written_floats(view := action.view(tile), tile)
            if values is None or np.isfinite(values).all():
                continue
            found = {kind: _for(tile, each) for kind, each in inherited.items()}
            numbers = np.zeros(values.shape, ORIGIN)
            for kind, test in _KINDS.items():
                # A reduction of its own result has what was born there; a sign may have turned.
                turned = 0 if kind == "NaN" else np.maximum(found["inf"], found["-inf"])
                own = np.where(found[kind], found[kind], born.get(kind, turned))
                if (is_new := (is_kind := test(values)) & (own == 0)).any():
                    at = divmod(int(is_new.argmax()), values.shape[1])
                    parents = [self._births[int(found[each][at])] for each in ("inf", "-inf")]
                    birth = _birth(self.execution(action), action, kind, tile, at, before, parents)
                    own = np.where(own, own, born.setdefault(kind, self.number(birth)))
                np.copyto(numbers, own, "unsafe", is_kind)
            self.shadow[view][...] = numbers.reshape(view.shape)

    def _numbers(
        self, action: Action, operands: Mapping[Tile, Array | None]
    ) -> dict[str, dict[Tile, Array]]:
        """For each kind that the operands hold, their numbers where they hold it."""
        found: dict[str, dict[Tile, Array]] = {}
        for tile, values in operands.items():
            if values is None or np.isfinite(values).all():
                continue
            numbers = np.maximum(as_rows(tile, self.shadow[action.view(tile)]), GIVEN)
            for kind, test in _KINDS.items():
                if (is_kind := test(values)).any():
                    found.setdefault(kind, {each: as_rows(each, None) for each in operands})
                    found[kind][tile] = numbers * is_kind
        return found

    def _inherited(
        self, action: Action, kind: str, given: Mapping[Tile, Array] | None
    ) -> Mapping[Tile, Array] | int:
        """For each output, the numbers of what its elements depend on; or one for all of them."""
        instruction, key = action.site.instruction, (action.core, kind)
        latest = max((int(each.max()) for each in (given or {}).values()), default=0)
        if not instruction.outputs:
            self._loaded[key] = latest
        # A transpose of the array reads what the engine holds, which is no operand.
        if isinstance(instruction, ArrayTranspose) or not follows_origins(instruction):
            if given and len(given) == len(instruction.outputs) == 1:
                ((source, numbers),), (dst,) = given.items(), instruction.outputs
                if numbers.size == action.view(dst).size and source is not dst:
                    return {dst: numbers}
            return max(latest, self._loaded.get(key, 0) if instruction.state else 0)
        if given is None and not instruction.state:
            return 0
        read = [tile for tile in instruction.tiles if Role.IN in instruction.roles[tile.name]]
        engine = self._engines.setdefault(key, Core(action.core.number, FirstReads()))
        given = given or {tile: as_rows(tile, None) for tile in read}
        marks = list(spread(instruction, action._replace(core=engine), given))
        tiles = {
            id(view): tile for tile, view in zip(instruction.tiles, action.views, strict=False)
        }
        if all(id(view) in tiles for view, _ in marks):
            return {tiles[id(view)]: np.array(numbers) for view, numbers in marks}
        return latest


def _for(tile: Tile, inherited: Mapping[Tile, Array] | int) -> Array:
    if isinstance(inherited, int):
        return as_rows(tile, None) + ORIGIN(inherited)
    return as_rows(tile, inherited.get(tile))


def _written_floats(view: View, tile: Tile) -> Array | None:
    """A copy, as `[partitions, free]`, with 0 for what is unwritten."""
    if not view.element_type.is_float:
        return None
    view.prepare(tile.name)
    values, missing = view.load(), view.unwritten()
    return as_rows(tile, np.array(values) if missing is None else np.where(missing, 0, values))


def _birth(
    execution: Execution,
    action: Action,
    kind: str,
    dst: Tile,
    at: tuple[int, int],
    operands: Mapping[Tile, Array | None],
    parents: Sequence[Birth | None],
) -> Birth:
    view, (partition, free) = action.view(dst), at
    index = np.unravel_index(partition * dst.free_size + free, view.shape)
    is_elementwise = isinstance(action.site.instruction, Elementwise | DmaCopy)

    def describe(tile: Tile, values: Array) -> str:
        if is_elementwise and values.size == view.size:
            values = values.reshape(-1)[partition * dst.free_size + free]
        elif tile.partitions == dst.partitions and not isinstance(action.site.instruction, Matmul):
            values = values[partition]
        low, high = values.min(), values.max()
        return f"{tile.name} " + (
            f"= {low:.6g}" if low == high else f"from {low:.6g} to {high:.6g}"
        )

    parts = [describe(tile, values) for tile, values in operands.items() if values is not None]
    for name, parameter in action.site.instruction.parameters().items():
        value = getattr(action.site.instruction, name)
        is_shown = parameter.constant in (Constant.OPERATOR, Constant.NUMBER)
        if is_shown and isinstance(value, str | int | float) and value != parameter.default:
            parts.append(f"{name} = {value}")
    element = view.name_element([*map(int, index)])
    element += f" ({view.element_type})" * view.buffer.name.startswith("%")
    return Birth(
        execution, kind, element, ", ".join(parts), [*filter(None, parents)] * (kind == "NaN")
    )
