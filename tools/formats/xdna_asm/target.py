"""`-t xdna-asm`: prints each `xdna.program`, one bundle a line and one slot a column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import IO

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Operation
from xdsl.traits import is_side_effect_free
from xdsl.utils.target import Target

from tilewright.analysis.control import ancestors
from tilewright.dialects.xdna.bundles import BundleOp, bundles_of
from tilewright.dialects.xdna.kernels import OVERWRITES, CoreOp, KernelOp, LaunchOp
from tilewright.hardware.element_types import BF16
from tilewright.hardware.xdna.buffers import Buffer, Panels
from tilewright.hardware.xdna.bundles import FULL_BUNDLE_BYTES, bundle_bytes, check_program_bytes
from tilewright.hardware.xdna.instructions import Label
from tilewright.hardware.xdna.opcodes import Slot
from tilewright.hardware.xdna.registers import ARGUMENTS
from tilewright.support.diagnostics import TilewrightError, warn
from tilewright.support.locations import blaming, location_of, op_error
from tilewright.tools.formats.xdna_asm.listing import BINDING_COMMENT


@dataclass(frozen=True)
class XdnaAsmTarget(Target):
    name = "xdna-asm"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        taken: set[str] = set()
        for program in _programs(module):
            with blaming(program):
                check_program_bytes(sum(bundle.size for bundle in bundles_of(program)))
            output.writelines(f"{line}\n" for line in _lines(program, taken))


def _programs(module: ModuleOp) -> list[CoreOp]:
    for op in module.walk():
        if isinstance(op, KernelOp):
            raise op_error(op, "is not scheduled, expected xdna-schedule to have run")
    if not (programs := [op for op in module.walk() if isinstance(op, CoreOp)]):
        message = "there is no xdna.program to print; lower-to-xdna makes one from a GEMM"
        raise TilewrightError(message, location_of(module))
    for op in module.walk():
        if _is_left_to_the_host(op):
            message = f"'{op.name}' op is no part of the assembly, and is left to its caller"
            warn(message, location_of(op))
    return programs


def _is_left_to_the_host(op: Operation) -> bool:
    if not isinstance(op.parent_op(), func.FuncOp) or isinstance(op, CoreOp | func.ReturnOp):
        return False
    writes = isinstance(op, memref.StoreOp | memref.CopyOp)
    is_bookkeeping = op.dialect_name() == "memref" and not writes
    return not (is_bookkeeping or is_side_effect_free(op))


def _symbol(name: str, taken: set[str]) -> str:
    """The name, made a symbol that nothing else in the file has."""
    symbol = stem = re.sub(r"(?a)[^\w.$]|^(?![a-zA-Z_]|\.[a-zA-Z])", "_", name)
    while symbol in taken:
        symbol = f"{stem}_{len(taken)}" if symbol == stem else f"{symbol}_"
    taken.add(symbol)
    return symbol


def _lines(program: CoreOp, taken: set[str]) -> Iterator[str]:
    functions = (f.sym_name.data for f in ancestors(program) if isinstance(f, func.FuncOp))
    symbol, bundles = _symbol(next(functions, "kernel"), taken), bundles_of(program)
    labels = {name: _symbol(name, taken) for bundle in bundles for name in bundle.label_names}
    end = _symbol(f".L{symbol}_end", taken)
    yield f'  .section .text.{symbol},"ax",@progbits'
    yield f"  .globl {symbol}"
    yield "  .p2align 4"
    yield f"  .type {symbol},@function"
    yield f"{symbol}:"
    yield from _comments(program)
    rows = _in_columns([_fields(bundle, labels) for bundle in bundles])
    for bundle, row in zip(bundles, rows, strict=True):
        yield from (f"{labels[name]}:" for name in bundle.label_names)
        yield row
    yield f"{end}:"
    yield f"  .size {symbol}, {end}-{symbol}"


def _comments(program: CoreOp) -> Iterator[str]:
    bindings = dict(program.bindings)
    if isinstance(program, LaunchOp):
        if DYNAMIC_INDEX not in program.sizes:
            yield "// M = {}, N = {}, K = {}: in0 at p0, in1 at p1, out at p2".format(
                *program.sizes
            )
        for name in (name for name, mark in OVERWRITES.items() if mark in program.attributes):
            yield f"// It converts {name} in place, so {name} must be moved in again for each call."
        if program.output_type is not BF16:
            bindings.setdefault(ARGUMENTS[2], Buffer((), program.output_type.name, Panels()))
    yield from (f"{BINDING_COMMENT}{register} = {value}" for register, value in bindings.items())


def _fields(bundle: BundleOp, labels: Mapping[str, str]) -> list[str]:
    """Idle slots are named so far as that gives the bundle its size."""
    idle = [slot for slot in Slot if slot not in bundle.slots]
    paddings = (found for count in range(len(idle) + 1) for found in combinations(idle, count))
    fitting = (found for found in paddings if bundle_bytes([*bundle.slots, *found]) == bundle.size)
    padding = idle if bundle.size == FULL_BUNDLE_BYTES else next(fitting, ())
    fields = {slot: f"nop{slot.lower()}" * (slot in padding) for slot in Slot}
    for instruction in (issue.instruction for issue in bundle.issues):
        if (label := instruction.label) is not None:
            sources = (*instruction.sources[:-1], Label(labels[label]))
            instruction = replace(instruction, sources=sources)
        if instruction.opcode.slots:
            fields[instruction.opcode.slots[-1]] = str(instruction)
    if not any(fields.values()):
        fields[Slot.V] = "nop"
    return list(fields.values())


def _in_columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        fields = (text.ljust(width) for text, width in zip(row, widths, strict=True) if text)
        yield f"  {' ; '.join(fields).rstrip()}"
