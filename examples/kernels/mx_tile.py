"""One MX matmul, of stored weights and of activations that are quantised on chip.

tilewright-run examples/kernels/mx_tile.py \
    --input 128x128xui32 --input 16x128xf8E8M0FNU --input 128x2048xbf16
"""

import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def mx_tile(words, dense_scales, x, weight_dtype=nl.float8_e4m3fn_x4, result_dtype=nl.bfloat16):
    """`words` is [P, M], `dense_scales` [P / 8, M], and `x` is swizzled: [P, 4 * N]."""
    (rows, m), n = words.shape, x.shape[1] // 4
    weights = nl.load(words.ap([[m, rows], [1, m]], dtype=weight_dtype))

    # One tile holds all the scales: of the weights from partition 0 of each quadrant, and of the
    # activations from partition 4. Nothing writes the rest.
    scales = nl.ndarray((rows, max(m, n)), dense_scales.dtype)
    for quadrant in range(rows // 32):
        nisa.dma_copy(scales[nl.ds(32 * quadrant, 4), :m], dense_scales[nl.ds(4 * quadrant, 4)])
    activations = nl.ndarray((rows, n), nl.float8_e5m2_x4)
    nisa.quantize_mx(activations, nl.load(x), scales[4:, :n])

    product = nl.ndarray((m, n), result_dtype, nl.psum)
    nisa.nc_matmul_mx(product, weights, activations, scales[:, :m], scales[4:, :n])
    result = nl.ndarray((m, n), result_dtype, nl.shared_hbm)
    nl.store(result, product)
    return result
