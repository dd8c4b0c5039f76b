"""`nki.benchmark` and `nki.baremetal`, as harnesses written for a device call them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tilewright.frontend.neuronxcc.typing import TensorSpecification
from tilewright.frontend.tracing.recording import ACTIVE
from tilewright.frontend.tracing.trace import definition_of
from tilewright.interpreter.profile import Profile
from tilewright.support.diagnostics import TilewrightError, remark, without_repeats
from tilewright.support.exceptions import hiding_our_frames
from tilewright.support.units import format_time
from tilewright.tools.kernels.jit import Kernel, KernelProgram, disables_dge, jit

_FILES = ("save_neff_name", "save_trace_name")


@dataclass(frozen=True)
class BenchmarkResult:
    """Every run takes the same modelled time, so every percentile is that."""

    profile: Profile

    @property
    def nc_latency(self) -> "BenchmarkResult":
        return self

    def get_latency_percentile(self, percentile: float) -> float:
        """In microseconds."""
        if not 0 <= percentile <= 100:
            raise TilewrightError(f"the percentile is {percentile}, expected 0 to 100")
        return self.profile.time_ns / 1000

    def __str__(self) -> str:
        return f"{format_time(self.profile.time_ns)} (modelled)"


class Benchmark(Kernel):
    """Each call leaves the kernel's modelled time in `benchmark_result`."""

    def __init__(self, kernel: Kernel, options: dict[str, Any], owner: "Benchmark | None" = None):
        super().__init__(kernel.function, kernel.arch, kernel.cores)
        self._kernel, self._options, self._owner = kernel, options, owner or self
        self.benchmark_result: BenchmarkResult | None = None

    def __getitem__(self, cores: object) -> "Benchmark":
        return Benchmark(self._kernel[cores], self._options, self._owner)

    @hiding_our_frames
    def __call__(self, *arguments: Any, **parameters: Any) -> Any:
        """Returns the kernel's results, or None if an argument has no data."""
        if ACTIVE.get() is not None:
            return self.function(*arguments, **parameters)
        with without_repeats():
            flags = str(self._options.get("additional_compile_opt") or "")
            compiled = KernelProgram(self, disable_dge=disables_dge(flags))
            program, arrays = compiled.launch(arguments, parameters)
            result = BenchmarkResult(program.profile(*arrays, values=False))
            self.benchmark_result = self._owner.benchmark_result = result
            files = [name for option in _FILES if (name := self._options.get(option))]
            remark(
                f"{program.trace.function.name} takes {format_time(result.profile.time_ns)} on "
                f"{program.trace.function.generation}, modelled and not measured"
                + "".join(f"; {name} is not written" for name in files),
                definition_of(self.function),
            )
            if any(isinstance(array, TensorSpecification) for array in arrays):
                return None
            return self.results(program, arrays)


def benchmark(kernel: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Takes a kernel of either API. Of `additional_compile_opt`, only `--disable-dge` counts."""
    if kernel is None:
        return partial(benchmark, **options)
    return Benchmark(jit(kernel, **options), options)


def baremetal(kernel: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Every kernel is simulated here."""
    return jit(kernel, **options)
