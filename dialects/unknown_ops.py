"""Why a name is not known, and the way out."""

from xdsl.context import Context

from tilewright.support.diagnostics import suggestion

RENAMED_OPS = {
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "bufferization.to_memref": "bufferization.to_buffer",
    "llvm.mlir.null": "llvm.mlir.zero",
}
"""Names that MLIR has changed since the `func` dialect, with no change of meaning."""

_STANDARD_DIALECT_HEIRS = ("func", "arith", "memref", "cf", "math")
_PRINT_GENERIC = "print it with its own tool's --mlir-print-op-generic"
_ALLOW = "--allow-unregistered-dialect"


def explain_unknown(context: Context, name: str, is_generic: bool) -> str:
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
    hint = suggestion(name, (op.name for op in dialect.operations), cutoff=0.85)
    return f"'{name}' is an unknown op" + (hint or f"; {way_out}")


def explain_generic_only(name: str) -> str:
    return f"'{name}' is known only in generic form; {_PRINT_GENERIC}"


def explain_unknown_attribute(name: str, is_type: bool) -> str:
    return (
        f"'{name}' is an unknown {'type' if is_type else 'attribute'}; load its dialect with "
        f"--load-dialect-plugin, or pass {_ALLOW}"
    )
