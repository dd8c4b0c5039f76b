"""What a function's bytecode says about a point in it: its line, and the loops around it.

Loops found here only propose where iterations begin. Whether they are alike is checked exactly.
"""

import dis
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from types import CodeType, FrameType

from tilewright.support.diagnostics import Location

_LIBRARIES = sys.stdlib_module_names | {"numpy", "xdsl", "tilewright"}
_HANDING_ON = ("RETURN_VALUE", "LIST_APPEND", "MAP_ADD")
_KERNEL_LIBRARY = "tilewright.frontend.kernels."


@dataclass(frozen=True, eq=False)
class SourceLoop:
    location: Location
    targets: tuple[str, ...]
    """The names that a `for` binds."""
    variable: str | None
    """Its first target, if nothing else in the loop assigns to that."""
    is_users: bool

    @property
    def is_counted(self) -> bool:
        """Whether `variable` is sure to change with each iteration."""
        return self.variable is not None and len(self.targets) == 1


@dataclass(frozen=True, eq=False)
class Site:
    offset: int
    location: Location
    loops: tuple[SourceLoop, ...]
    """Outermost first."""
    assigned: str | None
    """The variable that receives what is computed here; "" if that is handed to the caller."""
    is_users: bool

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(loop.variable or "" for loop in self.loops)


class Sites(dict[int, Site]):
    """The sites of one function, by a frame's `f_lasti`."""

    def __init__(self, frame: FrameType) -> None:
        super().__init__()
        self._code = frame.f_code
        module = str(frame.f_globals.get("__name__"))
        self._is_users = module.startswith(_KERNEL_LIBRARY) or (
            module.partition(".")[0] not in _LIBRARIES
        )
        skipped = ("EXTENDED_ARG", "PRECALL")
        self._instructions = [
            i for i in dis.get_instructions(self._code) if i.opname not in skipped
        ]
        self._offsets = [instruction.offset for instruction in self._instructions]
        self._loops = self._find_loops()

    def __missing__(self, offset: int) -> Site:
        position = max(bisect_right(self._offsets, offset) - 1, 0)
        instruction = self._instructions[position]
        if instruction.offset < offset:
            site = self[instruction.offset]
        else:
            following = self._instructions[position + 1 : position + 2]
            assigned = _stored(following) or ["" for i in following if i.opname in _HANDING_ON]
            location, loops = _location(self._code, instruction), self._loops[position]
            site = Site(offset, location, loops, next(iter(assigned), None), self._is_users)
        self[offset] = site
        return site

    def _find_loops(self) -> list[tuple[SourceLoop, ...]]:
        """For each instruction, the loops around it."""
        around: list[tuple[SourceLoop, ...]] = [()] * len(self._instructions)
        ends = {i.argval: i.offset for i in self._instructions if "JUMP_BACKWARD" in i.opname}
        for start, end in sorted(ends.items()):
            inside = slice(bisect_left(self._offsets, start), bisect_right(self._offsets, end))
            loop = self._loop_of(*self._instructions[inside])
            around[inside] = [(*outer, loop) for outer in around[inside]]
        return around

    def _loop_of(self, head: dis.Instruction, *body: dis.Instruction) -> SourceLoop:
        binding = takewhile(lambda i: i.opname.startswith(("STORE_", "UNPACK_")), body)
        targets = _stored(list(binding)) if head.opname == "FOR_ITER" else []
        is_steady = bool(targets) and _stored(body).count(targets[0]) == 1
        variable = targets[0] if is_steady else None
        return SourceLoop(_location(self._code, head), tuple(targets), variable, self._is_users)


def _stored(instructions: Sequence[dis.Instruction]) -> list[str]:
    """The variables that the instructions assign to."""
    stores = (i for i in instructions if i.opname.startswith(("STORE_FAST", "STORE_DEREF")))
    # From Python 3.13, one instruction may have two names.
    return [n for i in stores for n in i.argrepr.split(", ")[: i.opname.count("STORE_")]]


def _location(code: CodeType, instruction: dis.Instruction) -> Location:
    line, _, column, _ = instruction.positions or dis.Positions()
    return Location(code.co_filename, line or code.co_firstlineno, (column or 0) + 1)


class Place:
    """A site, with the sites of the calls that lead to it."""

    def __init__(self, sites: Sequence[Site]) -> None:
        """`sites` are outermost first."""
        self.order = tuple(site.offset for site in sites)
        """Compares as places do in a run that takes no backward jump."""
        self.loops = tuple(
            (self.order[:depth], loop) for depth, site in enumerate(sites) for loop in site.loops
        )
        """Each loop, with what tells apart the calls of its function."""
        users = [site for site in reversed(sites) if site.is_users]
        self.location = users[0].location if users else None
        self.assigned = next((site.assigned for site in users if site.assigned != ""), None)
