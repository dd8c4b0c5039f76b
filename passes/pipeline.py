"""Applies passes, among them those that stand for a sequence of others."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.upstream.extension import adopt
from tilewright.dialects.verification import verify
from tilewright.passes import PASSES
from tilewright.passes.rewriting import fill_locations, patterns_keep_locations
from tilewright.support.collector import collector_paused
from tilewright.support.diagnostics import located, without_repeats
from tilewright.support.exceptions import failing_as
from tilewright.support.locations import location_of


class NamedPipeline(ModulePass, ABC):
    """The tools expand it into its stages, so that they can print and check each one."""

    @abstractmethod
    def stages(self) -> Sequence[ModulePass]: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for stage in self.stages():
            stage.apply(ctx, op)
            verify(op)


def expand(passes: Iterable[ModulePass]) -> Iterator[ModulePass]:
    for item in passes:
        if isinstance(item, NamedPipeline):
            yield from expand(item.stages())
        else:
            yield item


def apply_pass(context: Context, module: ModuleOp, step: ModulePass, verifies: bool = True) -> None:
    at = location_of(module)
    with collector_paused():
        with failing_as(f"the pass '{step.name}' failed", at), located(at):
            if step.name in PASSES:
                step.apply(context, module)
            else:
                fill_locations(module, module.location)  # A named linalg op's body has none.
                with patterns_keep_locations():
                    step.apply(context, module)
        if verifies:
            verify(module)
        adopt(context, module)


def apply_passes(context: Context, module: ModuleOp, steps: Iterable[ModulePass]) -> None:
    with without_repeats():
        for step in steps:
            apply_pass(context, module, step)
