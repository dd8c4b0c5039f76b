"""Ops, attributes and verifiers."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name

from xdsl.ir import Dialect

DIALECTS: Mapping[str, Callable[[], Dialect]] = {
    name: partial(resolve_name, f"{__name__}.{home}")
    for name, home in {
        "nki": "nki:NKI",
        "penguin": "penguin:Penguin",
        "bir": "bir:BIR",
        "pe": "pe:PE",
        "xdna": "xdna:XDNA",
        "sparsecore": "sparsecore:SparseCore",
    }.items()
}
"""Tilewright's own dialects. Each is imported when it is first used."""
