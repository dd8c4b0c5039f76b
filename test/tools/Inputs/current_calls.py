"""Many calls of the current API, for mutation. Each kernel takes two 64x96 arrays."""

import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def products(x, y):
    out = nl.ndarray((96, 96), nl.float32, nl.shared_hbm, name="out")
    a, total = nl.ndarray((32, 96), nl.float32), nl.ndarray((96, 96), nl.float32, nl.psum)
    for k in nl.affine_range(0, 2):
        nisa.dma_copy(a, x[nl.ds(k * 32, 32), :])
        nisa.nc_matmul(total, a, a[:, 0:96], accumulate=k > 0)
    nisa.tensor_copy(square := nl.zeros((96, 96), nl.float32), total, engine=nisa.engine.vector)
    nl.store(out, nl.matmul(square, square, transpose_x=True))
    return out


@nki.jit
def instructions(x, y):
    out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    a, b, peak = nl.load(x), nl.load(y), nl.ndarray((64, 1), nl.float32)
    nisa.tensor_reduce(peak, nl.maximum, a, axis=1, negate=True)
    nisa.activation(a, nl.exp, a, bias=peak, scale=0.5)
    nisa.tensor_scalar(a, a, nl.multiply, peak, op1=nl.add, operand1=1.0)
    nisa.tensor_tensor_scan(b, a, b, 0.0, nl.multiply, nl.add)
    nisa.iota(a, [[2, 96]], offset=1, channel_multiplier=3)
    nisa.affine_select(a, [[-1, 96]], 1, b, 0.0, cmp_op=nl.greater_equal)
    nisa.max8(a[:, 0:8], b)
    nisa.nc_stream_shuffle(b[0:32], a[0:32], [0] * 32)
    nisa.memset(b[:, 0:4], 1.0)
    nl.store(out, nl.softmax(nl.add(a, b), axis=1))
    return out


@nki.jit
def views(x, y):
    out = nl.ndarray((64, 96), nl.float32, nl.shared_hbm)
    a, rows = nl.full((64, 96), 2.0, nl.float32), nl.ndarray((64, 1), nl.int32)
    nisa.iota(rows, [[0, 1]], channel_multiplier=1)
    nisa.dma_copy(a, x.ap([[96, 64], [1, 96]], offset=0, vector_offset=rows, indirect_dim=0))
    nisa.dma_copy(a[:, 0:8], y.reshape((64, 8, 12)).permute((0, 2, 1)).select(1, 3))
    nisa.dma_transpose(a[:, 0:8], y.slice(0, 0, 8).slice(1, 0, 64))
    nisa.tensor_copy(a[:, 8:16], a[:, 0:1].broadcast(1, 8))
    nisa.dma_copy(out.view(nl.int32), a.view(nl.int32).expand_dim(1).squeeze_dim(1))
    return out


@nki.jit
def device_loop(x, y):
    out, a = nl.ndarray((64, 96), nl.float32, nl.shared_hbm), nl.load(x)
    nisa.register_load(count := nisa.register_alloc(0), nl.full((1, 1), 3, nl.int32))
    for _ in nl.dynamic_range(0, count, 1):
        nisa.tensor_tensor(a, a, a, nl.add)
    nl.store(out, a)
    return out
