"""Emits the body of a GEMM kernel from its plan, on values, with a loop for each repeated part."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby, product
from typing import TypeVar

from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.dialects.xdna.base import INSTRUCTION_OPS, InstructionOp, kind_of
from tilewright.dialects.xdna.kernels import ARGUMENT_TYPES
from tilewright.dialects.xdna.loops import LoopOp, YieldOp
from tilewright.dialects.xdna.parts import JoinOp, SplitOp, UndefinedOp
from tilewright.hardware.element_types import BF16
from tilewright.hardware.xdna.core import ACCESS_BYTES
from tilewright.hardware.xdna.instructions import ADDRESS_IMMEDIATES, Address
from tilewright.hardware.xdna.opcodes import CONVERTING_PUSH, NEAREST_EVEN, Mode
from tilewright.hardware.xdna.registers import (
    BM,
    CM,
    CRRND,
    DM,
    EX,
    FIFOS,
    Fifo,
    M,
    P,
    R,
    RegisterClass,
    X,
    Y,
)
from tilewright.passes.xdna.gemm_plan import GemmPlan, Packing, Pops, Step, Steps, Sums

_BF16_ONE = 0x3F80
_SPARE_STEP_REGISTERS = 3
"""For packing's steps, and for the rarer ones if the `m` registers cannot hold all."""

_LONGEST_PATTERN = 8

_Part = TypeVar("_Part", bound=Hashable)


def gemm_body(plan: GemmPlan, starts_at_zero: bool) -> Block:
    """`out += in0 @ in1` or, without reading out, `out = in0 @ in1`."""
    return _Emitter(plan, starts_at_zero).write()


def _op(name: str, destination: RegisterClass, *sources: SSAValue | int) -> InstructionOp:
    return INSTRUCTION_OPS[name].of(destination, *sources)


def _runs(parts: Sequence[_Part]) -> Iterator[tuple[Sequence[_Part], int]]:
    """Run-length encoding, of patterns of a few parts."""
    while parts:
        found: list[tuple[int, int]] = []
        for size in range(1, min(_LONGEST_PATTERN, len(parts)) + 1):
            _, alike = next(groupby(parts[at : at + size] for at in range(0, len(parts), size)))
            found.append((size, len(list(alike))))
        size, count = max(found, key=lambda run: run[0] * (run[1] - 1))
        yield parts[:size], count
        parts = parts[size * count :]


def _register_steps(columns: Sequence[Sequence[Sums]]) -> Iterator[int]:
    """Each use of a step that needs an `m` register, in the products."""
    for block in (block for column in columns for block in column):
        visits = [block.out, *(found for step in block.steps for found in (step.in0, step.in1))]
        steps = [step for found in visits if not isinstance(found, Pops) for step in found]
        skips = [found.skip for found in visits if isinstance(found, Pops)]
        skips += [step.kept for step in block.steps]
        far = (step for step in steps if step not in ADDRESS_IMMEDIATES)
        yield from (step for step in (*far, *skips) if step is not None)


