"""Prints functions, with their loops and allocations.

One walk prints each op as a statement. Views and affine index arithmetic get no statement: they are
written out in the slices that use them. A launch becomes a test of `nl.program_id`, and what stands
outside it is kept to core 0.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import groupby, takewhile
from math import prod

from xdsl.dialects import affine, func, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.traits import is_side_effect_free
from xdsl.utils.hints import isa

from tilewright.analysis.aliases import Aliases
from tilewright.analysis.control import BranchOp, Loop, ancestors, enclosing_loops
from tilewright.analysis.indices import Index, constant_range, index_of
from tilewright.analysis.views import is_view, view_chain
from tilewright.dialects import nki
from tilewright.dialects.architecture import architecture_of
from tilewright.dialects.cores import is_in_launch, is_launch
from tilewright.dialects.fixed_arguments import disjoint_arguments, fixed_value
from tilewright.dialects.memrefs import (
    element_type_of,
    is_on_chip,
    memory_of,
    memref_type,
    name_of,
    static_shape,
)
from tilewright.dialects.neuron.ordering import Ordering
from tilewright.dialects.placement import maker_of, places_of
from tilewright.dialects.sparse_arguments import given_arguments, packed_arguments
from tilewright.dialects.weights import weights_of
from tilewright.frontend.nki.constants import DTYPE_NAMES, REGIONS, MemoryRegion
from tilewright.frontend.printing.calls import (
    call_of,
    cast_text,
    constant_arguments,
    dtype_text,
    view_text,
)
from tilewright.frontend.printing.device_loops import (
    DeviceLoop,
    is_plumbing,
    is_register,
    register_in,
)
from tilewright.frontend.printing.indirection import addressing_of, printed_at
from tilewright.frontend.printing.integers import (
    bound_text,
    condition_text,
    definition_text,
    index_text,
)
from tilewright.frontend.printing.launches import (
    has_instruction,
    has_launch,
    keeps_state_between_phases,
    tensor_needing_barrier,
)
from tilewright.frontend.printing.names import Names, identifier
from tilewright.hardware.neuron.tiles import LAUNCH_CORES
from tilewright.support.diagnostics import TilewrightError, warn
from tilewright.support.locations import blaming, location_of

_WIDTH = 100
_INDENT = "    "
_IMPORTS = ["import nki", "import nki.isa as nisa", "import nki.language as nl"]
_SPARSE_IMPORT = "from neuronxcc.nki._private.private_api import nc_matmul_sparse"
_LOOP_NAMES = ("i", "j", "k", "m", "n")
_ONE_ELEMENT = (1,)
"""NKI has no tensors of rank 0."""
_IMPLICIT = (memref.DeallocOp, affine.YieldOp, scf.YieldOp)


def print_module(module: ModuleOp) -> str:
    functions = [op for op in module.walk() if isinstance(op, func.FuncOp) and op.body.blocks]
    if not functions:
        raise TilewrightError("there is no function to print as a kernel", location_of(module))
    lines = [f'"""NKI for {architecture_of(module)}, written by Tilewright."""', "", *_IMPORTS]
    if any(isinstance(op, nki.NcMatmulSparseOp) for op in module.walk()):
        lines.append(_SPARSE_IMPORT)
    if any(isinstance(op, memref.GetGlobalOp) and not weights_of(op) for op in module.walk()):
        lines.append("import numpy as np")
    taken: set[str] = set()
    for function in functions:
        name = identifier(function.sym_name.data)
        while name in taken:
            name += "_"
        taken.add(name)
        with blaming(function):
            lines += ["", "", *_Printer(function, name).lines]
    return "\n".join([*lines, ""])


def _is_printed(op: Operation) -> bool:
    return isinstance(op, memref.ReinterpretCastOp) or not (
        is_view(op) or isinstance(op, _IMPLICIT) or is_plumbing(op)
    )


def _stored_scalar(tensor: SSAValue) -> SSAValue | None:
    """The scalar argument that a one-element tensor carries to DMAs. In Python it is a constant."""
    if memref_type(tensor).get_shape() != (1,):
        return None
    users = (use.operation for use in tensor.uses)
    stored = [op.value for op in users if isinstance(op, memref.StoreOp)]
    return stored[0] if len(stored) == 1 and isinstance(stored[0], BlockArgument) else None


def printed_parameters(function: func.FuncOp) -> list[BlockArgument]:
    """Packed values and tags take the place of their dense weights, unless those are read."""
    packed, found = packed_arguments(function), list[BlockArgument]()
    for argument in given_arguments(function):
        parts = [
            p for view, pair in packed.items() if view.argument == argument.index for p in pair
        ]
        found += [argument, *parts] if argument.uses or not parts else parts
    return found


def _ordered_runs(ops: Sequence[Operation]) -> Sequence[tuple[int | None, Sequence[Operation]]]:
    """Consecutive ops whose instructions are all in one `no_reorder` region, or are not."""
    runs: list[tuple[int | None, list[Operation]]] = [(None, [])]
    for op in ops:
        steps = (each for each in op.walk() if isinstance(each, nki.NkiOp) or DeviceLoop.of(each))
        regions = {Ordering.of(each).region for each in steps}
        if regions and (region := regions.pop() if len(regions) == 1 else None) != runs[-1][0]:
            runs.append((region, []))
        runs[-1][1].append(op)
    return runs


class _Printer:
    def __init__(self, function: func.FuncOp, name: str) -> None:
        self.lines = ["@nki.jit"]
        self._names, self._depth, self._function = Names(), 0, function
        if len(function.body.blocks) > 1:
            raise TilewrightError("has several blocks, expected one")
        self._parameters = printed_parameters(function)
        parameters = [self._names.add(arg, f"arg{arg.index}") for arg in self._parameters]
        uses = [
            op for op in function.walk() if isinstance(op, memref.GetGlobalOp) and weights_of(op)
        ]
        weights = {op.name_.string_value(): op.memref for op in uses}
        names = {symbol: self._names.fresh(identifier(symbol)) for symbol in weights}
        for op in uses:
            self._names.bind(op.memref, names[op.name_.string_value()])
        self._call(f"def {name}", [*parameters, *names.values()], ":")
        self._depth = 1
        self._describe_arguments(list(weights.values()))
        orderings = [Ordering.of(op) for op in function.walk()]
        self._may_order = any(each.region is not None for each in orderings)
        """Whether a `no_reorder` may open here."""
        labels = {n for each in orderings for n in (each.label, *each.producers) if n is not None}
        self._handles = {label: self._names.fresh("latest") for label in sorted(labels)}
        """For each label, a list of the instruction that last had it, if any has."""
        for handle in self._handles.values():
            self._line(f"{handle} = []")
        self._is_spmd = has_launch(function) and self._plan_launches()
        self._block(function.body.block, has_launch(function))

    def _plan_launches(self) -> bool:
        """Whether each core can be given its own part."""
        keeps_state = keeps_state_between_phases(self._function)
        if (tensor := tensor_needing_barrier(self._function)) is None:
            if keeps_state:
                self._line(f"assert nl.num_programs(0) == {LAUNCH_CORES}")
            return True
        problem = f"its cores would need a barrier for {name_of(tensor)}"
        if keeps_state:
            raise TilewrightError(
                f"cannot be printed: {problem}, and keep a running sum or a placed tile between "
                "launches, so that core 0 cannot do the work of both"
            )
        name = self._function.sym_name.data
        warn(f"@{name} is printed to run on core 0 alone: {problem}", location_of(self._function))
        return False

    def _line(self, text: str) -> None:
        self.lines.append(_INDENT * self._depth + text if text else "")

    def _call(self, function: str, arguments: Sequence[str], end: str = "") -> None:
        """On one line if it fits, or else with the arguments on one line or on one each."""
        joined, room = ", ".join(arguments), _WIDTH - len(_INDENT) * self._depth
        if len(text := f"{function}({joined}){end}") <= room:
            self._line(text)
            return
        inner = [joined] if len(_INDENT + joined) <= room else [f"{each}," for each in arguments]
        for line in (f"{function}(", *(_INDENT + each for each in inner), f"){end}"):
            self._line(line)

    def _describe_arguments(self, weights: Sequence[SSAValue]) -> None:
        tensors = [arg for arg in self._parameters if isa(arg.type, MemRefType)]
        for tensor in (*tensors, *weights):
            declared, name = memref_type(tensor), self._names[tensor]
            if is_on_chip(declared):
                raise TilewrightError(
                    f"takes {name_of(tensor)} in {memory_of(declared)}, expected a kernel's "
                    "arguments in HBM"
                )
            dtype = DTYPE_NAMES[element_type_of(declared.element_type)]
            if DYNAMIC_INDEX not in (shape := declared.get_shape() or _ONE_ELEMENT):
                self._line(f"assert {name}.shape == {shape}  # of {dtype}")
        for arg in self._function.args:
            if (fixed := fixed_value(arg)) is not None:
                self._line(f"assert {self._names[arg]} == {fixed}")
        for pair in sorted(disjoint_arguments(self._function)):
            names = [self._names[arg] for arg in tensors if arg.index in pair]
            if len(names) == 2:
                self._line(f"assert {' is not '.join(names)}")
        if tensors:
            self._line("")

    @contextmanager
    def _nested(self, header: str) -> Generator[None]:
        self._line(header)
        self._depth += 1
        count = len(self.lines)
        yield
        if len(self.lines) == count:
            self._line("pass")
        self._depth -= 1

    def _block(self, block: Block, is_on_all_cores: bool = False) -> None:
        def is_for_core_0(op: Operation) -> bool:
            return is_on_all_cores and has_instruction(op) and not self._is_shared(op)

        with self._names.scope():
            for is_guarded, ops in groupby(filter(_is_printed, block.ops), is_for_core_0):
                with self._nested("if nl.program_id(0) == 0:") if is_guarded else nullcontext():
                    self._ops(list(ops))

    def _ops(self, ops: Sequence[Operation]) -> None:
        may_order = self._may_order
        for region, run in _ordered_runs(ops) if may_order else [(None, ops)]:
            self._may_order = may_order and region is None
            with nullcontext() if region is None else self._nested("with nl.no_reorder():"):
                for op in run:
                    with blaming(op):
                        self._op(op)
        self._may_order = may_order

    def _is_shared(self, op: Operation) -> bool:
        """Whether every core has to come to it."""
        return self._is_spmd and has_launch(op)

    def _op(self, op: Operation) -> None:
        if isinstance(op, nki.DmaCopyOp) and (scalar := _stored_scalar(view_chain(op.src)[0])):
            dst = view_text("dst", op.dst, self._names)
            self._call("nisa.memset", [f"dst={dst}", f"value={self._names[scalar]}"])
        elif isinstance(op, nki.NkiOp):
            if printed := printed_at(op):
                self._instruction(printed)
        elif isinstance(op, memref.GetGlobalOp):
            if not weights_of(op):
                name = self._names.add(op.memref, "constant")
                self._call(f"{name} = nl.shared_constant", constant_arguments(op))
        elif isinstance(op, memref.AllocOp) and is_register(op.memref):
            self._line(f"{self._names.add(op.memref, 'register')} = nisa.register_alloc()")
        elif isinstance(op, memref.AllocOp | memref.AllocaOp):
            if _stored_scalar(op.memref) is None and not addressing_of(op.memref):
                self._allocation(op.memref)
        elif isinstance(op, memref.StoreOp) and _stored_scalar(op.memref):
            pass
        elif isinstance(op, memref.ReinterpretCastOp):
            text = cast_text(op, self._names)
            self._line(f"{self._names.add(op.result, 'part')} = {text}")
        elif op.regions and op.results:
            raise TilewrightError("has results, expected loops and branches that carry no values")
        elif on_device := DeviceLoop.of(op):
            self._device_loop(on_device)
        elif (loop := Loop.of(op)) is not None:
            self._loop(loop)
        elif isinstance(op, BranchOp):
            self._branch(op)
        elif isinstance(op, func.ReturnOp):
            self._return(op)
        else:
            self._integer(op)

    def _instruction(self, op: nki.NkiOp) -> None:
        (function, arguments), ordering = call_of(op, self._names), Ordering.of(op)
        awaited = ", ".join(f"*{self._handles[label]}" for label in ordering.producers)
        end = f".depends_on({awaited})" * bool(awaited)
        if ordering.label is not None:
            function, end = f"{self._handles[ordering.label]}[:] = [{function}", f"{end}]"
        self._call(function, arguments, end)

    def _device_loop(self, loop: DeviceLoop) -> None:
        bounds = [
            self._names[found]
            if (found := register_in(b))
            else index_text(index_of(b), self._names)
            for b in loop.bounds
        ]
        body, register = self._names.fresh("body"), loop.register and self._names[loop.register]
        with self._nested(f"def {body}({register or '_'}):"):
            self._block(loop.body)
            if not bounds:
                self._line(f"return {register}")
        if bounds:
            self._call("nl.fori_loop", [*bounds[:2], body, *bounds[2:] * (bounds[2] != "1")])
        else:  # The loop works on a copy of the register.
            self._line(f"nl.while_loop({register}, {body})")
            self._line(f"nisa.register_move({register}, 0)")

    def _integer(self, op: Operation) -> None:
        if len(op.results) == 1 and is_side_effect_free(op):
            (result,) = op.results
            if not result.uses or index_of(result) != Index.of(result):
                return  # It is written out wherever it is used.
        if (text := definition_text(op, self._names)) is None:
            raise TilewrightError(
                "has no form in NKI, expected only nki instructions, views, loops and indices"
            )
        self._line(f"{self._names.add(op.results[0], 'value')} = {text}")

    def _allocation(self, tensor: SSAValue) -> None:
        declared = memref_type(tensor)
        memory = memory_of(declared)
        is_private = not memory.is_on_chip and is_in_launch(maker_of(tensor))
        arguments = [
            str(static_shape(declared) or _ONE_ELEMENT),
            f"dtype={dtype_text(declared.element_type)}",
            f"buffer=nl.{MemoryRegion.private_hbm if is_private else REGIONS[memory]}",
        ]
        if places := places_of(tensor):
            addresses = [place.address for place in places]
            address = (
                f"{addresses}[{self._buffer_index(tensor, len(places))}]"
                if places[1:]
                else addresses[0]
            )
            arguments.append(f"address=({places[0].first_partition}, {address})")
        name = self._names.add(tensor, f"{memory.lower()}_tile" if memory.is_on_chip else "tensor")
        self._call(f"{name} = nl.ndarray", arguments)

    def _buffer_index(self, tensor: SSAValue, buffers: int) -> str:
        """Which of its buffers an execution of the allocation takes."""
        op = maker_of(tensor)
        around = [o for o in ancestors(op) if not isinstance(o, func.FuncOp | ModuleOp)]
        inner = list(takewhile(lambda outer: not DeviceLoop.of(outer), around))
        loops, executions = [loop for loop in enclosing_loops(op) if loop.op in inner], Index()
        ranges = [values for loop in loops if (values := constant_range(loop)) is not None]
        if len(ranges) != len(inner) or (inner != around and prod(map(len, ranges)) % buffers):
            raise TilewrightError("has several addresses, expected only constant loops around it")
        for loop, values in zip(loops, ranges, strict=True):
            executions = (
                executions * len(values) + (Index.of(loop.variable) - values.start) // values.step
            )
        return index_text(executions % buffers, self._names)

    def _loop(self, loop: Loop) -> None:
        bounds = zip(loop.bounds, ("max", "min", "min"), strict=True)
        start, stop, step = (bound_text(bound, extreme, self._names) for bound, extreme in bounds)
        arguments = (
            [start, stop, step] if step != "1" else [start, stop] if start != "0" else [stop]
        )
        with self._names.scope():
            variable = self._names.add(loop.variable, *_LOOP_NAMES)
            with self._nested(f"for {variable} in range({', '.join(arguments)}):"):
                # This gives the same values whether it is launched on one core or on all.
                is_own = f"if {variable} % nl.num_programs(0) == nl.program_id(0):"
                is_split = self._is_spmd and is_launch(loop.op)
                with self._nested(is_own) if is_split else nullcontext():
                    self._block(loop.body, self._is_shared(loop.op) and not is_split)

    def _branch(self, op: BranchOp) -> None:
        if isinstance(op, affine.IfOp):
            condition = condition_text(op, self._names)
        else:
            condition = index_text(index_of(op.cond), self._names)
        for header, region in zip((f"if {condition}:", "else:"), op.regions, strict=True):
            if region.blocks and (header != "else:" or len(region.block.ops) > 1):
                with self._nested(header):
                    self._block(region.block, self._is_shared(op))

    def _return(self, op: func.ReturnOp) -> None:
        """AWS's compiler keeps a write to an argument only if the kernel returns the argument."""
        instructions = (found for found in self._function.walk() if isinstance(found, nki.NkiOp))
        sources = Aliases(self._function).sources
        outputs = (op.operand("dst") for op in instructions if "dst" in op.operand_names())
        written = {tensor for output in outputs for tensor in sources(output)}
        values = op.operands or [arg for arg in self._function.args if arg in written]
        texts = [
            view_text("its operand", value, self._names)
            if is_view(value.owner)
            else self._names[value]
            for value in values
        ]
        self._line(f"return {', '.join(texts)}".rstrip())
