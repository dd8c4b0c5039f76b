"""IR to IR."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name

from xdsl.passes import ModulePass

PASSES: Mapping[str, Callable[[], type[ModulePass]]] = {
    name: partial(resolve_name, f"{__name__}.{home}")
    for name, home in {
        "lower-to-bir": "neuron.pipelines:LowerToBir",
        "convert-nki-to-penguin": "neuron.nki_to_penguin:ConvertNkiToPenguin",
        "convert-penguin-to-bir": "neuron.penguin_to_bir:ConvertPenguinToBir",
    }.items()
}
"""Tilewright's own passes. Each is imported when it is first used."""

UPSTREAM_PASSES: Mapping[str, Callable[[], type[ModulePass]]] = {
    "lower-affine": partial(resolve_name, f"{__name__}.upstream.lower_affine:LowerAffine")
}
"""What the tools use in place of xDSL's passes of the same names."""
