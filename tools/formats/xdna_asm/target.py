"""`-t xdna-asm`: prints each `xdna.program`, one bundle a line and one slot a column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Operation
from xdsl.traits import is_side_effect_free
from xdsl.utils.target import Target

from tilewright.analysis.control import ancestors
from tilewright.dialects.xdna.kernels import BundleOp, KernelOp, ProgramOp
from tilewright.hardware.element_types import BF16
from tilewright.hardware.xdna.opcodes import Slot
from tilewright.support.diagnostics import TilewrightError, warn
from tilewright.support.locations import location_of, op_error
from tilewright.tools.formats.xdna_asm.listing import OUTPUT_COMMENT


@dataclass(frozen=True)
class XdnaAsmTarget(Target):
    name = "xdna-asm"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        programs = _programs(module)
        output_type = programs[0].output_type
        if output_type is not BF16:
            output.write(f"{OUTPUT_COMMENT} {output_type}\n")
        taken: set[str] = set()
        for program in programs:
            if program.output_type is not output_type:
                raise op_error(
                    program,
                    f"writes {program.output_type}, expected {output_type} as in the first kernel "
                    "of the file",
                )
            output.writelines(f"{line}\n" for line in _lines(program, _symbol(program, taken)))


def _programs(module: ModuleOp) -> list[ProgramOp]:
    for op in module.walk():
        if isinstance(op, KernelOp):
            raise op_error(op, "is not scheduled, expected xdna-schedule to have run")
    if not (programs := [op for op in module.walk() if isinstance(op, ProgramOp)]):
        message = "there is no xdna.program to print; lower-to-xdna makes one from a GEMM"
        raise TilewrightError(message, location_of(module))
    for op in module.walk():
        if _is_left_to_the_host(op):
            message = f"'{op.name}' op is no part of the assembly, and is left to its caller"
            warn(message, location_of(op))
    return programs


def _is_left_to_the_host(op: Operation) -> bool:
    if not isinstance(op.parent_op(), func.FuncOp) or isinstance(op, ProgramOp | func.ReturnOp):
        return False
    writes = isinstance(op, memref.StoreOp | memref.CopyOp)
    is_bookkeeping = op.dialect_name() == "memref" and not writes
    return not (is_bookkeeping or is_side_effect_free(op))


def _symbol(op: Operation, taken: set[str]) -> str:
    """The function's name, made a symbol that no other kernel has."""
    name = next((f.sym_name.data for f in ancestors(op) if isinstance(f, func.FuncOp)), "kernel")
    symbol = stem = re.sub(r"(?a)[^\w.$]|^(?![a-zA-Z_])", "_", name)
    while symbol in taken:
        symbol = f"{stem}_{len(taken)}" if symbol == stem else f"{symbol}_"
    taken.add(symbol)
    return symbol


def _lines(program: ProgramOp, symbol: str) -> Iterator[str]:
    yield f'  .section .text.{symbol},"ax",@progbits'
    yield f"  .globl {symbol}"
    yield "  .p2align 4"
    yield f"  .type {symbol},@function"
    yield f"{symbol}:"
    if DYNAMIC_INDEX not in program.sizes:
        yield "// M = {}, N = {}, K = {}: in0 at p0, in1 at p1, out at p2".format(*program.sizes)
    yield from _in_columns([_fields(bundle) for bundle in program.bundles])
    yield f".L{symbol}_end:"
    yield f"  .size {symbol}, .L{symbol}_end-{symbol}"


def _fields(bundle: BundleOp) -> list[str]:
    fields = {slot: f"nop{slot.lower()}" for slot in Slot}
    for issue in bundle.issues:
        if slots := issue.instruction.opcode.slots:
            fields |= dict.fromkeys(slots, "") | {slots[-1]: str(issue.instruction)}
    return list(fields.values())


def _in_columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        fields = (text.ljust(width) for text, width in zip(row, widths, strict=True) if text)
        yield f"  {' ; '.join(fields).rstrip()}"
