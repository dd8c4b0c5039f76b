"""The names that `--arch` takes."""

from tilewright.hardware.neuron.generations import GENERATIONS

ARCHITECTURES = (*GENERATIONS, "xdna2", "tpu-v4", "tpu-v5p", "tpu-v6e", "tpu-7x")
DEFAULT_ARCHITECTURE = "trn2"
DEFAULT_MX_ARCHITECTURE = "trn3"
"""For a program that has MX instructions."""
