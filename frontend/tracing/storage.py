"""The tensors that a kernel allocates or is given, and the instructions that it runs on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

from tilewright.analysis.traces import Form
from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair, pairs_of, row_major_steps
from tilewright.support.diagnostics import Location


@dataclass(frozen=True, eq=False)
class TensorType:
    """Stands for an argument in HBM. Given twice, it is one tensor."""

    shape: tuple[int, ...]
    element_type: ElementType
    is_bool: bool = False


@dataclass(eq=False)
class AllocationSite:
    """The tensors of one type that one place in the Python allocates. An argument is alone."""

    name: str | None
    location: Location | None
    memory: Memory
    element_type: ElementType
    shape: tuple[int, ...]
    first_partition: int | None = None
    """Given only with a manual address."""
    is_argument: bool = False
    is_shared: bool = False
    """Whether the cores of a launch all get the same tensors."""
    device_depth: int = 0
    """How many loops on the device repeat it."""
    contents: bytes | None = None
    """Those of a constant, as stored."""
    instances: list["Storage"] = field(default_factory=list["Storage"])

    @property
    def is_given(self) -> bool:
        """Whether it is there, with its values, before the kernel starts."""
        return self.is_argument or self.contents is not None

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return row_major_steps(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def row_bytes(self) -> int:
        """The bytes in one partition; in HBM, all of them."""
        return prod(self.shape[self.memory.is_on_chip :]) * self.element_type.size


class Storage:
    """One tensor. Times count the instructions that the kernel has run."""

    __slots__ = (
        "address",
        "first_use",
        "label",
        "last_use",
        "serial",
        "site",
        "starts_overwritten",
    )

    def __init__(self, site: AllocationSite, address: int | None = None, label: str = "") -> None:
        self.site = site
        self.serial = len(site.instances)
        self.address = address
        self.label = label
        """Its `name=`."""
        self.first_use = self.last_use = 0
        self.starts_overwritten = False
        """Whether its first use replaces all of it, so that what it held before cannot matter."""
        site.instances.append(self)


class ViewType(NamedTuple):
    """A view's type, shape and strides, without its allocation instance or offset."""

    site: AllocationSite
    element_type: ElementType
    shape: tuple[int, ...]
    steps: tuple[int, ...]

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return pairs_of(self.steps, self.shape)


class DeviceHeader(NamedTuple):
    """What steers a loop on the device, as `traces.DeviceLoop` describes it."""

    register: ViewType
    bounds: tuple[ViewType | int, ...]
    location: Location | None

    @property
    def view_types(self) -> Sequence[ViewType]:
        return [self.register, *(bound for bound in self.bounds if not isinstance(bound, int))]


NUMBERS_PER_OPERAND = 3
"""An operand's serial, its first partition, and its first element within that."""


@dataclass(eq=False, slots=True)
class CallTemplate:
    """A call of an instruction, but for the numbers that say where its operands are."""

    form: Form
    view_types: Sequence[ViewType]
    reads: Sequence[int]
    """The positions of the operands that it only reads."""
    writes: Sequence[tuple[int, bool]]
    """Those of the others, each with whether it leaves nothing of what the whole tensor held."""
