"""`convert-linalg-to-nki`: from linalg on memrefs to blocked Trainium kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.sparse_arguments import lowered_views, pruned_arguments
from tilewright.passes.gemm.raise_gemm import remark_on_loop_nests
from tilewright.passes.linalg.options import TilingOptions
from tilewright.passes.rounding import Rounding, RoundingPass
from tilewright.passes.specialisation import keep_for_callers
from tilewright.support.diagnostics import TilewrightError, remark
from tilewright.support.locations import location_of


@dataclass(frozen=True)
class ConvertLinalgToNki(TilingOptions, RoundingPass):
    """Turns linalg ops on memrefs into fused, blocked kernels of `nki` ops.

    It takes products with one summed loop, named or generic, of any static sizes, strides and
    offsets. Casts and copies before a product fold into its loads, and elementwise ops after it
    are computed on the way out of PSUM. Other elementwise ops fuse with the reductions along their
    rows, and a softmax between two products with both. A search over the cost model picks a
    product's block sizes and loop order. Loops stay rolled, and a ragged edge gets a copy of them
    with its exact size.

    Kernels compute in fp32. Operands are rounded only as `operands` and `attention-weights` say,
    with a remark. An op stays on the host, with a remark, if it must store f64 or integers, has a
    size that only the run knows, may read what it overwrites, or uses a function that no engine has
    for all inputs. With `operands`, a product in f64 or integers is converted. A product that is a
    loop nest gets a remark too.

    `operands=mxfp8` needs trn3, and records it if the module has no architecture. It rounds to
    bf16 and quantises that to E4M3 on chip, in the blocks that `matmul_mxfp8` has. `block-k` is
    then rounded up to a multiple of 512.

    A product of an argument with `tilewright.sparse = "2:4"`, or another of the seven patterns,
    becomes `nki.nc_matmul_sparse`, and the function gains arguments for the packed values and tags.
    It is an error if such an argument has no product, is written, or is sliced at run time.
    `block-k` and the weights' block are then rounded up to whole tiles. A product that sparsity
    would make over 3% slower runs dense, with a remark, unless `sparse=always` is given. In a
    module with `tilewright.num_cores = 2`, each product is split over two cores.

    ```text
    linalg.fill ins(%zero) outs(%c)
    linalg.matmul ins(%a, %b) outs(%c)
      becomes
    affine.for %n_block = ... { load a panel of %b
      affine.for %m_strip = ... { load a strip of %a; nki.nc_matmul into PSUM; store to %c } }
    ```

    See `test/passes/linalg/to_nki.mlir` and `layers.mlir`.
    """

    name = "convert-linalg-to-nki"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        sizes = {"block-m": self.block_m, "block-n": self.block_n, "block-k": self.block_k}
        for option, size in sizes.items():
            if size is not None and size < 1:
                raise TilewrightError(f"the option {option} is {size}, expected at least 1")
        remark_on_loop_nests(op)
        for function in filter(pruned_arguments, _functions_to_convert(op)):
            if keep_for_callers(function, op, "_dense"):
                message = f"calls of @{function.sym_name.data} in this module go to a dense copy"
                remark(message, location_of(function))
        if functions := _functions_to_convert(op):
            # Most programs have no linalg, and start more quickly without it.
            from tilewright.passes.linalg.conversion import convert_functions

            convert_functions(ctx, op, functions, self)

    def roundings(self, module: ModuleOp) -> Sequence[Rounding]:
        if not (functions := _functions_to_convert(module)):
            return ()
        from tilewright.passes.linalg.conversion import roundings_of

        return list(roundings_of(module, functions, self))


def _functions_to_convert(module: ModuleOp) -> list[func.FuncOp]:
    """A pruned argument needs a product, so its function counts even if it has no linalg."""
    return [
        function
        for function in module.walk()
        if isinstance(function, func.FuncOp)
        and (
            (pruned_arguments(function) and not lowered_views(function))
            or any(op.dialect_name() == "linalg" for op in function.walk())
        )
    ]
