"""RMSNorm over the rows of a matrix."""

import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def rmsnorm(x, gain, epsilon=1e-6):
    """`x / sqrt(mean(x ** 2, axis=1) + epsilon) * gain`, for any number of rows."""
    rows, width = x.shape
    tile_rows = min(rows, nl.tile_size.pmax)
    result = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    gains = nl.broadcast_to(nl.load(gain.reshape((1, width))), (tile_rows, width))
    for first in range(0, rows, tile_rows):
        count = min(tile_rows, rows - first)
        tile = nl.load(x[nl.ds(first, count)])
        factor = nl.ndarray((count, 1), dtype=nl.float32)
        nisa.tensor_reduce(factor, nl.add, nl.square(tile, dtype=nl.float32), axis=1)
        nisa.tensor_scalar(factor, factor, nl.multiply, 1 / width, op1=nl.add, operand1=epsilon)
        nisa.activation(factor, nl.rsqrt, factor)
        nisa.scalar_tensor_tensor(tile, tile, nl.multiply, factor, nl.multiply, gains[:count])
        nl.store(result[nl.ds(first, count)], value=tile)
    return result
