"""The instruction set: each mnemonic's slot, latency, operands and meaning.

The assembler, the simulator, the scheduler and the `xdna` dialect all follow from these tables.
Only an operation's arithmetic stands apart, in `interpreter/xdna/operations.py`.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum, auto
from itertools import chain

from tilewright.hardware.xdna import registers
from tilewright.hardware.xdna.registers import (
    BM,
    CM,
    CRRND,
    DJ,
    DM,
    EX,
    LOOP,
    LR,
    SP,
    M,
    P,
    R,
    W,
    X,
    Y,
)


class Slot(StrEnum):
    """A bundle issues every cycle, with at most one operation in each slot."""

    V = "V"
    A = "A"
    B = "B"
    S = "S"
    M = "M"
    X = "X"


class MemoryAccess(Enum):
    """What an operation does with its address."""

    LOAD = auto()
    STORE = auto()
    STEP = auto()


NEAREST_EVEN = 12
"""A value of `crrnd`. At entry it is 0, toward minus infinity."""

CONVERTING_PUSH = "vst.push.576.conv.bfp16ebs8.fp32"

_POST_INCREMENT_LATENCY = 1
_ACCUMULATOR_READ_DELAY = 3


class Mode(IntEnum):
    """The values that are modelled for an operation's last, scalar operand."""

    TRANSPOSE_LOW = 52
    TRANSPOSE_HIGH = 53
    LANEWISE = 60
    SIGNED_LANEWISE = 828
    ADD_PRODUCT = 780
    START_SUM = 781


IGNORES_SUMS = 1
"""The bit of a V operation's mode that zeroes its first input. Reconstructed from AMD's headers."""


@dataclass(frozen=True, eq=False)
class Opcode:
    mnemonic: str
    slots: tuple[Slot, ...]
    cycles: int = 1
    """Its entry in `LATENCIES`."""
    destination: tuple[registers.RegisterClass, ...] = ()
    sources: tuple[tuple[registers.RegisterClass, ...], ...] = ()
    """The kinds that each may be of."""
    access: MemoryAccess | None = None
    immediates: range | None = None
    """What may stand for the last source."""
    rounds: bool = False
    """Whether it reads `crrnd`."""
    sums: int = 0
    """How many of its first sources are accumulators, which it reads late."""
    uses_fifo: bool = False
    jumps: bool = False

    @property
    def is_nop(self) -> bool:
        return self.mnemonic.startswith("nop")

    @property
    def has_mode(self) -> bool:
        """Whether its last source says what it computes."""
        return self.mnemonic == "vshuffle" or self.mnemonic.endswith(".f")

    @property
    def converts(self) -> bool:
        return ".fp32" in self.mnemonic and ".bf16" in self.mnemonic

    @property
    def latency(self) -> int:
        return LATENCIES[self.mnemonic]

    @property
    def step_latency(self) -> int:
        """That of the pointer which it advances."""
        return self.latency if self.access is MemoryAccess.STEP else _POST_INCREMENT_LATENCY

    def latency_to(self, reader: "Opcode", kind: registers.RegisterClass) -> int:
        """The M slot hands an `x` to its own next operation a cycle early, but no accumulator."""
        is_vector = kind.file is registers.RegisterFile.VECTOR
        return max(self.latency - (is_vector and self.slots == reader.slots == (Slot.M,)), 1)

    def read_delay(self, source: int) -> int:
        """How long after its issue it reads a source."""
        return min(_ACCUMULATOR_READ_DELAY, self.latency - 1) if source < self.sums else 0


class Operation:
    """An op of the dialect, with the opcodes that the scheduler may choose, the most general last.

    In the example, a value that is named after a register is an argument of that register's kind.
    """

    def __init__(self, meaning: str, example: str, *opcodes: Opcode, name: str = "") -> None:
        self.meaning, self.example, self.opcodes = meaning, example, opcodes
        self.name = name or opcodes[0].mnemonic


