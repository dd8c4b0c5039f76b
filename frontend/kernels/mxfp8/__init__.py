"""The MXFP8 matmul, with the interface of the one in AWS's NKI Library."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from tilewright.frontend.kernels.mxfp8.blocks import multiply
from tilewright.frontend.kernels.mxfp8.operands import MxOperand, Swizzling, dtype_among, operand_of
from tilewright.frontend.kernels.mxfp8.tiling import AxisOptions, Options, choose_tiling
from tilewright.frontend.nki import language as nl
from tilewright.frontend.nki.tensor import Tensor
from tilewright.frontend.tracing.recording import recording
from tilewright.hardware.mx.formats import MX_BLOCK, MX_LANES, MXFP8_FORMATS
from tilewright.hardware.mx.layout import DEPTH_STEP
from tilewright.hardware.neuron.mx import check_has_mx
from tilewright.support.diagnostics import TilewrightError, check_choice

_Operand: TypeAlias = Tensor | tuple[Tensor, Tensor]

_SCHEMES = ("wrapX", "1x32")


def matmul_mxfp8(
    lhs: _Operand,
    rhs: _Operand,
    TILES_IN_BLOCK_M: int | None = None,
    TILES_IN_BLOCK_N: int | None = None,
    TILES_IN_BLOCK_K: int | None = None,
    TILES_IN_LOAD_M: int | None = None,
    TILES_IN_LOAD_N: int | None = None,
    lhs_matmul_tile_shape_logical: Sequence[int] | None = None,
    rhs_matmul_tile_shape_logical: Sequence[int] | None = None,
    block_loop_order: str = "mnk",
    tile_loop_order: str = "mnk",
    float8_dtype: str = nl.float8_e5m2,
    output_dtype: Any = nl.float32,
    run_with_lnc2: bool = True,
    lnc_2_shard_rhs: bool | None = True,
    lhs_scales: Tensor | None = None,
    rhs_scales: Tensor | None = None,
    use_scale_packing: bool = False,
    spill_reload: bool = False,
    lhs_is_swizzled: bool = True,
    rhs_is_swizzled: bool = True,
    load_with_PE_swizzle: bool = False,
    lhs_is_f_by_k: bool = True,
    rhs_is_f_by_k: bool = True,
    fast_dma_transpose: bool = False,
    enable_psum_copy_in: bool | None = None,
    quant_scheme: str = "wrapX",
) -> Tensor:
    """`lhs[K, M].T @ rhs[K, N]` with both in MXFP8, for trn3. docs/mxfp8.md has each parameter.

    An operand is bf16, as swizzled `[K / 4, 4 * F]` or else `[F, K]` or `[K, F]`, or it is
    quantised already: packed words `[K / 4, F]`, with their scales. Sizes that are None are chosen
    by a search.
    """
    (trace := recording()).uses_mx = True
    check_has_mx(trace.generation, "matmul_mxfp8")
    element = dtype_among("float8_dtype", float8_dtype, [found.name for found in MXFP8_FORMATS])
    output = dtype_among("output_dtype", output_dtype, (nl.float32, nl.bfloat16))
    check_choice("quant_scheme", quant_scheme, _SCHEMES)

    def operand(
        side: str, given: object, scales: object, is_swizzled: bool, is_f_by_k: bool
    ) -> MxOperand:
        if is_swizzled and not is_f_by_k:
            raise TilewrightError(
                f"{side}_is_f_by_k is false, expected that only with {side}_is_swizzled=False"
            )
        step = MX_BLOCK if fast_dma_transpose else DEPTH_STEP
        how = Swizzling(is_f_by_k, quant_scheme == "1x32", load_with_PE_swizzle, step)
        swizzling = None if is_swizzled else how
        return operand_of(side, given, scales, swizzling, element, use_scale_packing)

    left = operand("lhs", lhs, lhs_scales, lhs_is_swizzled, lhs_is_f_by_k)
    right = operand("rhs", rhs, rhs_scales, rhs_is_swizzled, rhs_is_f_by_k)
    if left.rows != right.rows:
        raise TilewrightError(
            f"rhs has K = {MX_LANES * right.rows}, expected {MX_LANES * left.rows} as in lhs; a "
            "swizzled operand is [K / 4, 4 * F], and an unswizzled one [F, K]"
        )
    result = nl.ndarray((left.width, right.width), output, nl.shared_hbm)
    options = Options(
        AxisOptions("lhs", "M", lhs_matmul_tile_shape_logical, TILES_IN_BLOCK_M, TILES_IN_LOAD_M),
        AxisOptions("rhs", "N", rhs_matmul_tile_shape_logical, TILES_IN_BLOCK_N, TILES_IN_LOAD_N),
        TILES_IN_BLOCK_K,
        block_loop_order,
        tile_loop_order,
        run_with_lnc2,
        lnc_2_shard_rhs,
        use_scale_packing,
        spill_reload,
    )
    tiling = choose_tiling(left, right, result.element_type, options, trace.generation)
    for core in trace.launch.cores(len(tiling.shares)):
        rows, columns = tiling.shares[core]
        multiply(left.part(rows), right.part(columns), result[rows, columns], tiling)
    return result
