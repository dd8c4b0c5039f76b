"""Maps a point in a running function to its source line, and to the loops around it.

A frame's `f_lasti` indexes `co_positions()`, which gives a span of source text. Descending the
file's syntax tree to that span passes every enclosing `for`, `while` and comprehension. This is
done once for each site, so a traced call pays only for a dictionary look-up.

Loops found here only propose where iterations begin: whether those are alike is checked exactly.
So a function whose source is missing or out of date still gives the right values, but may not roll.
"""

import ast
import linecache
import sys
import threading
import warnings
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise
from opcode import opmap
from types import CodeType, FrameType, FunctionType
from typing import Any

from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.support.diagnostics import Location

_LIBRARIES = sys.stdlib_module_names | {"jax", "jaxlib", "numpy", "xdsl", "tilewright"}
_KERNEL_LIBRARY = "tilewright.frontend.kernels."
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_THREAD = threading.local()

SOURCE_TEXT = "__source_text__"
"""A global in which a module that was run from memory keeps `{file name: text}`."""


@dataclass(eq=False)
class SourceLoop:
    location: Location
    targets: tuple[str, ...]
    """The names that a `for` binds."""
    variable: str | None
    """Its first target, if nothing else in the loop assigns to that."""
    is_users: bool
    kind: RangeKind | None = None
    """Known once it has begun to run."""

    @property
    def is_counted(self) -> bool:
        """Whether `variable` is sure to change with each iteration."""
        return self.variable is not None and len(self.targets) == 1


@dataclass(frozen=True, eq=False, slots=True)
class CallSite:
    offset: int
    location: Location
    loops: tuple[SourceLoop, ...]
    """Outermost first."""
    variables: tuple[str, ...]
    """That of each loop, or ""."""
    assigned: str | None
    """The variable that receives what is computed here; "" if that is handed to the caller."""
    is_users: bool
    is_while_test: bool
    """Whether it asks if the condition of the innermost of `loops`, as a whole, holds."""
    statement: ast.stmt | None
    """The assignment or `return` whose whole value is computed here."""


def is_users(frame: FrameType) -> bool:
    """Whether a frame runs a kernel's own code, and not that of a library which it calls."""
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(_KERNEL_LIBRARY) or module.partition(".")[0] not in _LIBRARIES


