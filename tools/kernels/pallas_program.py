"""What `tilewright.compile` makes of a JAX function that calls SparseCore kernels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.passes import ModulePass

from tilewright.frontend.tracing.storage import TensorType
from tilewright.frontend.tracing.trace import map_leaves
from tilewright.passes.pipeline import apply_passes
from tilewright.support.diagnostics import located
from tilewright.support.sources import Source
from tilewright.tools.kernels.files import KernelFile
from tilewright.tools.kernels.jit import PythonProgram
from tilewright.tools.kernels.pallas import definition_in_jax, trace_pallas
from tilewright.tools.running.frameworks import as_numpy
from tilewright.tools.running.inputs import kernel_element_type
from tilewright.tools.running.programs import Program


class PallasProgram(PythonProgram):
    def __init__(
        self,
        function: Callable[..., Any],
        context: Context,
        passes: Sequence[ModulePass],
        arch: str | None,
        file: KernelFile | None,
        source: Source,
    ) -> None:
        super().__init__(source, context)
        self._function, self._passes, self._arch, self._file = function, passes, arch, file

    def launch(
        self, arguments: Sequence[object], parameters: Mapping[str, object], has_values: bool = True
    ) -> tuple[Program, list[object]]:
        arrays: dict[TensorType, object] = {}

        def abstract(given: object) -> object:
            if not hasattr(given, "__array__") or isinstance(given, type):
                return given
            array = np.asarray(as_numpy(given))
            found = TensorType(array.shape, kernel_element_type(array), array.dtype == bool)
            arrays[found] = given
            return found

        with self._source.quoting():
            with located(definition_in_jax(self._function, self._file), "an argument "):
                positional, keywords = map_leaves((list(arguments), dict(parameters)), abstract)
            traced = trace_pallas(self._function, positional, keywords, self._arch, self._file)
            apply_passes(self.context, traced.ir, self._passes)
        self.module = traced.ir
        program = Program(traced.ir, self._source, context=self.context)
        return program, [arrays[each] for each in traced.arguments]
