"""`convert-linalg-to-xdna`: from products on memrefs to straight-line kernels on values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StridedLayoutAttr,
)
from xdsl.ir import Block, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.structured import StructuredOp, loops_of_operands
from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.memref import TransposeOp
from tilewright.dialects.xdna.kernels import KernelOp, LaunchOp
from tilewright.hardware.xdna.core import ARCHITECTURE
from tilewright.passes.linalg.kernels import erase_kernel
from tilewright.passes.linalg.specialisation import NeedsSizes
from tilewright.passes.rounding import Rounding, RoundingPass
from tilewright.passes.xdna.gemm import gemm_body
from tilewright.passes.xdna.products import Product, find_products
from tilewright.support.diagnostics import remark, warn
from tilewright.support.locations import location_of


@dataclass(frozen=True)
class ConvertLinalgToXdna(NeedsSizes, RoundingPass):
    """Turns each bf16 matrix product on memrefs into a straight-line `xdna.kernel`.

    The kernel holds 2x2 tiles of sums in accumulators while it walks K. It transposes in1's tiles,
    and rounds both operands to bfp16ebs8, to nearest even. The output is bf16 or f32. A fill with
    zeros before the product, and a rounding to bf16 after it, become part of the kernel; other
    elementwise ops stay on the host, with a remark. A batch becomes a loop around the kernel.

    Operands may have any strides, and sizes are padded to multiples of 8. It is an error if the
    three matrices do not fit L1, have other types, or have a size that only the run knows.

    ```text
    linalg.fill ins(%zero) outs(%c)
    linalg.matmul ins(%a, %b) outs(%c)
      becomes
    xdna.kernel ins(%a, %b) outs(%c) zeroed { loads, conversions, xdna.vmac.f, stores }
    ```

    See `test/passes/xdna/linalg_to_xdna.mlir`.
    """

    name = "convert-linalg-to-xdna"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for product in list(find_products(op)):
            _replace(product)
        if not any(isinstance(inner, LaunchOp) for inner in op.walk()):
            message = "there is no matrix product to run on XDNA2; gemm-advice says why"
            warn(message, location_of(op))
            return
        set_architecture(op, ARCHITECTURE)
        for inner in op.walk():
            if isinstance(inner, StructuredOp):
                message = f"this {inner.name} stays on the host, and its time is not modelled"
                remark(message, location_of(inner))

    def roundings(self, module: ModuleOp) -> Sequence[Rounding]:
        return [Rounding(found.kernel.ops, _round, "bfp16ebs8") for found in find_products(module)]


def _round(values: Any) -> Any:
    # Only a run needs NumPy.
    from tilewright.hardware.xdna.numerics import round_to_blocks

    return round_to_blocks(values)


def _replace(product: Product) -> None:
    block, batches = Block(), dict[int, SSAValue]()
    builder = Builder(InsertPoint.at_end(block))
    for loop, extent in product.extents.items():
        if loop not in (product.m, product.n, product.k):
            start, end, step = (
                builder.insert(arith.ConstantOp(IntegerAttr(bound, IndexType())))
                for bound in (0, extent, 1)
            )
            body = Block([terminator := scf.YieldOp()], arg_types=[IndexType()])
            builder.insert(scf.ForOp(start, end, step, [], body))
            builder, batches[loop] = Builder(InsertPoint.before(terminator)), body.args[0]
    roles = ((product.m, product.k), (product.k, product.n), (product.m, product.n))
    matrices = [
        _matrix(builder, *operand, batches, product.extents)
        for operand in zip(product.operands, loops_of_operands(product.op), roles, strict=True)
    ]
    body = gemm_body(product.lay_out(), product.starts_at_zero)
    builder.insert(KernelOp.of(matrices, [], body, product.starts_at_zero))
    for op in block.walk():
        op.location = product.op.location
    Rewriter.inline_block(block, InsertPoint.after(product.kernel.ops[-1]))
    erase_kernel(product.kernel)


def _matrix(
    builder: Builder,
    operand: SSAValue,
    loops: Sequence[int],
    roles: tuple[int, int],
    batches: Mapping[int, SSAValue],
    extents: Mapping[int, int],
) -> SSAValue:
    """A view of one batch of an operand, of static shape and with its loops in the given order."""
    declared = memref_type(operand)
    strides = dict(zip(loops, declared.get_strides() or (), strict=True))
    kept = tuple(loop for loop in loops if loop in roles)
    offset = declared.get_offset() if len(loops) == len(kept) else None

    def view_type(order: Sequence[int]) -> MemRefType:
        layout = StridedLayoutAttr(
            [strides[loop] for loop in order], NoneAttr() if offset is None else offset
        )
        shape = [extents[loop] for loop in order]
        return MemRefType(declared.element_type, shape, layout, declared.memory_space)

    if len(loops) > len(kept) or not declared.has_static_shape():
        starts = [batches.get(loop, 0) for loop in loops]
        sizes = [1 if loop in batches else extents[loop] for loop in loops]
        view = memref.SubviewOp.get(operand, starts, sizes, [1] * len(loops), view_type(kept))
        operand = builder.insert(view).result
    if kept != roles:
        transpose = TransposeOp.create(
            operands=[operand],
            result_types=[view_type(roles)],
            properties={"permutation": AffineMapAttr(AffineMap.transpose_map())},
        )
        operand = builder.insert(transpose).result
    return operand