def _signed(bits: int) -> range:
    return range(-(2 ** (bits - 1)), 2 ** (bits - 1))


_V, _A, _B, _S, _M, _X = ((slot,) for slot in Slot)
_LOAD, _STORE, _STEP = MemoryAccess
_SCALARS = (R, P, M, CRRND, DJ, LR, SP, LOOP)
_MOVABLE = (X, BM, CM, W)
_FACTORS = ((EX, X, Y), (EX, X, Y), (R,))


def _product(mnemonic: str, sums: int) -> Opcode:
    return Opcode(mnemonic, _V, 6, (DM,), ((DM,),) * sums + _FACTORS, sums=sums)


def _scalar(mnemonic: str, sources: int, cycles: int = 1) -> Opcode:
    return Opcode(mnemonic, _X, cycles, (R,), ((R,),) * sources)


OPERATIONS = (
    Operation(
        """Puts an immediate of up to 32 bits, or another scalar, in an `r`, `p`, `m` or `crrnd`.

        The scheduler makes it `movx`, `mov`, `mova` or `movxm`.""",
        "%nearest_even = xdna.mov 12 : crrnd\n%copy = xdna.mov %p0 : p",
        Opcode("movx", _X, 1, (R, CRRND), (_SCALARS,), immediates=_signed(11)),
        Opcode("mov", _M, 1, _SCALARS, (_SCALARS,), immediates=_signed(11)),
        Opcode("mova", _A, 1, (R, P, M, DJ), (_SCALARS,), immediates=_signed(11)),
        Opcode("movxm", _X + _M, 1, _SCALARS, (_SCALARS,), immediates=range(-(2**31), 2**32)),
        name="mov",
    ),
    Operation(
        "Adds a step to a pointer. The scheduler makes it `paddb`, `padda` or `padds`.",
        "%back = xdna.padd [%p0], -128\n%far = xdna.padd [%back], %m0",
        Opcode("paddb", _B, 1, access=_STEP),
        Opcode("padda", _A, 1, access=_STEP),
        Opcode("padds", _S, 1, access=_STEP),
        name="padd",
    ),
    Operation(
        """Loads 64 aligned bytes into an `x` or a `bm`.

        The scheduler makes it `vldb` or `vlda`. Only the latter can load a `bm`.""",
        "%high = xdna.vld [%p0, 64] : x\n%low, %next = xdna.vld [%p0], 128 : x",
        Opcode("vldb", _B, 7, (X, W), access=_LOAD),
        Opcode("vlda", _A, 7, (X, BM, W), access=_LOAD),
        name="vld",
    ),
    Operation(
        "Loads 32 bf16 values from an aligned address, and widens them exactly into a `cm`.",
        "%rows = xdna.vlda.conv.fp32.bf16 [%p0] : cm",
        Opcode("vlda.conv.fp32.bf16", _A, 7, (CM, BM), access=_LOAD),
    ),
    Operation(
        "Stores an `x` or a `bm` at an aligned address.",
        "%next = xdna.vst %bmll0, [%p0], 64",
        Opcode("vst", _S, 2, (), ((X, BM, W),), _STORE),
    ),
    Operation(
        "Rounds the 32 float32 values of a `cm` to bf16, and stores them at an aligned address.",
        "xdna.vst.conv.bf16.fp32 %cml0, [%p0, 64] round %crrnd",
        Opcode("vst.conv.bf16.fp32", _S, 2, (), ((CM, BM),), _STORE, rounds=True),
    ),
    Operation(
        "Copies an `x` or a `bm` to either, or a `cm` to a `cm`.",
        "%copy = xdna.vmov %x0 : x",
        Opcode("vmov", _M, 2, _MOVABLE, (_MOVABLE,)),
    ),
    Operation(
        "Fills the 32 lanes of an `x` with the low 16 bits of an `r`.",
        "%one = xdna.mov 16256 : r\n%ones = xdna.vbcst.16 %one : x",
        Opcode("vbcst.16", _M, 2, (X,), ((R,),)),
    ),
    Operation(
        """Gives half of the transpose of an 8x8 tile of 16-bit values.

        `np.vstack([x0, x1]).T[:4]` in mode 52, and `[4:]` in mode 53. No other is modelled.""",
        "%mode = xdna.mov 52 : r\n%top = xdna.vshuffle %x0, %x1, %mode : x",
        Opcode("vshuffle", _M, 2, (X, BM), ((X,), (X,), (R,))),
    ),
    Operation(
        "Widens the 32 bf16 values of an `x` exactly into a `cm`.",
        "%rows = xdna.vconv.fp32.bf16 %x0 : cm",
        Opcode("vconv.fp32.bf16", _M, 2, (CM, BM), ((X, W),)),
    ),
    Operation(
        "Rounds an 8x8 float32 tile to bfp16ebs8, with one exponent for each row.",
        "%blocks = xdna.vconv.bfp16ebs8.fp32 %dm0 round %crrnd : ex",
        Opcode("vconv.bfp16ebs8.fp32", _S, 4, (EX,), ((DM,),), rounds=True),
    ),
    Operation(
        """Multiplies 64 pairs of bf16 values into float32: `y0 * y1`.

        The configuration is 60. With ones for `y1`, it widens a whole tile. It also takes two `x`,
        or two `ex` in the configuration 780.""",
        "%lanewise = xdna.mov 60 : r\n%tile = xdna.vmul.f %y0, %y1, %lanewise : dm",
        _product("vmul.f", 0),
    ),
    Operation(
        """Adds a product of 8x8 bfp16ebs8 tiles to float32 sums: `dm0 + ex0 @ ex1.T`.

        Each dot product is exact, and the addition rounds to nearest even. The configuration is
        780, or 781, which ignores the sums. With 60, it multiplies two `x` or `y` lane by lane.""",
        "%add = xdna.mov 780 : r\n%next = xdna.vmac.f %dm0, %ex0, %ex1, %add : dm",
        _product("vmac.f", 1),
    ),
    Operation(
        """Loads the next line into a load FIFO, if it has room. Eight pops use up one fill.

        The scheduler makes it `vldb.fill.512` or `vlda.fill.512`.""",
        "%empty = xdna.mov 0 : r\n%same, %level = xdna.vld.fill.512 [%p0, lf0, %empty]",
        Opcode("vldb.fill.512", _B, 1, access=_LOAD, uses_fifo=True),
        Opcode("vlda.fill.512", _A, 1, access=_LOAD, uses_fifo=True),
        name="vld.fill.512",
    ),
    Operation(
        """Loads a line into a load FIFO, and takes the 72 bytes of a bfp16ebs8 tile out.

        With a step, it then empties the FIFO and skips that many bytes. The scheduler makes it
        `vlda.pop.576` for `lf0`, and `vldb.pop.576` for `lf1`.""",
        "%tile, %next, %level = xdna.vld.pop.576 [%p0, lf0, %r24, %m0] : ex",
        Opcode("vldb.pop.576", _B, 8, (EX,), access=_LOAD, uses_fifo=True),
        Opcode("vlda.pop.576", _A, 8, (EX,), access=_LOAD, uses_fifo=True),
        name="vld.pop.576",
    ),
    Operation(
        """Adds a bfp16ebs8 tile to the store FIFO, and stores up to the end of the pointer's line.

        At most 64 bytes may be left waiting.""",
        "%next, %level = xdna.vst.push.576 %ex0, [%p2, sf, %r26]",
        Opcode("vst.push.576", _S, 2, (), ((EX,),), _STORE, uses_fifo=True),
    ),
    Operation(
        "Stores what waits in the store FIFO. With a step, it then skips that many bytes.",
        "%next, %level = xdna.vst.flush.512 [%p2, sf, %r26, %m0]",
        Opcode("vst.flush.512", _S, 2, access=_STORE, uses_fifo=True),
    ),
    Operation(
        "Rounds an 8x8 float32 tile to bfp16ebs8 and pushes it, in one use of the slot.",
        f"%next, %level = xdna.{CONVERTING_PUSH} %dm0, [%p2, sf, %r26] round %crrnd",
        Opcode(CONVERTING_PUSH, _S, 4, (), ((DM,),), _STORE, rounds=True, uses_fifo=True),
    ),
    Operation(
        "Flushes the store FIFO after pushes that convert, and takes as long as they do.",
        "%next, %level = xdna.vst.flush.512.conv [%p2, sf, %r26, %m0]",
        Opcode("vst.flush.512.conv", _S, 4, access=_STORE, uses_fifo=True),
    ),
)

