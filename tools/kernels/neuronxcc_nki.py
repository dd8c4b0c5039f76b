"""What `import neuronxcc.nki` gives: the older API's ways to mark and run a kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilewright.frontend.neuronxcc import compiler, isa, language, typing
from tilewright.frontend.neuronxcc.typing import tensor
from tilewright.frontend.nki.missing import module_getattr
from tilewright.support.diagnostics import check_choice
from tilewright.tools.kernels import jit as current
from tilewright.tools.kernels.benchmarks import baremetal, benchmark

__all__ = [
    "baremetal", "benchmark", "compiler", "isa", "jit", "language", "profile", "simulate_kernel",
    "tensor", "trace", "typing",
]  # fmt: skip
__path__: list[str] = []  # Its other modules can then be imported, as stand-ins.

__getattr__ = module_getattr("neuronxcc.nki", __all__, lacking="FrameworkKernel kernels nccl")

_MODES = ("auto", "jax", "torchxla", "baremetal", "benchmark", "simulation", "trace")


def jit(func: Callable[..., Any] | None = None, mode: str = "auto", **options: Any) -> Any:
    """Of the modes, only `benchmark` differs away from a device."""
    check_choice("mode", mode, _MODES)
    if func is None:
        return partial(jit, mode=mode, **options)
    kernel = current.jit(func, **options)
    if not isinstance(func, current.Kernel):
        kernel = current.OlderKernel(kernel.function, kernel.arch)
    return benchmark(kernel, **options) if mode == "benchmark" else kernel


def simulate_kernel(kernel: Callable[..., Any], /, *arguments: Any, **parameters: Any) -> Any:
    return jit(kernel)(*arguments, **parameters)


trace, profile = jit, benchmark
