"""Lends the timing model to the passes, which may not import the interpreter."""

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import BlockArgument
from xdsl.utils.hints import isa

from tilewright.dialects.fixed_arguments import fixed_value
from tilewright.dialects.sparse_arguments import given_arguments
from tilewright.passes.timed_level import TimingContext, lowered_for_timing
from tilewright.tools.driver.entry import find_entry


class DriverContext(TimingContext):
    def running_ns(self, function: func.FuncOp) -> float:
        # It imports NumPy, which most lowerings do not need.
        from tilewright.interpreter import Executable

        module = function.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        lowered = find_entry(lowered_for_timing(self, module), function.sym_name.data)
        arguments = list(map(_zeros, given_arguments(lowered)))
        profile = Executable(lowered).run(arguments, is_timed=True, computes_values=False).profile
        assert profile is not None
        return profile.running_ns


def _zeros(argument: BlockArgument) -> object:
    import numpy as np

    if not isa(declared := argument.type, MemRefType):
        return fixed_value(argument) or 0
    return np.broadcast_to(False, [max(size, 0) for size in declared.get_shape()])