class CallSites(dict[int, CallSite]):
    """The sites of one function, by a frame's `f_lasti`."""

    def __init__(self, frame: FrameType) -> None:
        super().__init__()
        self._code = frame.f_code
        self.is_users = is_users(frame)
        numbers = chain.from_iterable(self._code.co_positions())
        self._spans = array("i", (-1 if number is None else number for number in numbers))
        """Four numbers for each code unit. As tuples, a generated kernel's take too much memory."""
        self._tree = _parse(_source_text(frame.f_code, frame.f_globals))
        self._children = cache(_children)
        self._loop = cache(self._source_loop)

    @staticmethod
    def of(frame: FrameType) -> "CallSites":
        """A library's are kept from trace to trace, since its text does not change."""
        if is_users(frame):
            return CallSites(frame)
        known, key = _THREAD.__dict__.setdefault("library_sites", {}), id(frame.f_code)
        return known[key] if key in known else known.setdefault(key, CallSites(frame))

    def __missing__(self, offset: int) -> CallSite:
        # Which of a call's code units is current changes as the interpreter specialises it, so
        # a run of units with one span is one site. Fetching a loop's next item starts a new one:
        # it has the span of the call that made the iterator, but is inside the loop.
        unit, span = offset // 2, self._span(offset // 2)
        while not (is_fetch := self._code.co_code[2 * unit] == opmap["FOR_ITER"]):
            if unit <= 0 or self._span(unit - 1) != span:
                break
            unit -= 1
        if 2 * unit < offset:
            site = self[2 * unit]
        else:
            line, path = max(span[0], 0) or self._code.co_firstlineno, self.syntax_at(offset)
            location = Location(self._code.co_filename, line, max(span[2], 0) + 1)
            if isinstance(last := path[-1], ast.While):  # Older Pythons give a test this span.
                path.append(last.test)
            is_test = any(isinstance(p, ast.While) and p.test is path[-1] for p in path[-2:-1])
            loops = self._loops_along(path, is_fetch)
            statement = None if span[2] < 0 else _receiving_statement(path)
            names = tuple(loop.variable or "" for loop in loops)
            site = CallSite(
                offset, location, loops, names, _assigned(path), self.is_users, is_test, statement
            )
        self[offset] = site
        return site

    def _span(self, unit: int) -> Sequence[int]:
        return self._spans[4 * unit : 4 * unit + 4]

    def syntax_at(self, offset: int) -> list[ast.AST]:
        """The nodes that contain a code unit's span, outermost first."""
        line, end_line, column, end_column = (None if n < 0 else n for n in self._span(offset // 2))
        line = line or self._code.co_firstlineno
        start = line, sys.maxsize if column is None else column
        end = end_line or line, end_column or 0
        path: list[ast.AST] = [self._tree]
        while True:
            children = self._children(path[-1])
            before = bisect_right(children, start, key=_start)
            if not before or _end(children[before - 1]) < end:
                return path
            path.append(children[before - 1])

    def _loops_along(self, path: list[ast.AST], is_fetch: bool) -> tuple[SourceLoop, ...]:
        """The loops of this frame that repeat the last node of `path`."""
        # Older Pythons give a fetch the span of the whole loop, and newer ones of its iterable.
        if is_fetch and len(path) > 1 and path[-1] not in _iterables(path[-2]):
            path = [*path, *_iterables(path[-1])[:1]]
        fetched = path[-1] if is_fetch else None
        loops: list[SourceLoop] = []
        for parent, child in pairwise(path):
            if isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                loops = [] if isinstance(child, ast.stmt) else loops
            elif isinstance(parent, ast.Lambda):
                loops = [] if child is parent.body else loops
            elif isinstance(parent, ast.For | ast.While):
                runs_once = child in _iterables(parent) or _start(child) >= _end(parent.body[-1])
                if child is fetched or not runs_once:
                    loops.append(self._loop(parent, parent))
            elif isinstance(parent, _COMPREHENSIONS):
                is_element = _is_element(parent, child)
                entered = [
                    self._loop(parent, clause)
                    for clause in parent.generators
                    if is_element or _end(clause.iter) <= _start(child) or clause.iter is fetched
                ]
                loops = entered if entered and _has_frame(parent) else loops + entered
        return tuple(loops)

    def _source_loop(self, node: ast.AST, clause: ast.AST) -> SourceLoop:
        """`clause` is a loop statement itself, or one `for` of the comprehension `node`."""
        targets = _stored(clause.target) if isinstance(clause, ast.For | ast.comprehension) else []
        is_steady = bool(targets) and _stored(node).count(targets[0]) == 1
        line, column = _start(node)
        location = Location(self._code.co_filename, line, column + 1)
        variable = targets[0] if is_steady else None
        return SourceLoop(location, tuple(targets), variable, self.is_users)


def syntax_of(function: FunctionType) -> ast.FunctionDef | None:
    """None for a lambda, or if Python has not kept its text."""
    return _definitions(_source_text(code := function.__code__, function.__globals__)).get(
        (code.co_name, code.co_firstlineno)
    )


@lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    found = (node for node in ast.walk(_parse(text)) if isinstance(node, ast.FunctionDef))
    return {(each.name, [*each.decorator_list, each][0].lineno): each for each in found}


def _source_text(code: CodeType, namespace: dict[str, Any]) -> str:
    """The text of the code's file or notebook cell, or "" if Python has not kept it."""
    file = code.co_filename
    if (text := namespace.get(SOURCE_TEXT, {}).get(file)) is not None:
        return text
    linecache.checkcache(file)
    return "".join(linecache.getlines(file, namespace))


@lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it ran the file.
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _start(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def _children(node: ast.AST) -> list[ast.AST]:
    """In source order. A child that has no span, such as a `with` item, is replaced by its own."""
    groups = ([c] if hasattr(c, "lineno") else _children(c) for c in ast.iter_child_nodes(node))
    return sorted(chain.from_iterable(groups), key=_start)


def _iterables(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, _COMPREHENSIONS):
        return [clause.iter for clause in node.generators]
    return [node.iter] if isinstance(node, ast.For) else []


def _is_element(node: ast.AST, child: ast.AST) -> bool:
    """Whether `child` is what a comprehension collects, which stands before its clauses."""
    return isinstance(node, _COMPREHENSIONS) and _start(child) < _start(node.generators[0].target)


def _has_frame(comprehension: ast.AST) -> bool:
    """From Python 3.12, all but generator expressions run in the frame around them."""
    return isinstance(comprehension, ast.GeneratorExp) or sys.version_info < (3, 12)


def _stored(node: ast.AST) -> list[str]:
    """The variables that are assigned within a node, in source order."""
    names = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return [name.id for name in sorted(names, key=_start)]


def _assigned(path: Sequence[ast.AST]) -> str | None:
    """`CallSite.assigned`, for the last node of `path`."""
    match path:
        case [*outer, ast.IfExp() as choice, value] if value is not choice.test:
            return _assigned([*outer, choice])
        case [*_, ast.Return() | ast.Lambda(), _]:
            return ""
        case [*outer, parent, value] if _is_element(parent, value):
            return "" if _has_frame(parent) else _assigned([*outer, parent])
        case [*outer, ast.Call(ast.Name() as callee) as call, value] if value is callee:
            return _assigned([*outer, call])  # Python 3.14 inlines `tuple(...)`, with this span.
        case [*_, ast.Assign([ast.Tuple(targets)]), ast.Tuple(values), value]:
            target = dict[ast.AST, ast.expr](zip(values, targets, strict=False)).get(value)
        case [*_, ast.Assign([target]) | ast.AnnAssign(target) | ast.NamedExpr(target), _]:
            pass
        case [*_, ast.AugAssign(target)]:
            pass
        case _:
            return None
    return target.id if isinstance(target, ast.Name) else None


def _receiving_statement(path: Sequence[ast.AST]) -> ast.stmt | None:
    match path:
        case [*outer, ast.IfExp() as choice, value] if value is not choice.test:
            return _receiving_statement([*outer, choice])
        case [*_, ast.Assign() | ast.AugAssign() | ast.Return() as statement, value]:
            return statement if value is statement.value else None
        case _:
            return None


class CallPath:
    """A site, with the sites of the calls that lead to it."""

    def __init__(self, sites: Sequence[CallSite]) -> None:
        """`sites` are outermost first."""
        self.order = tuple(site.offset for site in sites)
        """Compares as paths do in a run that takes no backward jump."""
        self.loops = tuple(
            (self.order[:depth], loop) for depth, site in enumerate(sites) for loop in site.loops
        )
        """Each loop, with what tells apart the calls of its function."""
        users = [site for site in reversed(sites) if site.is_users]
        self.location = users[0].location if users else None
        self.assigned = next((site.assigned for site in users if site.assigned != ""), None)
