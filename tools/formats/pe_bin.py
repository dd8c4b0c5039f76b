"""`-t pe-bin`: the Tensor engine's executed stream. docs/pe.md describes it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.interpreter.neuron.pe_stream import encoded_stream
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.formats.base import BinaryTarget


@dataclass(frozen=True)
class PeBinTarget(BinaryTarget):
    name = "pe-bin"

    entry: str | None = None
    """The function, where there are several."""

    def encode(self, context: Context, module: ModuleOp) -> bytes:
        return encoded_stream(find_entry(module, self.entry))
