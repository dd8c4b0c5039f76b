"""`tilewright.simulate`: the context in which unchanged code runs its kernels on Tilewright."""

from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tilewright.hardware.architectures import ARCHITECTURES
from tilewright.hardware.sparsecore.generations import DEFAULT_GENERATION, GENERATIONS
from tilewright.interpreter.options import running_with
from tilewright.support.diagnostics import check_choice
from tilewright.tools.kernels.pallas_hook import standing_in_for_tpu
from tilewright.tools.kernels.stand_ins import standing_in_for_aws

_chosen: list[str | None] = [None]
"""The architecture of each open context. Like the imports, it holds for every thread."""


@contextmanager
def simulate(
    arch: str | None = None, *, mx_scale: str | None = None, allow: Iterable[str] = ()
) -> Generator[None]:
    """Inside the block, `import nki` and `import neuronxcc.nki` give Tilewright's language, and
    Pallas sees a TPU, `tpu-7x` by default, whose SparseCore kernels run on the interpreter.

    `arch` overrides each kernel's own choice, as `--arch` does. Left out, it is that of any
    context around this one. NKI kernels that were imported inside still run after the block.
    `mx_scale="ocp"` has `quantize_mx` use OCP's scale, in place of `"trainium"`'s doubled one.
    `allow` names faults that are only warned of: `"unwritten"` results, and `"races"`.
    """
    if arch is not None:
        check_choice("arch", arch, ARCHITECTURES)
    _chosen.append(arch or _chosen[-1])
    try:
        with running_with(mx_scale, allow), standing_in_for_aws(), _tpu(_chosen[-1]):
            yield
    finally:
        _chosen.pop()


def _tpu(arch: str | None) -> AbstractContextManager[None]:
    arch = arch or DEFAULT_GENERATION.name
    return standing_in_for_tpu(arch) if arch in GENERATIONS else nullcontext()


def simulated_architecture() -> str | None:
    return _chosen[-1]
