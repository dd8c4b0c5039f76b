"""Reads MLIR text, keeping where each op stood and saying what to do about unknown ones."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
    UnregisteredOp,
)
from xdsl.ir import Operation, SSAValue
from xdsl.parser.core import ForwardDeclaredValue
from xdsl.utils.exceptions import DiagnosticException, MultipleSpansParseError, ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tilewright.dialects.upstream.parser import UpstreamParser
from tilewright.support.diagnostics import TilewrightError, note, suggestion
from tilewright.support.foreign_dialects import advice_on
from tilewright.support.limits import MAX_NESTING
from tilewright.support.locations import location_attribute, location_of
from tilewright.support.sources import Source
from tilewright.support.value_names import record_names

_RENAMED_OPS = {
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "bufferization.to_memref": "bufferization.to_buffer",
    "llvm.mlir.null": "llvm.mlir.zero",
}
"""Names that MLIR has changed since the `func` dialect, with no change of meaning."""

_STANDARD_DIALECT_HEIRS = ("func", "arith", "memref", "cf", "math")
_PRINT_GENERIC = "print it with its own tool's --mlir-print-op-generic"
_TOSA_OP = re.compile(r'(?:[^=\n]*=\s*)?"?(tosa\.\w+)')
_ALLOW = "--allow-unregistered-dialect"
_ALIAS_TOKENS = (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT)


def parse_module(context: Context, source: Source, implicit_module: bool = True) -> ModuleOp:
    """Parses `source`. Whatever is wrong with it becomes a located `TilewrightError`."""
    parser = None
    try:
        parser = _LocatingParser(context, source)
        module = parser.parse_module(implicit_module)
    except ParseError as error:
        references = error.refs if isinstance(error, MultipleSpansParseError) else []
        notes = [note(text or "see also", source.location(at.start)) for at, text in references]
        message = " ".join(error.msg.split())
        if parser and (tosa := _TOSA_OP.match(source.text, parser.statement_start)):
            message = f"'{tosa[1]}' is TOSA, which is not read{advice_on(tosa[1])}"
        raise TilewrightError(message, source.location(error.span.start), notes) from None
    except Exception as error:
        if isinstance(error, TilewrightError) and error.diagnostic.location:
            raise
        # xDSL's constructors report bad text with exceptions of many types.
        position = parser.statement_start if parser else 0
        raise TilewrightError(_describe(error), source.location(position)) from None
    if isinstance(module.location, UnknownLoc):
        module.location = location_attribute(source.location(0))
    if any(dialect.name == "llvm" for dialect in context.loaded_dialects):
        from tilewright.dialects.upstream.llvm import name_variadic_callees

        name_variadic_callees(module)
    if "unsigned" in source.text:
        from tilewright.dialects.upstream.scf import make_loops_signed

        make_loops_signed(module)
    return module


def _describe(error: Exception) -> str:
    if isinstance(error, TilewrightError):
        return error.diagnostic.message
    if isinstance(error, RecursionError):
        return "attributes, types or expressions nest too deeply"
    text = " ".join(str(error).split())
    if "int_max_str_digits" in text:
        return "a number here has too many digits"
    # The others speak of the parser's variables, not of the text.
    is_about_text = isinstance(error, DiagnosticException | ValueError | NotImplementedError)
    if text and is_about_text and not text.startswith("zip()"):
        return text
    return "this is malformed: a part is missing, repeated or out of place"


class _LocatingParser(UpstreamParser):
    def __init__(self, context: Context, source: Source) -> None:
        super().__init__(context, source.text, source.name)
        self._source = source
        self._file = StringAttr(source.name)
        self._starts = [0]
        """Where the last alias definition starts, and each op that is being parsed."""

    @property
    def statement_start(self) -> int:
        return self._starts[-1]

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        while self._current_token.kind in _ALIAS_TOKENS:
            self._parse_alias_def()
        if self._is_at_end():
            return ModuleOp([])
        try:
            return super().parse_module(allow_implicit_module)
        except ParseError:
            if self._is_at_end() and len(self._starts) == 1:
                self._refuse_undefined_values()
            raise

    def _is_at_end(self) -> bool:
        return self._current_token.kind is MLIRTokenKind.EOF

    def _refuse_undefined_values(self) -> None:
        for name, values in self.forward_ssa_references.items():
            users = [use.operation for value in values.values() for use in value.uses]
            if found := [location for location in map(location_of, users) if location]:
                first = min(found, key=lambda location: (location.line, location.column))
                raise TilewrightError(f"%{name} is used but never defined", first)

    def _parse_alias_def(self) -> None:
        self._starts[0] = self.pos
        super()._parse_alias_def()

    def parse_operation(self) -> Operation:
        self._starts.append(start := self.pos)
        if len(self._starts) > MAX_NESTING + 2:
            self.raise_error(f"regions nest deeper than the limit of {MAX_NESTING}", start)
        op = super().parse_operation()
        self._starts.pop()
        if op.regions and any(map(self._is_defined_within, op.operands)):
            self.raise_error("this op uses a value that only its own region defines", start)
        if isinstance(op.location, UnknownLoc):
            at = self._source.location(start)
            op.location = FileLineColLoc(self._file, IntAttr(at.line), IntAttr(at.column))
        return op

    def _is_defined_within(self, operand: SSAValue) -> bool:
        """Whether its definition came while the op was being read, too early to be linked to it."""
        awaited = (values.values() for values in self.forward_ssa_references.values())
        return isinstance(operand, ForwardDeclaredValue) and operand not in chain.from_iterable(
            awaited
        )

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        super()._register_ssa_definition(name, values, span)
        record_names(name, values)

    def _get_op_by_name(self, name: str) -> type[Operation]:
        is_generic = self._current_token.kind is MLIRTokenKind.L_PAREN and self._is_quoted()
        stack = self._parser_state.dialect_stack
        op_type = self.ctx.get_optional_op(_RENAMED_OPS.get(name, name), dialect_stack=stack)
        if op_type is None or (issubclass(op_type, UnregisteredOp) and not is_generic):
            self.raise_error(_explain_unknown(self.ctx, name, is_generic), self.statement_start)
        if not is_generic and not _has_custom_syntax(op_type):
            message = f"'{name}' is known only in generic form; {_PRINT_GENERIC}"
            self.raise_error(message, self.statement_start)
        return op_type

    def _is_quoted(self) -> bool:
        """Whether the op's name, which has just been read, was a string."""
        text, position = self._source.text, self.pos - 1
        while text[position].isspace():
            position -= 1
        return text[position] == '"'

    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Any:
        position = self.pos
        try:
            return super()._parse_dialect_type_or_attribute_body(
                attr_name, is_type, is_opaque, starting_opaque_pos
            )
        except ParseError as error:
            if error.msg == f"'{attr_name}' is not registered":
                self.raise_error(_explain_unknown_attribute(attr_name, is_type), position)
            raise


