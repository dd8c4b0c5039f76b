"""Notes each instruction that a running kernel calls. This is the tracer's inner loop.

A call is keyed by its path through the source, its constants and its views' types. The first with
each key is checked, and becomes a template. Any other only adds its operands' offsets to the trace,
which `rolling` folds into loops.
"""

import sys
from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from enum import EnumType
from itertools import takewhile
from traceback import walk_stack
from types import FrameType, FunctionType

from tilewright.analysis.objections import Objections
from tilewright.dialects import nki
from tilewright.dialects.neuron.ordering import Ordering
from tilewright.frontend.tracing.advice import DrainedSums
from tilewright.frontend.tracing.carried import CarriedVariables
from tilewright.frontend.tracing.device_loops import OpenLoop
from tilewright.frontend.tracing.failures import describe_indices, users_frames_from
from tilewright.frontend.tracing.launches import Launch
from tilewright.frontend.tracing.log import CallLog
from tilewright.frontend.tracing.ordering import NkiInstruction, Scope
from tilewright.frontend.tracing.rolling import Roller
from tilewright.frontend.tracing.sites import CallPath, CallSite, CallSites
from tilewright.frontend.tracing.storage import (
    AllocationSite,
    CallTemplate,
    DeviceHeader,
    Storage,
    TensorType,
)
from tilewright.frontend.tracing.templates import make_template, view_type_of
from tilewright.frontend.tracing.values import LiveValues, NoValues, ValueSource
from tilewright.frontend.tracing.views import LateOperand, StridedView
from tilewright.hardware.element_types import MX_TYPES, ElementType
from tilewright.hardware.neuron import addresses
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.tiles import Memory, check_partition_count
from tilewright.hardware.numerics import Array
from tilewright.support.diagnostics import (
    Diagnostic,
    Location,
    TilewrightError,
    located,
    remark,
    warn,
)
from tilewright.support.limits import MAX_TRACED_CALLS

_HBM, _PSUM = Memory.HBM, Memory.PSUM  # A member is slow to look up.


