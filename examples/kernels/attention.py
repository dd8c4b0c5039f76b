"""One head of softmax attention, which never holds a whole row of scores."""

import nki
import nki.isa as nisa
import nki.language as nl

TILE = nl.tile_size.pmax


def column(value):
    return nl.full((TILE, 1), value, dtype=nl.float32)


@nki.jit
def attention(q, k, v):
    """`softmax(q @ k.T / sqrt(d)) @ v`, for sequences of whole tiles and d up to 128."""
    (queries, d), keys = q.shape, k.shape[0]
    assert queries % TILE == keys % TILE == 0, f"the sequences must be multiples of {TILE}"
    result = nl.ndarray((queries, v.shape[1]), dtype=q.dtype, buffer=nl.shared_hbm)
    keys_t = nl.load_transpose2d(k)
    values = [nl.load(v[j : j + TILE]) for j in range(0, keys, TILE)]

    for i in nl.affine_range(queries // TILE):
        queries_t = nl.load_transpose2d(q[nl.ds(i * TILE, TILE)])
        peak, total = column(float("-inf")), column(0)
        out = nl.zeros((TILE, v.shape[1]), dtype=nl.float32)
        for j in nl.sequential_range(keys // TILE):
            scores = nl.ndarray((TILE, TILE), dtype=nl.float32, buffer=nl.psum)
            nisa.nc_matmul(scores, stationary=queries_t, moving=keys_t[:, nl.ds(j * TILE, TILE)])

            new_peak = nl.maximum(peak, nl.max(scores, axis=1, keepdims=True))
            shift = nl.multiply(new_peak, -(d**-0.5))
            decay, tile_total = nl.empty_like(shift), nl.empty_like(shift)
            nisa.activation(decay, nl.exp, peak, bias=shift, scale=d**-0.5)
            weights = nl.ndarray((TILE, TILE), dtype=v.dtype)
            nisa.activation_reduce(weights, nl.exp, scores, nl.add, tile_total, shift, d**-0.5)
            peak = new_peak

            weights_t = nl.ndarray((TILE, TILE), dtype=v.dtype, buffer=nl.psum)
            nisa.nc_transpose(weights_t, weights)
            update = nl.ndarray(out.shape, dtype=nl.float32, buffer=nl.psum)
            nisa.nc_matmul(update, stationary=nl.copy(weights_t), moving=values[j])
            nisa.scalar_tensor_tensor(out, out, nl.multiply, decay, nl.add, update)
            nisa.scalar_tensor_tensor(total, total, nl.multiply, decay, nl.add, tile_total)
        nl.store(result[nl.ds(i * TILE, TILE)], nl.multiply(out, nl.reciprocal(total)))
    return result
