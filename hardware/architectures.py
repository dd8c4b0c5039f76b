"""The names that `--arch` takes."""

from collections.abc import Mapping
from typing import TypeVar

from tilewright.hardware.neuron.generations import GENERATIONS
from tilewright.support.diagnostics import TilewrightError, one_of

_Generation = TypeVar("_Generation")

ARCHITECTURES = (*GENERATIONS, "xdna2", "tpu-v4", "tpu-v5p", "tpu-v6e", "tpu-7x")
DEFAULT_ARCHITECTURE = "trn2"
DEFAULT_MX_ARCHITECTURE = "trn3"
"""For a program that has MX instructions."""


def generation_named(architecture: str, family: Mapping[str, _Generation]) -> _Generation:
    if architecture not in family:
        raise TilewrightError(f"needs {one_of(family)}, but the architecture is {architecture}")
    return family[architecture]
