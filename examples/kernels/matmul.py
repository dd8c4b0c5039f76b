"""Four ways to compute `lhs_t.T @ rhs`, from the plainest to the one that moves the least data."""

import nki
import nki.isa as nisa
import nki.language as nl

TILE_K = nl.tile_size.pmax
TILE_M = nl.tile_size.gemm_stationary_fmax
TILE_N = nl.tile_size.gemm_moving_fmax


def tile_counts(lhs_t, rhs, block_m=1, block_n=1, block_k=1):
    """How many blocks of this many tiles there are along M, N and K."""
    (k, m), (rhs_k, n) = lhs_t.shape, rhs.shape
    assert k == rhs_k, f"lhs_t has {k} rows, but rhs has {rhs_k}"
    blocks = TILE_M * block_m, TILE_N * block_n, TILE_K * block_k
    assert m % blocks[0] == n % blocks[1] == k % blocks[2] == 0, f"M, N, K must divide by {blocks}"
    return m // blocks[0], n // blocks[1], k // blocks[2]


@nki.jit
def tiled(lhs_t, rhs):
    """Loads both tiles for every matmul."""
    m_tiles, n_tiles, k_tiles = tile_counts(lhs_t, rhs)
    result = nl.ndarray((lhs_t.shape[1], rhs.shape[1]), dtype=lhs_t.dtype, buffer=nl.shared_hbm)
    for m in nl.affine_range(m_tiles):
        for n in nl.affine_range(n_tiles):
            total = nl.ndarray((TILE_M, TILE_N), dtype=nl.float32, buffer=nl.psum)
            for k in nl.affine_range(k_tiles):
                left = nl.ndarray((TILE_K, TILE_M), dtype=lhs_t.dtype, buffer=nl.sbuf)
                right = nl.ndarray((TILE_K, TILE_N), dtype=rhs.dtype, buffer=nl.sbuf)
                rows = nl.ds(k * TILE_K, TILE_K)
                nisa.dma_copy(dst=left, src=lhs_t[rows, m * TILE_M : (m + 1) * TILE_M])
                nisa.dma_copy(dst=right, src=rhs[rows, n * TILE_N : (n + 1) * TILE_N])
                nisa.nc_matmul(dst=total, stationary=left, moving=right)
            out = nl.ndarray(total.shape, dtype=result.dtype, buffer=nl.sbuf)
            nisa.tensor_copy(dst=out, src=total)
            nisa.dma_copy(dst=result[nl.ds(m * TILE_M, TILE_M), nl.ds(n * TILE_N, TILE_N)], src=out)
    return result


@nki.jit
def hoisted(lhs_t, rhs):
    """Keeps a column of stationary tiles, in a list, while all of rhs passes by."""
    m_tiles, n_tiles, k_tiles = tile_counts(lhs_t, rhs)
    result = nl.ndarray((lhs_t.shape[1], rhs.shape[1]), dtype=lhs_t.dtype, buffer=nl.shared_hbm)
    for m in nl.affine_range(m_tiles):
        rows = nl.ds(m * TILE_M, TILE_M)
        lefts = [nl.load(lhs_t[nl.ds(k * TILE_K, TILE_K), rows]) for k in range(k_tiles)]
        for n in nl.affine_range(n_tiles):
            columns = nl.ds(n * TILE_N, TILE_N)
            total = nl.ndarray((TILE_M, TILE_N), dtype=nl.float32, buffer=nl.psum)
            for k, left in enumerate(lefts):
                right = nl.load(rhs[nl.ds(k * TILE_K, TILE_K), columns])
                nisa.nc_matmul(total, left, right)
            nl.store(result[rows, columns], value=nl.copy(total, dtype=result.dtype))
    return result


@nki.jit
def blocked(lhs_t, rhs, block_m=16, block_n=2, block_k=8):
    """Blocks all three dimensions, and sums the blocks along K in SBUF. Sizes count tiles."""
    m_blocks, n_blocks, k_blocks = tile_counts(lhs_t, rhs, block_m, block_n, block_k)
    height, width = block_m * TILE_M, block_n * TILE_N
    result = nl.ndarray((lhs_t.shape[1], rhs.shape[1]), dtype=lhs_t.dtype, buffer=nl.shared_hbm)

    def load_block(matrix, k, first_column, columns):
        tiles = []
        for bk in range(block_k):
            tile = nl.ndarray((TILE_K, columns), dtype=matrix.dtype, buffer=nl.sbuf)
            rows = nl.ds((k * block_k + bk) * TILE_K, TILE_K)
            nisa.dma_copy(dst=tile, src=matrix[rows, nl.ds(first_column, columns)])
            tiles.append(tile)
        return tiles

    for n in nl.affine_range(n_blocks):
        sums = [
            [
                [nl.zeros((TILE_M, TILE_N), nl.float32) for _ in range(block_n)]
                for _ in range(block_m)
            ]
            for _ in range(m_blocks)
        ]
        for k in nl.sequential_range(k_blocks):
            rights = load_block(rhs, k, n * width, width)
            for m in nl.affine_range(m_blocks):
                lefts = load_block(lhs_t, k, m * height, height)
                for bn in nl.affine_range(block_n):
                    for bm in nl.affine_range(block_m):
                        part = nl.ndarray((TILE_M, TILE_N), dtype=nl.float32, buffer=nl.psum)
                        for bk in nl.affine_range(block_k):
                            nisa.nc_matmul(
                                dst=part,
                                stationary=lefts[bk][:, bm * TILE_M : (bm + 1) * TILE_M],
                                moving=rights[bk][:, bn * TILE_N : (bn + 1) * TILE_N],
                            )
                        total = sums[m][bm][bn]
                        nisa.tensor_tensor(dst=total, data1=total, data2=part, op=nl.add)
        for m in nl.affine_range(m_blocks):
            for bm in nl.affine_range(block_m):
                out = nl.ndarray((TILE_M, width), dtype=result.dtype, buffer=nl.sbuf)
                for bn in nl.affine_range(block_n):
                    out[:, nl.ds(bn * TILE_N, TILE_N)] = sums[m][bm][bn]
                rows = nl.ds(m * height + bm * TILE_M, TILE_M)
                nisa.dma_copy(dst=result[rows, nl.ds(n * width, width)], src=out)
    return result


@nki.jit
def ragged(lhs_t, rhs):
    """Takes any sizes: the last tile along each dimension is smaller."""
    (depth, height), (_, width) = lhs_t.shape, rhs.shape
    result = nl.ndarray((height, width), dtype=lhs_t.dtype, buffer=nl.shared_hbm)
    for m in range(0, height, TILE_M):
        rows = slice(m, min(m + TILE_M, height))
        for n in range(0, width, TILE_N):
            columns = slice(n, min(n + TILE_N, width))
            total = nl.ndarray(result[rows, columns].shape, dtype=nl.float32, buffer=nl.psum)
            for k in range(0, depth, TILE_K):
                inner = slice(k, min(k + TILE_K, depth))
                nisa.nc_matmul(total, nl.load(lhs_t[inner, rows]), nl.load(rhs[inner, columns]))
            nl.store(result[rows, columns], value=nl.copy(total, dtype=result.dtype))
    return result
