"""`--expect`: compares an output with an array file."""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.element_types import F32
from tilewright.hardware.numerics import Array, decode, element_type_for
from tilewright.support.diagnostics import (
    Diagnostic,
    Location,
    TilewrightError,
    located,
    note,
    one_of,
)
from tilewright.support.locations import location_of
from tilewright.tools.checking.tolerances import Tolerance, compare
from tilewright.tools.formats.arrays import load_array
from tilewright.tools.running.outputs import Output, declared_types


@dataclass(frozen=True)
class Reference:
    name: str
    """Of the output, such as `result0`."""
    file: str
    values: Array

    @staticmethod
    def load(function: func.FuncOp, name: str, file: str) -> "Reference":
        if name not in (names := declared_types(function)):
            known = one_of(names) if names else "a function with outputs"
            raise TilewrightError(
                f"--expect names '{name}', expected {known}", location_of(function)
            )
        array = load_array(file)
        if (element_type := element_type_for(array.dtype)) is not None:
            array = decode(array, element_type)
        elif array.dtype.kind != "b":
            raise TilewrightError(f"it holds {array.dtype}, expected real numbers", Location(file))
        return Reference(name, file, array)

    def check(
        self, output: Output, rtol: float | None, atol: float | None, module: ModuleOp
    ) -> str:
        """Fails, or says how well the output agrees."""
        tolerance = Tolerance.default(output.element_type, self.values).overridden(rtol, atol)
        with located(Location(self.file), f"{self.name} "):
            result = compare(output.values, self.values, tolerance)
            if result.wrong:
                raise TilewrightError(
                    f"differs in {result.wrong} of {self.values.size} elements ({tolerance}); "
                    f"{result.worst}",
                    notes=self._explain_by_rounding(output, module),
                )
        detail = "exactly" if result.worst is None else f"({tolerance}); {result.worst}"
        return f"{self.name} agrees with {self.file} {detail}"

    def _explain_by_rounding(self, output: Output, module: ModuleOp) -> list[Diagnostic]:
        tiles = (
            t for op in module.walk() if isinstance(op, TileOp) for t in op.instruction().tiles
        )
        floats = (tile.element_type for tile in tiles if tile.element_type.is_float)
        narrowest = min(floats, key=lambda found: found.mantissa_bits, default=F32)
        tolerance = Tolerance.for_rounding(narrowest, self.values)
        if narrowest is F32 or compare(output.values, self.values, tolerance).wrong:
            return []
        hint = (
            f"the kernel rounds to {narrowest}, which would explain this if the reference does "
            f"not; --atol {tolerance.atol:.2g} allows for that"
        )
        return [note(hint, Location(self.file))]