class Recording:
    """The state of one trace. `root` is the frame that calls the kernel."""

    def __init__(self, generation: Generation, root: FrameType, values: ValueSource | None) -> None:
        self.generation = generation
        self.roller = Roller()
        self.log = CallLog()
        self.launch = Launch()
        self.uses_mx = False
        self.is_older_api = False
        """Whose compiler refused other things, and in which `+=` asks for each running sum."""
        self.objections = Objections()
        self.allocation_sites: dict[Hashable, AllocationSite] = {}
        self._own: set[AllocationSite] = set()
        self.kernel_frame: FrameType | None = None
        self.end: Location | None = None
        """Where the kernel has returned, which is the line of any copy of a returned view."""
        self.device_loops: list[OpenLoop] = []
        self.ordered_regions: dict[CallPath, int] = {}
        self.ordered_region: int | None = None
        """The number of the `no_reorder` block that is running."""
        self._scope = Scope()
        self._root = root
        self._time = 0
        self._sites: dict[int, CallSites] = {}
        """By the identity of the code, which is slow to hash."""
        self._paths: dict[tuple[CallSite, ...], CallPath] = {}
        self._templates: dict[Hashable, CallTemplate] = {}
        self._sums = DrainedSums()
        self._warned: set[CallPath] = set()
        self._values, self._arguments = values, dict[Storage, TensorType]()
        self._live: LiveValues | None = None

    def _sites_of(self, frame: FrameType) -> CallSites:
        if (known := self._sites.get(id(frame.f_code))) is None:
            known = self._sites[id(frame.f_code)] = CallSites.of(frame)
        return known

    def site_of(self, frame: FrameType) -> CallSite:
        return self._sites_of(frame)[frame.f_lasti]

    def users_frame(self) -> tuple[FrameType, CallSite] | tuple[None, None]:
        """The innermost frame that runs the kernel's own code, and where that is."""
        frame, known = sys._getframe(1), self._sites.get  # pyright: ignore[reportPrivateUsage]
        while frame := frame.f_back:
            if (sites := known(id(frame.f_code))) is None:
                sites = self._sites_of(frame)
            if sites.is_users:
                return frame, sites[frame.f_lasti]
        return None, None

    def users_sites(self, frame: FrameType) -> list[tuple[FrameType, CallSites]]:
        """The kernel's own frames from this one outwards, each with the sites of its function."""
        inside = takewhile(lambda each: each is not self._root, (f for f, _ in walk_stack(frame)))
        return [(f, sites) for f in inside if (sites := self._sites_of(f)).is_users]

    def live_values(self) -> LiveValues:
        if (source := self._values) is None:
            raise NoValues("the kernel is traced from its arguments' shapes alone")

        def argument(storage: Storage) -> Array:
            called = (template.form.instruction for template in self.log.paths)
            position = list(self._arguments).index(storage)
            return source.argument(self._arguments[storage], position, called)

        self._live = self._live or LiveValues(self.log, source.simulator(self.generation), argument)
        return self._live

    def finish_printing(self) -> None:
        if self._live:
            self._live.finish()

    def _locate(self, frame: FrameType | None, values: list[object] | None = None) -> CallPath:
        """Finds the frame's path and, for `values`, its loop variables."""
        sites: list[CallSite] = []
        root, known = self._root, self._sites.get
        while frame is not None and frame is not root:
            if (found := known(id(frame.f_code))) is None:
                found = self._sites_of(frame)
            sites.append(site := found[frame.f_lasti])
            if values is not None and site.variables:
                values[:0] = map(frame.f_locals.get, site.variables)
            if site.is_users:
                self.kernel_frame = frame
            frame = frame.f_back
        if (path := self._paths.get(key := tuple(sites))) is None:
            path = self._paths[key] = CallPath(sites[::-1])
            path.location = path.location or self.end
        return path

    def here(self) -> CallPath:
        """The path to the call that is running."""
        return self._locate(sys._getframe(1))  # pyright: ignore[reportPrivateUsage]

    def position(self, frame: FrameType) -> tuple[CallPath, Sequence[object]]:
        """The frame's path, and its loop variables."""
        values: list[object] = []
        return self._locate(frame, values), values

    def enter_loop(
        self,
        register: StridedView,
        bounds: Sequence[StridedView | int],
        position: tuple[CallPath, Sequence[object]],
        owner: object,
        body: object = None,
    ) -> None:
        """Starts a loop on the device, as `traces.DeviceLoop` describes one.

        `body` is the function that is its body, or the frame that runs its statement.
        """
        if self.ordered_region is not None:
            raise TilewrightError("a device-side loop is inside no_reorder, expected it outside")
        registers = [register, *(each for each in bounds if not isinstance(each, int))]
        self._check_owner(registers)
        types = tuple(each if isinstance(each, int) else view_type_of(each) for each in bounds)
        header = DeviceHeader(view_type_of(register), types, position[0].location)
        self.roller, self._scope = Roller(self.roller), Scope(self._scope)
        place = self.launch.core, self._scope.depth
        if isinstance(body, FrameType):
            carried = CarriedVariables.of_statement(body, self._sites_of(body))
        else:
            carried = CarriedVariables.of_function(body)
        self.device_loops.append(
            OpenLoop(header, registers, *position, self._time + 1, owner, *place, carried)
        )
        self.log.mark(self.device_loops[-1])

    def leave_loop(self, owner: object) -> None:
        if (loop := self.device_loops[-1]).owner != owner:
            self.check_loops_ended()
        if not loop.header.bounds and (register := loop.registers[0]).storage not in loop.written:
            raise TilewrightError(
                f"the loop never changes the register {register.name}, so it would never end"
            )
        if loop.path not in self._warned:
            self._warned.add(loop.path)
            loop.carried.warn_of_changes(loop.header.location)
        loop.extend_lifetimes(self._time)
        numbers = [n for each in loop.registers for n in (each.storage.serial, 0, 0)]
        self.roller = self.roller.leave(loop.header, numbers, loop.path, loop.values)
        self._scope = self._scope.outer or self._scope
        self.log.mark(self.device_loops.pop())

    def check_loops_ended(self) -> None:
        if self.device_loops:
            raise TilewrightError(
                "a break or a return leaves this device-side loop, expected its whole body to run",
                self.device_loops[-1].header.location,
            )

    def object_to(self, message: str) -> None:
        """Notes what AWS's compiler refuses, at the kernel's line that is running."""
        self.objections.add(message, self.here().location)

    def remark(self, message: str) -> None:
        """For one of our kernels, at the user's line that calls it, once for a launch."""
        frames = (f for f, _ in walk_stack(None) if not _is_ours(f))
        if not self.launch.core:
            remark(message, next((self.site_of(frame).location for frame in frames), None))

    def allocate(
        self,
        memory: Memory,
        element_type: ElementType,
        shape: tuple[int, ...],
        name: str,
        address: tuple[int, int] | None,
        is_shared: bool = False,
        path: CallPath | None = None,
    ) -> Storage:
        """`path` is where the tensor was declared, if that is not the running call."""
        path = path or self._locate(sys._getframe(2))  # pyright: ignore[reportPrivateUsage]
        (partition, byte), label = address or (None, None), name
        key = (path, memory, element_type, shape, partition, is_shared)
        if (site := self.allocation_sites.get(key)) is None:
            name = path.assigned or name
            if min(shape, default=0) < 1:
                raise TilewrightError(f"the shape is {list(shape)}, expected sizes of at least 1")
            if memory.is_on_chip:
                check_partition_count(name or "the tile", shape)
            site = AllocationSite(
                name or None, path.location, memory, element_type, shape, partition
            )
            site.is_shared, site.device_depth = is_shared, 0 if is_shared else self._scope.depth
            self._add_site(key, site)
            self.uses_mx |= element_type in MX_TYPES
        if address is not None:
            taken = addresses.Placement(memory, address[1], site.row_bytes, address[0], shape[0])
            with located(None, "'memref.alloc' op "):
                taken.check(label or site.name or "the tile", element_type.size, self.generation)
        return self.launch.shared(site, label) if is_shared else Storage(site, byte, label)

    def constant(self, element_type: ElementType, shape: tuple[int, ...], data: bytes) -> Storage:
        """Equal constants are one tensor."""
        path = self.here()
        if (site := self.allocation_sites.get(key := (element_type, shape, data))) is None:
            site = AllocationSite(path.assigned or None, path.location, _HBM, element_type, shape)
            site.is_shared, site.contents = True, data
            self._add_site(key, site)
            Storage(site)
        if not self.launch.agrees_on(path, site.instances[0]):
            self.object_to("the cores give shared_constant different data, expected the same")
        return site.instances[0]

    def add(
        self, op: type[nki.NkiOp], arguments: dict[str, object], frame: FrameType
    ) -> NkiInstruction:
        """`frame` is the one that called the instruction."""
        values: list[object] = []
        path = self._locate(frame, values)
        key: list[object] = [path, op]
        numbers: list[int] = []
        views: list[StridedView] = []
        starts_inside = False
        for value in arguments.values():
            if value is None or value is False or type(value) is FunctionType:
                key.append(value)
            elif isinstance(value, StridedView):
                storage, strides, offset = value.storage, value.strides, value.offset
                site = storage.site
                key += site, value.element_type, value.shape, strides
                if site.memory is _HBM or offset < strides[0]:
                    numbers += storage.serial, 0, offset
                else:
                    numbers += storage.serial, *divmod(offset, strides[0])
                    starts_inside = True
                views.append(value)
            elif isinstance(type(value), EnumType):
                key.append(id(value))  # A member is slow to hash, and lives as long as its class.
            else:
                key.append(repr(value))  # Equal constants may differ, as 0.0 and -0.0 do.
        if (template := self._templates.get(found := tuple(key))) is None:
            for name, value in arguments.items():
                if isinstance(value, LateOperand) and (
                    done := value.record_in(op, name, arguments)
                ):
                    return done
            self._check_owner(views)
            self.uses_mx |= op.DECLARATION.uses_mx()
            with located(None, f"'{op.name}' op "):
                template = make_template(
                    op,
                    arguments,
                    path.location,
                    self.generation,
                    Objections() if self.is_older_api else self.objections,
                )
            self._templates[found], self.log.paths[template] = template, path
            template.form.ordering = Ordering(self.ordered_region)
        if starts_inside and template.form.engine is not Engine.DMA:
            with located(None, f"'{op.name}' op "):
                for name, view in zip(template.form.operand_names, views, strict=True):
                    tile = getattr(template.form.instruction, name)
                    template.form.instruction.check_start(tile, view.offset // view.strides[0])
        self._note_uses(template, views, path, frame)
        self.roller.add(template, numbers, path, values)
        self.log.add(template, self.launch.core, numbers, self.roller.indices)
        for loop in self.device_loops:
            loop.used.update([view.storage for view in views])
            loop.written.update([views[at].storage for at, _ in template.writes])
        return NkiInstruction(template.form, self._scope, self._time)

    def owns(self, view: StridedView) -> bool:
        return view.storage.site in self._own

    def _check_owner(self, views: list[StridedView]) -> None:
        for view in views:
            if not self.owns(view):
                raise TilewrightError(f"{view.name} is left over from another run of a kernel")

    def _note_uses(
        self, template: CallTemplate, views: list[StridedView], path: CallPath, frame: FrameType
    ) -> None:
        if (now := self._time + 1) > MAX_TRACED_CALLS:
            raise TilewrightError(f"the kernel runs over {MAX_TRACED_CALLS:,} instructions")
        self._time = now
        for at in template.reads:
            storage = (view := views[at]).storage
            storage.first_use, storage.last_use = storage.first_use or now, now
            if storage.site.memory is _PSUM:
                self._sums.read(view, path.location)
        for at, replaces in template.writes:
            storage = (view := views[at]).storage
            if not storage.first_use:
                storage.first_use, storage.starts_overwritten = now, replaces
            storage.last_use = now
            if storage.site.memory is _PSUM and (read := self._sums.write(view)):
                self._warn_of_running_sum(template, view, path, frame, read)

    def _warn_of_running_sum(
        self,
        template: CallTemplate,
        dst: StridedView,
        path: CallPath,
        frame: FrameType,
        read: Diagnostic,
    ) -> None:
        matmul = template.form.instruction
        is_implicit = isinstance(matmul, Matmul) and matmul.accumulate is None
        if is_implicit and not self.is_older_api and path not in self._warned:
            self._warned.add(path)
            message = (
                f"{dst.name} was read, and is now accumulated into again"
                f"{describe_indices(users_frames_from(frame, self._root))}, so it holds a running "
                "sum; allocate it inside the loop, or pass accumulate=False or True"
            )
            warn(message, path.location, [read])

    def argument(self, name: str, given: TensorType) -> Storage:
        site = AllocationSite(
            name, None, _HBM, given.element_type, given.shape, is_argument=True, is_shared=True
        )
        self._add_site(site, site)
        self._arguments[storage := Storage(site)] = given
        return storage

    def _add_site(self, key: Hashable, site: AllocationSite) -> None:
        self.allocation_sites[key] = site
        self._own.add(site)

    def keep(self, view: StridedView) -> None:
        """Notes a use by the kernel's return."""
        self._check_owner([view])
        view.storage.last_use = self._time + 1


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("tilewright.")


ACTIVE = ContextVar[Recording | None]("recording", default=None)


def recording() -> Recording:
    if (found := ACTIVE.get()) is None:
        raise TilewrightError("this call is outside a kernel, expected a function under @nki.jit")
    return found


def record(op: type[nki.NkiOp], /, **arguments: object) -> NkiInstruction:
    """Adds an instruction to the trace, on behalf of the caller's caller."""
    caller = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
    return recording().add(op, arguments, caller)