def _has_custom_syntax(op_type: type[Operation]) -> bool:
    return any("parse" in vars(base) for base in op_type.__mro__ if base is not Operation)


def _explain_unknown(context: Context, name: str, is_generic: bool) -> str:
    """Why an op is not known, and the way out."""
    dialect_name, _, short_name = name.partition(".") if "." in name else ("", "", name)
    if dialect_name in ("", "std") or name == "builtin.func":
        heirs = (f"{heir}.{short_name}" for heir in _STANDARD_DIALECT_HEIRS)
        known = {
            op.name for d in _STANDARD_DIALECT_HEIRS for op in context.get_dialect(d).operations
        }
        if heir := next(filter(known.__contains__, heirs), None):
            return (
                f"'{name}' is MLIR from before the func dialect (LLVM 14 or older); "
                f"write '{heir}', and name the dialect of every other op, "
                "or print the file again with a newer tool"
            )
        if not dialect_name:
            return f"'{name}' is no op, expected a name such as 'arith.addf'"
    way_out = f"pass {_ALLOW}" if is_generic else f"{_PRINT_GENERIC} and pass {_ALLOW}"
    if (dialect := context.get_optional_dialect(dialect_name)) is None:
        return (
            f"'{name}' is of the unknown dialect '{dialect_name}'; load the dialect with "
            f"--load-dialect-plugin, or {way_out}"
        )
    if dialect_name in ("stablehlo", "chlo"):
        return f"'{name}' is not among the ops that Tilewright reads, which docs/exports.md lists"
    hint = suggestion(name, (op.name for op in dialect.operations), cutoff=0.85)
    return f"'{name}' is an unknown op" + (hint or f"; {way_out}")


def _explain_unknown_attribute(name: str, is_type: bool) -> str:
    return (
        f"'{name}' is an unknown {'type' if is_type else 'attribute'}; load its dialect with "
        f"--load-dialect-plugin, or pass {_ALLOW}"
    )
