"""Records a loop without running the iterations that are like an earlier one.

This is memoisation. An iteration's key holds whatever may decide which instructions its body runs,
on which addresses on chip, and whether they pass their checks. Each such expression is split into
an *outer* part, of the values that are known when the iteration starts, and an inner part, of the
loops within. An address or a trip count gives the key its outer part. So does a branch or a bounds
check, unless the range of the inner part settles it, and then only the outcome counts. Thus ragged
edges, and an access that strays late, have keys of their own, and are run.

Offsets in HBM stay out of the key, and are noted beside it. The record then loses nothing.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from math import inf
from typing import Any, NamedTuple

from tilewright.analysis.indices import Atom, Index, Quotient, Remainder
from tilewright.hardware.neuron.tiles import Memory
from tilewright.interpreter.machine import Core
from tilewright.interpreter.neuron.timing.record import (
    Entry,
    FoldedLoop,
    HbmOperand,
    Iteration,
    length_of,
)

FEWEST_TRIPS = 3
"""A shorter loop is not worth analysing."""


class _Split(NamedTuple):
    outer: Index
    low: float
    high: float
    """The inner part, with the constant, stays within these."""


class IterationKey:
    """Is told what a loop's body depends on, and then tells its iterations apart."""

    def __init__(self, variable: Atom, is_inner: Callable[[Atom], bool]) -> None:
        self._variable, self._is_inner = variable, is_inner
        self.tensors: dict[Any, None] = {}
        """Those that the body uses but does not allocate."""
        self.turns: dict[Hashable, int] = {}
        """The number of buffers of each tile that it allocates."""
        self.offsets: dict[HbmOperand, Index] = {}
        self.may_repeat = True
        """False if the body cannot be folded, or if no two iterations could be alike."""
        self._exact: dict[Index, None] = {}
        self._tests: dict[tuple[_Split, float, float], None] = {}
        self._least: dict[tuple[_Split, ...], None] = {}

    def add_value(self, index: Index) -> None:
        if (outer := self._split(index).outer).terms:
            self._exact[outer] = None

    def add_operand(self, operand: HbmOperand, memory: Memory, offset: Index) -> None:
        if memory is Memory.HBM:
            self.offsets[operand] = self._split(offset).outer
            return
        self.add_value(offset)
        if [*offset.atoms()].count(self._variable) == 1 and self._variable in offset.terms:
            self.may_repeat = False

    def add_test(self, index: Index, low: float, high: float) -> None:
        """Of whether it lies within these."""
        if (split := self._split(index)).outer.terms:
            self._tests[split, low, high] = None

    def add_minimum(self, indices: Iterable[Index]) -> None:
        splits = tuple(map(self._split, indices))
        if any(split.outer.terms for split in splits):
            self._least[splits] = None

    def _split(self, index: Index) -> _Split:
        inner = {a: f for a, f in index.terms.items() if self._depends_on_inner(a)}
        for atom in inner:
            if isinstance(atom, Quotient):
                self.add_value(atom.operand)
            elif isinstance(atom, Remainder):
                self.add_value(self._split(atom.operand).outer % atom.divisor)
        outer = Index(0, {atom: f for atom, f in index.terms.items() if atom not in inner})
        return _Split(outer, *(Index(index.constant, inner).interval() or (-inf, inf)))

    def _depends_on_inner(self, atom: Atom) -> bool:
        if isinstance(atom, Quotient | Remainder):
            return any(map(self._depends_on_inner, atom.operand.terms))
        return self._is_inner(atom)

    def of(self, values: Mapping[Any, Any]) -> Hashable:
        """`values` has the tensors, and the integers that are not inner."""
        key: list[Hashable] = [values[tensor] for tensor in self.tensors]
        key += [index.evaluate(values) for index in self._exact]
        for (outer, least, most), low, high in self._tests:
            part = outer.evaluate(values)
            if low <= part + least and part + most <= high:
                key.append("always")
            else:
                key.append("never" if part + most < low or high < part + least else part)
        for splits in self._least:
            parts = [(split.outer.evaluate(values), split) for split in splits]
            ceiling = min(part + split.high for part, split in parts)
            key += [part if part + split.low <= ceiling else None for part, split in parts]
        return tuple(key)


class LoopFolder:
    """Serves all executions of one loop in one run."""

    def __init__(self, key: IterationKey, record: list[Entry]) -> None:
        self._key, self._record = key, record
        self._operands = [*key.offsets]
        self._known: dict[Hashable, tuple[Iteration, Mapping[Hashable, int]]] = {}
        """With the turns that each leaves."""

    def run(
        self,
        core: Core,
        indices: range,
        enter: Callable[[int], Mapping[Any, Any]],
        body: Callable[[], object],
    ) -> None:
        """`enter` sets the loop's variable, and gives the values for `IterationKey.of`."""
        record, tiles, start = self._record, self._key.turns, len(self._record)
        iterations = list[tuple[Iteration, tuple[int, ...]]]()
        for index in indices:
            values = enter(index)
            offsets = tuple([offset.evaluate(values) for offset in self._key.offsets.values()])
            key = core, self._key.of(values), *[core.turns[t] % n for t, n in tiles.items()]
            if key not in self._known:
                body()
                entries, record[start:] = record[start:], []
                turns = {tile: core.turns[tile] for tile in tiles}
                self._known[key] = Iteration(entries, offsets, length_of(entries)), turns
            iteration, turns = self._known[key]
            core.turns.update(turns)
            iterations.append((iteration, offsets))
        length = sum(iteration.length for iteration, _ in iterations)
        record.append(FoldedLoop(self._operands, iterations, length))
