"""`nki.language`: element types, buffers, ranges, and functions that return a new tile."""

import ml_dtypes as ml_dtypes  # With it, NumPy takes `nl.bfloat16` and its like as types.

from tilewright.frontend.nki.choices import (
    ceil,
    dropout,
    floor,
    gather_flattened,
    invert,
    operator,
    rand,
    random_seed,
    tan,
    trunc,
    where,
)
from tilewright.frontend.nki.constants import MemoryRegion
from tilewright.frontend.nki.creation import (
    broadcast_to,
    empty_like,
    expand_dims,
    full,
    load,
    load_transpose2d,
    matmul,
    ones,
    shared_constant,
    store,
    transpose,
    zeros,
    zeros_like,
)
from tilewright.frontend.nki.debugging import device_print
from tilewright.frontend.nki.functions import (
    binary,
    cos,
    logical_not,
    mean,
    negative,
    reduction,
    rms_norm,
    shared_identity_matrix,
    softmax,
    unary,
    var,
)
from tilewright.frontend.nki.grid import (
    TileSize,
    affine_range,
    ds,
    is_hbm,
    is_on_chip,
    is_psum,
    is_sbuf,
    num_programs,
    par_dim,
    program_id,
    program_ndim,
)
from tilewright.frontend.nki.missing import module_getattr
from tilewright.frontend.nki.objects import NKIObject
from tilewright.frontend.nki.registers import dynamic_range, fori_loop, no_reorder, while_loop
from tilewright.frontend.nki.tensor import Tensor, ndarray

__all__ = [
    "DType", "MemoryRegion", "NKIObject", "NkiTensor", "abs", "abs_max", "abs_min", "add",
    "affine_range", "all", "arctan", "average", "bfloat16", "bitwise_and", "bitwise_or",
    "bitwise_xor", "bool_", "broadcast_to", "bypass", "ceil", "copy", "cos", "device_print",
    "divide", "dropout", "ds", "dtype", "dynamic_range", "empty_like", "equal", "erf", "erf_dx",
    "exp", "expand_dims", "float4_e2m1fn_x4", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fn_x4",
    "float8_e5m2", "float8_e5m2_x4", "float8_e8m0fnu", "float16", "float32", "floor", "fmod",
    "fori_loop", "full", "gather_flattened", "gelu", "gelu_apprx_sigmoid", "gelu_apprx_sigmoid_dx",
    "gelu_apprx_tanh", "gelu_dx", "greater", "greater_equal", "hbm", "int8", "int16", "int32",
    "invert", "is_hbm", "is_on_chip", "is_psum", "is_sbuf", "left_shift", "less", "less_equal",
    "load", "load_transpose2d", "log", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "max", "maximum", "mean", "min", "minimum", "mish", "mod", "multiply", "ndarray",
    "negative", "no_reorder", "not_equal", "num_programs", "ones", "par_dim", "power", "prelu",
    "private_hbm", "prod", "program_id", "program_ndim", "psum", "rand", "random_seed",
    "reciprocal", "relu", "right_shift", "rms_norm", "rsqrt", "sbuf", "sequential_range",
    "shared_constant", "shared_hbm", "shared_identity_matrix", "sigmoid", "sign", "silu", "silu_dx",
    "sin", "softmax", "softplus", "sqrt", "square", "static_range", "store", "subtract", "sum",
    "tan", "tanh", "tensor", "tfloat32", "tile_size", "transpose", "trunc", "uint8", "uint16",
    "uint32", "var", "where", "while_loop", "zeros", "zeros_like",
]  # fmt: skip

__getattr__ = module_getattr(
    "nki.language", __all__, older="arange atomic_rmw loop_reduce mgrid nc spmd_dim static_cast"
)

float32 = "float32"
tfloat32 = "tfloat32"
bfloat16 = "bfloat16"
float16 = "float16"
float8_e4m3 = "float8_e4m3"
float8_e4m3fn = "float8_e4m3fn"
float8_e5m2 = "float8_e5m2"
float4_e2m1fn_x4 = "float4_e2m1fn_x4"
float8_e4m3fn_x4 = "float8_e4m3fn_x4"
float8_e5m2_x4 = "float8_e5m2_x4"
float8_e8m0fnu = "float8_e8m0fnu"
int8 = "int8"
int16 = "int16"
int32 = "int32"
uint8 = "uint8"
uint16 = "uint16"
uint32 = "uint32"
bool_ = "bool"
DType = dtype = str
NkiTensor = tensor = Tensor

sbuf, psum = MemoryRegion.sbuf, MemoryRegion.psum
hbm = private_hbm = MemoryRegion.private_hbm
shared_hbm = MemoryRegion.shared_hbm

tile_size = TileSize()
sequential_range = static_range = affine_range
average, bypass, prelu = map(operator, ("average", "bypass", "prelu"))

add = binary("add")
subtract = binary("subtract")
multiply = binary("multiply")
divide = binary("divide")
maximum = binary("maximum")
minimum = binary("minimum")
power = binary("power")
fmod = binary("fmod")
mod = binary("mod")
abs_max = binary("abs_max")
abs_min = binary("abs_min")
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

copy = unary("copy")
abs = unary("abs")
sign = unary("sign")
square = unary("square")
sqrt = unary("sqrt")
rsqrt = unary("rsqrt")
reciprocal = unary("reciprocal")
exp = unary("exp")
log = unary("log")
sin = unary("sin")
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
gelu_apprx_sigmoid_dx = unary("gelu_apprx_sigmoid_dx")

sum = reduction("sum")
prod = reduction("prod")
max = reduction("max")
min = reduction("min")
all = reduction("all")
