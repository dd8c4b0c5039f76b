"""`nl.device_print`, `print(tile)` and `np.asarray(tile)`."""

import sys
from typing import Any

import numpy as np

from tilewright.frontend.tracing.recording import ACTIVE, recording
from tilewright.frontend.tracing.value_flow import check_only_observed
from tilewright.frontend.tracing.values import Contents, LiveValues, NoValues
from tilewright.frontend.tracing.views import StridedView, describe
from tilewright.hardware.numerics import Array, encode
from tilewright.support.diagnostics import TilewrightError, printable, warn

_UNWRITTEN = "--"


def device_print(print_prefix: str, tensor: Any) -> None:
    """Prints a tensor's values at this point of the kernel. It adds no instruction, and no time."""
    if not isinstance(tensor, StridedView):
        raise TilewrightError(f"device_print is given {describe(tensor)}, expected a tensor")
    title = f"{printable(str(print_prefix))} {tensor!r}"
    try:
        live = _live_values(tensor)
        live.probe(tensor, recording().launch.core, lambda found: print(title + _shown(found)))
    except NoValues as none:
        print(f"{title} has no values: {none.diagnostic.message}")


def as_text(view: StridedView) -> str:
    """It never fails, since messages and debuggers ask for it too."""
    try:
        return repr(view) + _shown(_live_values(view).read(view, recording().launch.core))
    except NoValues as none:
        return f"{view!r} has no values: {none.diagnostic.message}"
    except TilewrightError as error:
        at, message = error.diagnostic.location, error.diagnostic.message
        return f"{view!r} has no values: {f'{at}: ' * bool(at)}{message}"


def as_array(view: StridedView, is_bool: bool) -> Array:
    """A copy, in the tensor's own type. What is unwritten is NaN, or 0 among integers."""
    try:
        live, active = _live_values(view), recording()
        users = active.users_sites(sys._getframe())  # pyright: ignore[reportPrivateUsage]
        check_only_observed(users, view.name)
        values, unwritten = live.read(view, active.launch.core)
    except NoValues as none:
        raise TilewrightError(f"{view.name} has no values: {none.diagnostic.message}") from None
    if unwritten is not None:
        blank = np.nan if view.element_type.is_float else 0
        values = np.where(unwritten, np.array(blank, values.dtype), values)
        warn(
            f"{np.count_nonzero(unwritten):,} of the {view.size:,} elements of {view.name} are "
            f"unwritten, and are given as {blank}",
            next((sites[frame.f_lasti].location for frame, sites in users), None),
        )
    return values != 0 if is_bool else encode(values, view.element_type)


def _live_values(view: StridedView) -> LiveValues:
    if (active := ACTIVE.get()) is None or not active.owns(view):
        site = view.storage.site
        is_bare = site.location is None and not site.is_argument
        raise NoValues("it is only a shape and a type" if is_bare else "its kernel has ended")
    return active.live_values()


def _shown(contents: Contents) -> str:
    values, unwritten = contents
    if unwritten is None:
        return f"\n{values}"
    if unwritten.all():
        return " is all unwritten"

    def cell(position: Any, /) -> str:
        return _UNWRITTEN if unwritten.flat[position] else f"{values.flat[position]:.8g}"

    positions = np.arange(values.size).reshape(values.shape)
    return (
        f" has {np.count_nonzero(unwritten):,} unwritten elements, shown as {_UNWRITTEN}\n"
        + np.array2string(positions, formatter={"int": cell})
    )