RET = Opcode("ret", _X, 6, (), ((LR,),), jumps=True)

_TARGET = _signed(32)
_BINARY = ("sub", "and", "or", "xor", "lshl", "ashl", "eq", "ne", "lt", "ltu", "ge", "geu")
_UNARY = ("abs", "clz", "eqz", "nez", "extend.s8", "extend.u8", "extend.s16", "extend.u16")

INDIRECT_JUMPS = {name: Opcode(name, _X, 6, (), ((P,),), jumps=True) for name in ("j", "jl")}
"""With no address to hold, they leave slot M free."""

_ONLY_IN_ASSEMBLY = (
    # Its latency is assumed to be that of the slot's other operations.
    Opcode("vclr", _V, 6, (DM,)),
    *(Opcode(name, _V, 6, (DM,), ((DM,), (DM,), (R,)), sums=2) for name in ("vadd.f", "vsub.f")),
    Opcode("vneg.f", _V, 6, (DM,), ((DM,), (R,)), sums=1),
    _product("vnegmul.f", 0),
    _product("vmsc.f", 1),
    _product("vaddmac.f", 2),
    _product("vaddmsc.f", 2),
    Opcode("vconv.bf16.fp32", _S, 2, (X, W), ((CM, BM),), rounds=True),
    *(Opcode(f"vbcst.{bits}", _M, 2, (X,), ((R,),)) for bits in (8, 32)),
    Opcode("lda", _A, 7, _SCALARS, access=_LOAD),
    Opcode("st", _S, 1, (), (_SCALARS,), _STORE),
    Opcode("movs", _S, 1, (P, M, DJ), ((R, P, M, DJ),)),
    Opcode("paddxm", _X + _M, 1, access=_STEP),
    Opcode("add", _X, 1, (R,), ((R,), (R,)), immediates=_signed(7)),
    Opcode("add.nc", _M, 1, _SCALARS, ((R,), (R,)), immediates=_signed(8)),
    *(_scalar(name, 1) for name in _UNARY),
    *(_scalar(name, 2) for name in (*_BINARY, "gt", "gtu", "le", "leu")),
    *(_scalar(name, 3) for name in ("sel.eqz", "sel.nez")),
    _scalar("mul", 2, cycles=2),
    RET,
    *(
        Opcode(name, _X + _M, 6, (), ((P,),), immediates=_TARGET, jumps=True)
        for name in INDIRECT_JUMPS
    ),
    *(
        Opcode(name, _X + _M, 6, (), ((R,), ()), immediates=_TARGET, jumps=True)
        for name in ("jz", "jnz")
    ),
    Opcode("jnzd", _X, 1, (R,), ((R,), (P,)), jumps=True),
    Opcode("nop", ()),
    *(Opcode(f"nop{slot.lower()}", (slot,)) for slot in Slot),
    Opcode("nopxm", _X + _M),
)

OPCODES = {
    opcode.mnemonic: opcode
    for opcode in chain(*(operation.opcodes for operation in OPERATIONS), _ONLY_IN_ASSEMBLY)
}

LATENCIES = {name: opcode.cycles for name, opcode in OPCODES.items() if not opcode.is_nop}
"""What an operation issued in cycle t writes is seen by reads from cycle t + latency on.

The simulator and the scheduler both read this table whenever they run.
"""
