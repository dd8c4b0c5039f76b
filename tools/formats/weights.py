"""`-t weights`: a layer's constants as safetensors, for the kernel that `-t nki-python` prints."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.memrefs import element_type_of, memref_type
from tilewright.dialects.weights import weights_of
from tilewright.frontend.printing.module import printed_parameters
from tilewright.frontend.printing.names import Names, identifier
from tilewright.hardware.numerics import Array, storage_dtype
from tilewright.interpreter.host.symbols import stored_values
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import blaming, location_of
from tilewright.tools.formats.arrays import as_safetensors
from tilewright.tools.formats.base import BinaryTarget


@dataclass(frozen=True)
class WeightsTarget(BinaryTarget):
    name = "weights"

    def encode(self, context: Context, module: ModuleOp) -> bytes:
        arrays: dict[str, Array] = {}
        symbols: dict[str, str] = {}
        functions = [op for op in module.walk() if isinstance(op, func.FuncOp) and op.body.blocks]
        for name, op in (pair for each in functions for pair in _named_weights(each)):
            symbol, value = op.name_.string_value(), weights_of(op)
            assert value is not None
            with blaming(op):
                if (other := symbols.setdefault(name, symbol)) != symbol:
                    raise TilewrightError(
                        f"names weights that are '{name}' in Python, as @{other} is in another "
                        "function, expected different names"
                    )
                dtype = storage_dtype(element_type_of(memref_type(op.memref).element_type))
                arrays[name] = stored_values(value).astype(dtype)
        if not arrays:
            message = "there are no weights, expected a layer with constants, after -p lower-to-nki"
            raise TilewrightError(message, location_of(module))
        return as_safetensors(arrays, {})


def _named_weights(function: func.FuncOp) -> list[tuple[str, memref.GetGlobalOp]]:
    """As the printed kernel names them, after its other parameters."""
    names = Names()
    for argument in printed_parameters(function):
        names.add(argument, f"arg{argument.index}")
    uses = (op for op in function.walk() if isinstance(op, memref.GetGlobalOp) and weights_of(op))
    by_symbol = {op.name_.string_value(): op for op in uses}
    return [(names.fresh(identifier(symbol)), op) for symbol, op in by_symbol.items()]
