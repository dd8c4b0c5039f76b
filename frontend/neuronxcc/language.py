"""`neuronxcc.nki.language`."""

import ml_dtypes
import numpy as np

from tilewright.frontend.neuronxcc import dtypes as constants
from tilewright.frontend.neuronxcc.allocation import (
    PartitionDimension,
    empty_like,
    full,
    ndarray,
    ones,
    shared_constant,
    shared_identity_matrix,
    zeros,
    zeros_like,
)
from tilewright.frontend.neuronxcc.arithmetic import (
    binary,
    composite,
    copy,
    invert,
    logical_not,
    loop_reduce,
    mean,
    negative,
    reduction,
    unary,
)
from tilewright.frontend.neuronxcc.dtypes import TFLOAT32, bfp16, finfo, fp32, static_cast
from tilewright.frontend.neuronxcc.hints import accept_hints
from tilewright.frontend.neuronxcc.indices import MeshGridMaker, arange
from tilewright.frontend.neuronxcc.isa import dropout
from tilewright.frontend.neuronxcc.launch import (
    nc,
    num_programs,
    program_id,
    program_ndim,
    spmd_dim,
)
from tilewright.frontend.neuronxcc.loops import AffineRange, SequentialRange, StaticRange
from tilewright.frontend.neuronxcc.matmuls import matmul
from tilewright.frontend.neuronxcc.movement import (
    atomic_rmw,
    broadcast_to,
    device_print,
    expand_dims,
    load,
    load_transpose2d,
    store,
    transpose,
)
from tilewright.frontend.neuronxcc.selections import gather_flattened, rand, random_seed
from tilewright.frontend.nki.language import ds, hbm, private_hbm, psum, sbuf, shared_hbm, tile_size
from tilewright.frontend.nki.missing import module_getattr

__all__ = [
    "abs", "add", "affine_range", "all", "arange", "arctan", "atomic_rmw", "bfloat16", "bfp16",
    "bitwise_and", "bitwise_or", "bitwise_xor", "bool_", "broadcast_to", "ceil", "constants",
    "copy", "cos", "device_print", "divide", "dropout", "ds", "empty_like", "equal", "erf",
    "erf_dx", "exp", "expand_dims", "finfo", "float8_e4m3", "float8_e5m2", "float16", "float32",
    "floor", "fmod", "fp32", "full", "gather_flattened", "gelu", "gelu_apprx_sigmoid",
    "gelu_apprx_tanh", "gelu_dx", "greater", "greater_equal", "hbm", "int8", "int16", "int32",
    "invert", "left_shift", "less", "less_equal", "load", "load_transpose2d", "log", "logical_and",
    "logical_not", "logical_or", "logical_xor", "loop_reduce", "matmul", "max", "maximum", "mean",
    "mgrid", "min", "minimum", "mish", "mod", "multiply", "nc", "ndarray", "negative", "not_equal",
    "num_programs", "ones", "par_dim", "power", "private_hbm", "prod", "program_id", "program_ndim",
    "psum", "rand", "random_seed", "reciprocal", "relu", "right_shift", "rms_norm", "rsqrt", "sbuf",
    "sequential_range", "shared_constant", "shared_hbm", "shared_identity_matrix", "sigmoid",
    "sign", "silu", "silu_dx", "sin", "softmax", "softplus", "spmd_dim", "sqrt", "square",
    "static_cast", "static_range", "store", "subtract", "sum", "tan", "tanh", "tfloat32",
    "tile_size", "transpose", "trunc", "uint8", "uint16", "uint32", "var", "where", "zeros",
    "zeros_like",
]  # fmt: skip

__getattr__ = module_getattr(
    "neuronxcc.nki.language", __all__, lacking="all_reduce gemm_grid gemm_stationary_grid"
)

float32, float16, bool_ = np.float32, np.float16, np.bool
int8, int16, int32 = np.int8, np.int16, np.int32
uint8, uint16, uint32 = np.uint8, np.uint16, np.uint32
tfloat32 = TFLOAT32
bfloat16 = np.dtype(ml_dtypes.bfloat16)
float8_e4m3, float8_e5m2 = np.dtype(ml_dtypes.float8_e4m3), np.dtype(ml_dtypes.float8_e5m2)

mgrid = MeshGridMaker()
affine_range, sequential_range, static_range = AffineRange, SequentialRange, StaticRange
par_dim = PartitionDimension

add = binary("add")
subtract = binary("subtract")
multiply = binary("multiply")
divide = binary("divide")
maximum = binary("maximum")
minimum = binary("minimum")
mod = binary("mod")
fmod = binary("fmod")
power = binary("power")
equal = binary("equal")
not_equal = binary("not_equal")
less = binary("less")
less_equal = binary("less_equal")
greater = binary("greater")
greater_equal = binary("greater_equal")
logical_and = binary("logical_and")
logical_or = binary("logical_or")
logical_xor = binary("logical_xor")
bitwise_and = binary("bitwise_and")
bitwise_or = binary("bitwise_or")
bitwise_xor = binary("bitwise_xor")
left_shift = binary("left_shift")
right_shift = binary("right_shift")

abs = unary("abs")
sign = unary("sign")
square = unary("square")
sqrt = unary("sqrt")
rsqrt = unary("rsqrt")
reciprocal = unary("reciprocal")
exp = unary("exp")
log = unary("log")
arctan = unary("arctan")
tanh = unary("tanh")
erf = unary("erf")
erf_dx = unary("erf_dx")
relu = unary("relu")
sigmoid = unary("sigmoid")
softplus = unary("softplus")
mish = unary("mish")
silu = unary("silu")
silu_dx = unary("silu_dx")
gelu = unary("gelu")
gelu_dx = unary("gelu_dx")
gelu_apprx_tanh = unary("gelu_apprx_tanh")
gelu_apprx_sigmoid = unary("gelu_apprx_sigmoid")

sum = reduction("sum")
prod = reduction("prod")
max = reduction("max")
min = reduction("min")
all = reduction("all", bool)

sin = composite("sin")
cos = composite("cos")
tan = composite("tan")
floor = composite("floor")
ceil = composite("ceil")
trunc = composite("trunc")
var = composite("var")
softmax = composite("softmax")
rms_norm = composite("rms_norm", tiles=2)
where = composite("where", tiles=3)


accept_hints(globals(), __all__)