class _Emitter:
    def __init__(self, plan: GemmPlan, starts_at_zero: bool) -> None:
        self._plan, self._columns = plan, plan.columns()
        self._body = Block(arg_types=ARGUMENT_TYPES)
        self._work: list[Operation] = []
        """The ops of the block in hand. The kernel's own follow the constants that they need."""
        self._constants: dict[tuple[RegisterClass, int], SSAValue] = {}
        self._ones: SSAValue | None = None
        uses = Counter(_register_steps(self._columns))
        has_others = len(uses) > len(M.names) or plan.overwrites_in0
        held = len(M.names) - _SPARE_STEP_REGISTERS * has_others
        self._held_steps = {step for step, _ in uses.most_common(held)}
        in0, in1, out = self._body.args
        in0.name_hint, in1.name_hint, out.name_hint = "in0", "in1", "out"
        self._state: dict[Hashable, SSAValue] = {"in0": in0, "in1": in1, "stores": out}
        """What changes as the kernel goes: pointers and levels by name, and sums by tile."""
        self._reads_out = not starts_at_zero

    def write(self) -> Block:
        plan, (in0, in1, out) = self._plan, self._body.args
        # The FIFOs are tied to p0, p1 and p2, so other uses of those pointers take copies.
        if plan.overwrites_in1:
            out = self._state["stores"] = self._set_up(_op("mov", P, out))
        if plan.overwrites_in0:
            self._state["in0"] = self._add(_op("mov", P, in0))
            self._open(FIFOS["sf"], self._add(_op("mov", P, in0)))
            self._each(plan.panels(), self._pack)
        if self._reads_out:
            self._state["loads"] = self._add(_op("mov", P, out))
        if plan.is_bfp16 or plan.overwrites_in0:
            self._open(FIFOS["lf0"], in0)
        if plan.overwrites_in1:
            self._state["in1"] = self._add(_op("mov", P, in1))
            self._open(FIFOS["sf"], self._add(_op("mov", P, in1)))
        if plan.is_bfp16 or plan.overwrites_in1:
            self._open(FIFOS["lf1"], in1)
        self._each(self._columns, lambda column: self._each(column, self._block))
        self._body.add_ops(self._work)
        return self._body

    def _each(self, parts: Sequence[_Part], emit: Callable[[_Part], None]) -> None:
        for pattern, count in _runs(parts):
            outer, initial = self._work, self._state
            if count > 1:
                body = Block(arg_types=[value.type for value in initial.values()])
                self._work, self._state = [], dict(zip(initial, body.args, strict=True))
                for part in pattern:
                    emit(part)
                body.add_ops(self._work)
                self._work = outer
                self._close_loop(count, body, initial)
            else:
                for part in pattern:
                    emit(part)

    def _close_loop(self, count: int, body: Block, initial: dict[Hashable, SSAValue]) -> None:
        """It carries only what its body changes."""
        carried: list[Hashable] = []
        for (name, value), argument in zip(initial.items(), body.args, strict=True):
            if self._state[name] is argument:
                argument.replace_all_uses_with(value)
                body.erase_arg(argument)
            else:
                carried.append(name)
        body.add_op(YieldOp.create(operands=[self._state[name] for name in carried]))
        self._work.append(loop := LoopOp.of(count, [initial[n] for n in carried], Region(body)))
        self._state = initial | dict(zip(carried, loop.results, strict=True))

    def _pack(self, panel: Sequence[Packing]) -> None:
        """A tile takes slots A, B, V and S once each."""
        held: list[SSAValue] = []

        def pack_tile(packing: Packing) -> None:
            held.extend(self._widen(self._load("in0", 2, step, "vld", X)) for step in packing.loads)
            self._stream(CONVERTING_PUSH, FIFOS["sf"], held.pop(packing.held))
            if packing.skip is not None:
                self._stream("vst.flush.512.conv", FIFOS["sf"], skip=packing.skip or None)

        # A loop would have to carry the tiles that are held.
        if any(len(packing.loads) != 1 for packing in panel):
            for packing in panel:
                pack_tile(packing)
        else:
            self._each(panel, pack_tile)

    def _block(self, block: Sums) -> None:
        tiles = list(product(range(block.rows), range(block.columns)))
        self._each(block.steps, lambda step: self._step(block, step))
        for tile, step in zip(tiles, block.out, strict=True):
            self._store(self._state.pop(tile), step)

    def _step(self, block: Sums, step: Step) -> None:
        a, b = list[SSAValue](), list[SSAValue]()
        for number, (p, q) in enumerate(product(range(block.rows), range(block.columns))):
            if q == len(b):
                b.append(self._in1_tile(step, q))
            if p == len(a):
                a.append(self._in0_tile(step.in0, p))
            mode = Mode.ADD_PRODUCT
            if not step.is_first:
                sums = self._state[p, q]
            elif self._reads_out:
                sums = self._load_sums(step, block.out[number])
            else:
                sums, mode = self._add(UndefinedOp.of(DM)), Mode.START_SUM
            mac = _op("vmac.f", DM, sums, a[p], b[q], self._constant(R, mode))
            self._state[p, q] = self._add(mac)

    def _add(self, op: Operation) -> SSAValue:
        self._work.append(op)
        return op.results[0]

    def _set_up(self, op: Operation) -> SSAValue:
        self._body.add_op(op)
        return op.results[0]

    def _constant(self, kind: RegisterClass, value: int) -> SSAValue:
        if kind is M and value not in self._held_steps:
            return self._add(_op("mov", kind, value))
        if (kind, value) not in self._constants:
            self._constants[kind, value] = self._set_up(_op("mov", kind, value))
        return self._constants[kind, value]

    def _visit(
        self,
        cursor: str,
        lines: int,
        step: int | None,
        access: Callable[[int, Address[SSAValue]], InstructionOp],
    ) -> list[InstructionOp]:
        """Accesses each line of a tile, steps on with the last, and gives the ops by address."""
        amount = step if step is None or step in ADDRESS_IMMEDIATES else self._constant(M, step)
        pointer = self._state[cursor]
        ops = [
            access(line, Address(pointer, line * ACCESS_BYTES, None if line else amount))
            for line in range(lines)
        ]
        self._work += reversed(ops)
        self._state[cursor] = next(iter(ops[0].updated), pointer)
        return ops

    def _load(
        self, cursor: str, lines: int, step: int | None, load: str, kind: RegisterClass
    ) -> list[SSAValue]:
        ops = self._visit(
            cursor, lines, step, lambda _, at: INSTRUCTION_OPS[load].of(kind, address=at)
        )
        return [op.results[0] for op in ops]

    def _open(self, fifo: Fifo, pointer: SSAValue) -> None:
        self._state |= {fifo.pointer: pointer, fifo.level: self._add(_op("mov", R, 0))}

    def _stream(
        self, name: str, fifo: Fifo, *sources: SSAValue, skip: int | None = None
    ) -> SSAValue:
        step = None if skip is None else self._constant(M, skip)
        address = Address(self._state[fifo.pointer], 0, step, fifo, self._state[fifo.level])
        opcode = INSTRUCTION_OPS[name].OPCODES[0]
        rounding = self._constant(CRRND, NEAREST_EVEN) if opcode.rounds else None
        kind = next(iter(opcode.destination), None)
        op = INSTRUCTION_OPS[name].of(kind, *sources, address=address, rounding=rounding)
        self._state[fifo.pointer], self._state[fifo.level] = op.updated
        return self._add(op)

    def _pop(self, fifo: Fifo, pops: Pops, number: int) -> SSAValue:
        for _ in range(0 if number else pops.fills):
            self._stream("vld.fill.512", fifo)
        return self._stream(
            "vld.pop.576", fifo, skip=pops.skip if number + 1 == pops.tiles else None
        )

    def _in0_tile(self, visits: Steps | Pops, number: int) -> SSAValue:
        if isinstance(visits, Pops):
            return self._pop(FIFOS["lf0"], visits, number)
        halves = self._load("in0", 2, visits[number], "vlda.conv.fp32.bf16", CM)
        return self._quantise(self._add(JoinOp.of(DM, *halves)))

    def _in1_tile(self, step: Step, number: int) -> SSAValue:
        if isinstance(step.in1, Pops):
            return self._pop(FIFOS["lf1"], step.in1, number)
        left = len(step.in1) - number
        tile = self._quantise(self._load_transposed(step.in1[number], left <= step.through_m))
        if step.kept is not None:
            self._stream("vst.push.576", FIFOS["sf"], tile)
            if left == 1:
                self._stream("vst.flush.512", FIFOS["sf"], skip=step.kept)
        return tile

    def _load_transposed(self, step: int | None, goes_through_m: bool) -> SSAValue:
        """`vmac.f` wants in1 as [n, k], so that each shared exponent spans k."""
        modes = [self._constant(R, mode) for mode in (Mode.TRANSPOSE_LOW, Mode.TRANSPOSE_HIGH)]
        loaded = self._load("in1", 2, step, "vld", X)
        halves = [self._add(_op("vshuffle", X, *loaded, mode)) for mode in modes]
        if goes_through_m:
            widened = [self._add(_op("vconv.fp32.bf16", CM, half)) for half in halves]
            return self._add(JoinOp.of(DM, *widened))
        return self._widen(halves)

    def _widen(self, halves: Sequence[SSAValue]) -> SSAValue:
        if self._ones is None:
            one = self._constant(R, _BF16_ONE)
            ones = [self._set_up(_op("vbcst.16", X, one)) for _ in halves]
            self._ones = self._set_up(JoinOp.of(Y, *ones))
        tile, mode = self._add(JoinOp.of(Y, *halves)), self._constant(R, Mode.LANEWISE)
        return self._add(_op("vmul.f", DM, tile, self._ones, mode))

    def _quantise(self, tile: SSAValue) -> SSAValue:
        rounding = self._constant(CRRND, NEAREST_EVEN)
        return self._add(INSTRUCTION_OPS["vconv.bfp16ebs8.fp32"].of(EX, tile, rounding=rounding))

    def _load_sums(self, step: Step, advance: int | None) -> SSAValue:
        """Only slot A loads an accumulator. Where A is busy, some lines go through B and M."""
        is_narrow = self._plan.out.element_type is BF16
        lines, kind = (2, CM) if is_narrow else (4, BM)
        load, move = ("vlda.conv.fp32.bf16", "vconv.fp32.bf16") if is_narrow else ("vld", "vmov")

        def access(line: int, at: Address[SSAValue]) -> InstructionOp:
            if isinstance(step.in1, Pops) and (line or not isinstance(step.in0, Pops)):
                return INSTRUCTION_OPS["vld"].of(X, address=at)
            return INSTRUCTION_OPS[load].of(kind, address=at)

        loaded = [op.results[0] for op in self._visit("loads", lines, advance, access)]
        parts = [
            self._add(_op(move, kind, part)) if kind_of(part) is X else part for part in loaded
        ]
        return self._add(JoinOp.of(DM, *parts))

    def _store(self, sums: SSAValue, step: int | None) -> None:
        store, kind, rounding = INSTRUCTION_OPS["vst"], BM, None
        if self._plan.out.element_type is BF16:
            store, kind = INSTRUCTION_OPS["vst.conv.bf16.fp32"], CM
            rounding = self._constant(CRRND, NEAREST_EVEN)
        self._add(parts := SplitOp.of(kind, sums))
        self._visit(
            "stores",
            len(parts.results),
            step,
            lambda line, at: store.of(None, parts.results[line], address=at, rounding=rounding),
        )
