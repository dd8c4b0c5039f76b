"""How a pass tells `--check-passes` that it may change values. Any other must keep every bit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass


class ReorderingPass(ModulePass, ABC):
    """A pass whose result would be the same in exact arithmetic, such as one that reorders a sum.

    If it changes a bit, the programs before and after it are compared with every float as an f64.
    """


@dataclass(frozen=True)
class Rounding:
    """Some `linalg` ops that become one kernel, which computes in fp32 and sums in any order."""

    ops: Sequence[Operation]
    """In order. Only the last one's output is rounded to its type, besides any cast."""
    operands: Callable[[Any], Any] | None = None
    """Rounds an operand of a contraction, given as a float array whose last axis is the sum's."""
    operand_format: str | None = None
    """What it rounds to, for messages."""
    exact_operands: Container[int] = ()
    """Those that are multiples of values in that format, and so are not rounded."""
    constants: Mapping[tuple[Operation, int], float] | None = None
    """Operands in the bodies of `ops` that the kernel has more exactly, each with its value."""


class RoundingPass(ModulePass, ABC):
    """A pass that is checked against a run whose operands are rounded and whose sums are wide."""

    @abstractmethod
    def roundings(self, module: ModuleOp) -> Sequence[Rounding]:
        """What applying the pass to `module` would round. It changes nothing and emits nothing."""
