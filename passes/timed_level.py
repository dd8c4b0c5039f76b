"""Takes a program to the level that its architecture's timing model reads."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.architecture import architecture_of
from tilewright.hardware.neuron.generations import GENERATIONS
from tilewright.hardware.xdna.core import ARCHITECTURE as XDNA
from tilewright.passes import PASSES
from tilewright.passes.pipeline import apply_pass, expand


class TimingContext(Context, ABC):
    """That of Tilewright's own tools, in which a pass can time what it might emit."""

    @abstractmethod
    def running_ns(self, function: func.FuncOp) -> float:
        """Its modelled time without values, the fixed cost aside."""


def lowered_for_timing(context: Context, module: ModuleOp) -> ModuleOp:
    """A lowered copy, or the module itself if it is at that level already."""
    steps = _remaining_passes(module)
    copy = module.clone() if steps else module
    for step in steps:
        apply_pass(context, copy, step, verifies=not step.name.startswith("bir-"))
    return copy


def _remaining_passes(module: ModuleOp) -> Sequence[ModulePass]:
    """What the author of a kernel has left on the host stays there."""
    dialects, architecture = {op.dialect_name() for op in module.walk()}, architecture_of(module)
    if dialects & {"xdna", "sparsecore"}:
        return ()
    if architecture not in GENERATIONS:
        # On a TPU, loops are timed as they are, on the TensorCore.
        return list(expand([PASSES["lower-to-xdna"]()()])) if architecture == XDNA else ()
    from tilewright.passes.neuron.allocation import BirAllocate
    from tilewright.passes.neuron.pipelines import LowerToBir

    pipeline = LowerToBir(sparse_weights="any-float")
    if dialects & {"nki", "penguin"}:
        return pipeline.kernel_stages()
    return [BirAllocate()] if dialects & {"bir", "pe"} else pipeline.stages()
