"""Many calls of the older API, for mutation. Each kernel takes two 64x96 arrays."""

import neuronxcc.nki as nki
import neuronxcc.nki.isa as nisa
import neuronxcc.nki.language as nl
import numpy as np


@nki.jit
def masks(x, y):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    p, f = nl.mgrid[0:48, 0:96]
    for block in nl.affine_range(0, 2):
        row = block * 48 + p
        a = nl.load(x[row, f], mask=(row < 64) & (f >= 0))
        a[...] = nl.exp(a - nl.max(a, axis=1, keepdims=True)) / 2
        nl.store(out[row, f], a, mask=row < 64)
    return out


@nki.jit
def products(x, y):
    out = nl.ndarray((96, 96), dtype=nl.float32, buffer=nl.shared_hbm)
    blocks = nl.ndarray((2, nl.par_dim(32), 96), dtype=nl.bfloat16)
    total = nl.zeros((96, 96), dtype=nl.float32, buffer=nl.psum)
    for k in nl.sequential_range(2):
        blocks[k] = nl.load(x[nl.ds(k * 32, 32), :], dtype=nl.bfloat16)
        total += nisa.nc_matmul(blocks[k], blocks[k, :, 0:96])
    square = nl.copy(total, dtype=nl.float32)
    nl.store(out, value=nl.matmul(nl.transpose(square), square, transpose_x=True))
    return out


@nki.jit
def instructions(x, y):
    out = nl.ndarray((64, 96), dtype=nl.float32, buffer=nl.shared_hbm)
    a, b = nl.load(x), nl.load(y[0:64, 0:96])
    p, f = nl.arange(64)[:, None], nl.arange(96)[None, :]
    peak = nisa.tensor_reduce(np.add, a, axis=(1,), negate=True)
    c = nisa.activation(nl.tanh, a, bias=peak, scale=0.5)
    c = nisa.tensor_scalar(c, np.multiply, peak, op1=np.add, operand1=1.0)
    c = nisa.tensor_tensor_scan(c, b, 0.0, np.multiply, np.add)
    c = nisa.affine_select(p >= f, c, 0.0)
    d = nisa.tensor_tensor(nisa.iota(p + f * 2, dtype=nl.float32), c, np.maximum)
    nisa.dma_copy(dst=out, src=nl.add(d, nisa.memset((64, 96), 1.0, nl.float32)))
    return out


@nki.jit
def views(x, y):
    out = nl.ndarray((64, 96), dtype=nl.float32, buffer=nl.shared_hbm)
    rows = nisa.iota(nl.arange(64)[:, None], dtype=nl.int32)
    a = nl.load(x[rows, nl.arange(96)[None, :]])
    row = nl.load(y.reshape((1, 6144))[0:1, 0:96]).broadcast_to((64, 96))
    b = nl.where(a > 0, nl.softmax(a, axis=1), nl.full((64, 96), 2.0, nl.float32))
    total = nl.zeros((64, 96), nl.float32)
    for i in nl.affine_range(2):
        total[...] = nl.loop_reduce(b * row, op=np.add, loop_indices=[i], dtype=nl.float32)
    total[:, 0:1] = nl.mean(nl.load_transpose2d(y[0:8, 0:64]), axis=[1])
    nl.store(out, total)
    return out
