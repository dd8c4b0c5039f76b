"""The dialects, passes and formats that the tools know."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any

from xdsl.context import Context
from xdsl.universe import XDSL_UNIVERSE, Universe

from tilewright.dialects import DIALECTS
from tilewright.dialects.upstream import UPSTREAM_DIALECTS
from tilewright.passes import PASSES, UPSTREAM_PASSES
from tilewright.passes.upstream import WITHDRAWN
from tilewright.support.diagnostics import TilewrightError, warn
from tilewright.tools.driver.plugins import import_plugin, loading, universe_of
from tilewright.tools.driver.timing import DriverContext
from tilewright.tools.formats import INPUT_FORMATS, OUTPUT_FORMATS

_BUILT_IN_ENTRY_POINTS = ("xdsl", "tilewright", "xdsl_jax")
"""The last has a `stablehlo` of its own, which reads fewer of JAX's forms than ours."""


class Registry:
    """The built-ins, the installed plugins that work, and the given plugins, which must."""

    def __init__(self, plugins: Iterable[str] = ()) -> None:
        self.dialects = {**XDSL_UNIVERSE.all_dialects, **UPSTREAM_DIALECTS, **DIALECTS}
        stock = {name: f for name, f in XDSL_UNIVERSE.all_passes.items() if name not in WITHDRAWN}
        self.passes = {**stock, **UPSTREAM_PASSES, **PASSES}
        self.targets = {**XDSL_UNIVERSE.all_targets, **OUTPUT_FORMATS}
        self.frontends = {**XDSL_UNIVERSE.all_frontends, **INPUT_FORMATS}
        self.origins: dict[tuple[str, str], str] = {}
        """Which plugin gave each ("pass", name), ("dialect", name) and so on."""
        self._load_installed()
        for plugin in plugins:
            self._add(plugin, universe_of(plugin, import_plugin(plugin)))

    def context(self, allow_unregistered: bool = False) -> Context:
        context = DriverContext(allow_unregistered)
        for name, factory in self.dialects.items():
            context.register_dialect(name, factory)
        return context

    def _load_installed(self) -> None:
        for entry in sorted(entry_points(group="xdsl.universe"), key=lambda entry: entry.name):
            if entry.module.partition(".")[0] in _BUILT_IN_ENTRY_POINTS:
                continue
            try:
                with loading(entry.name):
                    if not isinstance(universe := entry.load(), Universe):
                        raise TypeError(f"{entry.value} is no Universe")
                self._add(entry.name, universe)
            except TilewrightError as error:
                warn(f"{error.diagnostic.message}; it is left out")

    def _add(self, plugin: str, universe: Universe) -> None:
        """Adds all of a plugin or, if any name clashes, none of it."""
        tables: list[tuple[str, dict[str, Any], Mapping[str, Callable[[], Any]]]] = [
            ("dialect", self.dialects, universe.all_dialects),
            ("pass", self.passes, universe.all_passes),
            ("output format", self.targets, universe.all_targets),
            ("input format", self.frontends, universe.all_frontends),
        ]
        for kind, known, added in tables:
            for name in sorted(added.keys() & known.keys()):
                other = self.origins.get((kind, name))
                with loading(plugin):
                    is_twin = other and _source(known[name]()) == _source(added[name]())
                if not is_twin:
                    owner = f"the plugin '{other}' defines" if other else "is built in"
                    raise TilewrightError(
                        f"the plugin '{plugin}' defines the {kind} '{name}', which {owner}"
                    )
        for kind, known, added in tables:
            known.update({name: loading(plugin)(factory) for name, factory in added.items()})
            self.origins.update({(kind, name): plugin for name in added})


def _source(definition: Any) -> object:
    """The file that a class, or a dialect's first op, is in: one plugin may be named two ways."""
    member = next(iter(getattr(definition, "operations", ())), definition)
    return inspect.getfile(member) if isinstance(member, type) else member
