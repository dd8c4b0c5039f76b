"""Imports a plugin, and finds what it defines."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe

from tilewright.support.diagnostics import TilewrightError, warn
from tilewright.support.exceptions import describe_exception

_Item = TypeVar("_Item")


@contextmanager
def loading(plugin: str) -> Generator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        message = f"cannot load the plugin '{plugin}': {describe_exception(error)}"
        raise TilewrightError(message) from error


def import_plugin(plugin: str) -> ModuleType:
    """Imports a `.py` file, or a module by name. The modules beside it can be imported too."""
    is_file = plugin.endswith(".py") or os.sep in plugin
    path = Path(plugin).resolve()
    if is_file and not path.is_file():
        raise TilewrightError(f"cannot load the plugin '{plugin}': there is no such file")
    if (folder := str(path.parent)) not in sys.path:
        sys.path.append(folder)
    with loading(plugin):
        return (
            _import_file(path, path.stat().st_mtime_ns)
            if is_file
            else importlib.import_module(plugin)
        )


@cache
def _import_file(path: Path, modified: int) -> ModuleType:
    # Its usual name if possible, so that a plugin that imports it sees the same classes.
    importlib.invalidate_caches()
    usual = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if usual is not None and usual.origin == str(path):
        return importlib.import_module(path.stem)
    # Otherwise a name of its own, so that a plugin called `json.py` hides nothing.
    name = f"tilewright_plugin_{abs(hash((path, modified))):x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("expected a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def universe_of(plugin: str, module: ModuleType) -> Universe:
    """The passes and dialects among a module's names, but not those of xDSL or Tilewright."""
    universe = Universe()
    for value in vars(module).values():
        if isinstance(value, Dialect):
            if not any(map(_is_built_in, (*value.operations, *value.attributes))):
                _add(plugin, universe.all_dialects, value.name, value)
        elif (
            isinstance(value, type)
            and issubclass(value, ModulePass)
            and not (_is_built_in(value) or inspect.isabstract(value))
            and hasattr(value, "name")
        ):
            _add(plugin, universe.all_passes, value.name, value)
    if not (universe.all_dialects or universe.all_passes or "semantics" in vars(module)):
        warn(f"the plugin '{plugin}' defines no Dialect, and no ModulePass with 'name' and 'apply'")
    return universe


def _is_built_in(definition: type) -> bool:
    return definition.__module__.partition(".")[0] in ("xdsl", "tilewright")


def _add(plugin: str, table: dict[str, Callable[[], _Item]], name: str, item: _Item) -> None:
    if name in table and table[name]() is not item:
        raise TilewrightError(f"the plugin '{plugin}' defines '{name}' twice")
    table[name] = lambda: item
