"""The largest inputs that the tools take. docs/commands.md lists them for users."""

MAX_SOURCE_CHARACTERS = 64 * 2**20
"""Characters in one source file."""

MAX_NESTING = 100
"""Regions inside one another. Python's stack gives out at about twice this."""

MAX_EXPRESSION_DEPTH = 100
"""Operators inside one another in an affine expression. A sum of any length adds about 40."""

MAX_ARRAY_ELEMENTS = 2**31
"""Elements in one array that the interpreter or the packer holds."""

MAX_CONSTANT_ELEMENTS = 2**27
"""Elements in one `dense<...>` constant. xDSL stores even a splat in full."""

MAX_INTEGER_BITS = 2**24 - 1
"""The width of an integer type, as in MLIR."""

MAX_REPLAY_STEPS = 200_000
"""Loop iterations that a pass steps through to answer one question at compile time."""

MAX_BUFFERS = 64
"""Buffers that one tile takes in turn."""

MAX_TIMED_INSTRUCTIONS = 10_000_000
"""Executed Trainium instructions that one run encodes, or times one by one."""

MAX_FOLLOWED_INSTRUCTIONS = 1_000_000
"""What is left to follow of a longer run, once the repetitions of its loops are skipped."""

MAX_TRACED_CALLS = 2_000_000
"""Instructions that a Python kernel calls."""

MAX_TRACED_OPS = 200_000
"""Those of them that are left once its loops are rolled."""

MAX_DEVICE_PASSES = 100_000
"""Passes of one device-side loop of a Python kernel."""

MAX_ASSEMBLY_BUNDLES = 32_768
"""Bundles in one XDNA assembly file, once `.rept` is expanded."""

MAX_XDNA_CYCLES = 100_000
"""Cycles in one run of an XDNA kernel. The largest product that fits L1 takes under 10,000."""

MAX_WINDOW = 2**16
"""Indices in one step of a SparseCore look-up."""

MAX_EPILOGUE_VALUES = 120
"""The parts of one expression, whose intermediate values must share SBUF with the operands."""

MAX_SWEEP_POINTS = 10_000
"""Combinations of parameters in one sweep."""
MAX_INLINED_OPS = 100_000
"""Ops that inlining the calls of a program on tensors may copy."""
