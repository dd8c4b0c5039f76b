"""The `tensor` dialect, with the ops that xDSL lacks and the older `expand_shape`."""

from abc import ABC

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    TensorType,
    UnitAttr,
    UnrankedTensorType,
    i64,
)
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent, Pure, RecursiveMemoryEffect

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.upstream.extension import amended, extended, with_syntax
from tilewright.dialects.upstream.scf import InParallelOp
from tilewright.dialects.upstream.syntax import OptionalOutputShape

_ANY_TENSOR = TensorType | UnrankedTensorType


@op_named("tensor.parallel_insert_slice")
class ParallelInsertSliceOp(IRDLOperation):
    """Makes a tensor a slice of an `scf.forall`'s shared output. It stands in the terminator.

    ```mlir
    func.func @repeat(%part: tensor<1xf32>, %whole: tensor<4xf32>) -> tensor<4xf32> {
      %r = scf.forall (%i) in (4) shared_outs(%out = %whole) -> tensor<4xf32> {
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %part into %out[%i] [1] [1]
            : tensor<1xf32> into tensor<4xf32>
        }
      }
      return %r : tensor<4xf32>
    }
    ```
    """

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(HasParent(InParallelOp))

    custom_directives = (DynamicIndexList,)
    assembly_format = (
        "$source `into` $dest `` "
        + " ".join(
            f"custom<DynamicIndexList>(${n}, $static_{n})" for n in ("offsets", "sizes", "strides")
        )
        + " attr-dict `:` type($source) `into` type($dest)"
    )


@op_named("tensor.generate")
class GenerateOp(IRDLOperation):
    """A tensor whose body gives each element from its indices. It is read, but does not run.

    ```mlir
    func.func @count(%n: index) -> tensor<?xindex> {
      %r = tensor.generate %n {
      ^bb0(%i: index):
        tensor.yield %i : index
      } : tensor<?xindex>
      return %r : tensor<?xindex>
    }
    ```
    """

    dynamic_sizes = var_operand_def(IndexType)
    result = result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    assembly_format = "$dynamic_sizes $body attr-dict `:` type($result)"


@op_named("tensor.rank")
class RankOp(IRDLOperation):
    """A tensor's number of dimensions. It is read, but does not run.

    ```mlir
    func.func @rank(%t: tensor<*xf32>) -> index {
      %r = tensor.rank %t : tensor<*xf32>
      return %r : index
    }
    ```
    """

    source = operand_def(_ANY_TENSOR)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    assembly_format = "$source attr-dict `:` type($source)"


@op_named("tensor.bitcast")
class BitcastOp(IRDLOperation):
    """The same bits, as elements of another type of that width. It is read, but does not run.

    ```mlir
    func.func @bits(%t: tensor<4xf32>) -> tensor<4xui32> {
      %r = tensor.bitcast %t : tensor<4xf32> to tensor<4xui32>
      return %r : tensor<4xui32>
    }
    ```
    """

    source = operand_def(_ANY_TENSOR)
    dest = result_def(_ANY_TENSOR)

    traits = traits_def(Pure())

    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"


class _Indexed(IRDLOperation, ABC):
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)

    traits = traits_def(Pure())


_UNIQUE = "(`unique` $unique^)? attr-dict `:` functional-type(operands, results)"


@op_named("tensor.gather")
class GatherOp(_Indexed):
    """The slices at the coordinates in the last dimension of `indices`. It does not run.

    ```mlir
    func.func @rows(%t: tensor<9x4xf32>, %at: tensor<2x1xindex>) -> tensor<2x4xf32> {
      %r = tensor.gather %t[%at] gather_dims([0])
        : (tensor<9x4xf32>, tensor<2x1xindex>) -> tensor<2x4xf32>
      return %r : tensor<2x4xf32>
    }
    ```
    """

    source = operand_def(TensorType)
    indices = operand_def(TensorType)
    gather_dims = prop_def(DenseArrayBase.constr(i64))

    assembly_format = f"$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` {_UNIQUE}"


@op_named("tensor.scatter")
class ScatterOp(_Indexed):
    """The inverse of `tensor.gather`, at coordinates that are all different. It does not run.

    ```mlir
    func.func @put(%x: tensor<2xf32>, %t: tensor<9xf32>, %at: tensor<2x1xindex>) {
      %r = tensor.scatter %x into %t[%at] scatter_dims([0]) unique
        : (tensor<2xf32>, tensor<9xf32>, tensor<2x1xindex>) -> tensor<9xf32>
      return
    }
    ```
    """

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    indices = operand_def(TensorType)
    scatter_dims = prop_def(DenseArrayBase.constr(i64))

    assembly_format = (
        f"$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` {_UNIQUE}"
    )


DIALECT = extended(
    tensor.Tensor,
    [
        *(BitcastOp, GatherOp, GenerateOp, ParallelInsertSliceOp, RankOp, ScatterOp),
        amended(tensor.ExpandShapeOp, OptionalOutputShape),
        amended(tensor.PadOp),
        amended(tensor.ReshapeOp, source=_ANY_TENSOR, result=_ANY_TENSOR),
        with_syntax(tensor.EmptyOp, "`(` $dynamic_sizes `)` attr-dict `:` type($tensor)"),
    ],
)
