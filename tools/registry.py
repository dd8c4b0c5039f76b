"""The dialects, passes and formats that the tools know."""

from xdsl.context import Context
from xdsl.universe import XDSL_UNIVERSE

from tilewright.dialects import DIALECTS
from tilewright.passes import PASSES


class Registry:
    def __init__(self) -> None:
        self.dialects = {**XDSL_UNIVERSE.all_dialects, **DIALECTS}
        self.passes = {**PASSES, **XDSL_UNIVERSE.all_passes}
        self.targets = dict(XDSL_UNIVERSE.all_targets)

    def context(self, allow_unregistered: bool = False) -> Context:
        context = Context(allow_unregistered)
        for name, factory in self.dialects.items():
            context.register_dialect(name, factory)
        return context
