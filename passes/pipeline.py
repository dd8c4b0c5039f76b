"""Passes that stand for a sequence of others."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.verification import verify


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
