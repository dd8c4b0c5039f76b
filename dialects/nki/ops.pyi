# Generated from hardware/neuron/isa by `make docs`.
from typing import Any

from xdsl.ir import SSAValue

from tilewright.dialects.nki.base import NkiOp
from tilewright.dialects.neuron.declared import DeclaredOps

DECLARED_OPS: DeclaredOps[NkiOp]

class Activate2Op(NkiOp):
    """Applies two operators and then a function, on the Scalar engine of trn3."""
    dst: SSAValue
    data: SSAValue
    imm0: SSAValue | None
    imm1: SSAValue | None
    relu_param: SSAValue | None
    reduce_res: SSAValue | None
    op: Any
    constant_imm0: Any
    constant_imm1: Any
    op0: Any
    op1: Any
    constant_relu_param: Any
    reverse0: Any
    reverse1: Any
    reduce_op: Any
    reduce_cmd: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, imm0: Any = ..., imm1: Any = ..., relu_param: Any = ..., reduce_res: SSAValue | None = ..., op: Any, op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ..., reduce_op: Any = ..., reduce_cmd: Any = ...) -> None: ...

class ActivationOp(NkiOp):
    """Applies a function to a scaled and shifted tile, on the Scalar engine."""
    dst: SSAValue
    data: SSAValue
    bias: SSAValue | None
    scale: SSAValue | None
    reduce_res: SSAValue | None
    op: Any
    constant_bias: Any
    constant_scale: Any
    reduce_op: Any
    reduce_cmd: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, bias: Any = ..., scale: Any = ..., reduce_res: SSAValue | None = ..., op: Any, reduce_op: Any = ..., reduce_cmd: Any = ...) -> None: ...

class AffineSelectOp(NkiOp):
    """Masks an SBUF tile by the positions of its elements, on the GpSimd engine."""
    dst: SSAValue
    on_true_tile: SSAValue
    pattern: Any
    channel_multiplier: Any
    on_false_value: Any
    cmp_op: Any
    offset: Any
    def __init__(self, *, dst: SSAValue, on_true_tile: SSAValue, pattern: Any, channel_multiplier: Any = ..., on_false_value: Any, cmp_op: Any = ..., offset: Any = ...) -> None: ...

class AffineSelectDynamicOp(NkiOp):
    """Is `nki.affine_select` with a register, `base`, added to its offset."""
    dst: SSAValue
    on_true_tile: SSAValue
    base: SSAValue
    pattern: Any
    channel_multiplier: Any
    on_false_value: Any
    cmp_op: Any
    offset: Any
    def __init__(self, *, dst: SSAValue, on_true_tile: SSAValue, base: SSAValue, pattern: Any, channel_multiplier: Any = ..., on_false_value: Any, cmp_op: Any = ..., offset: Any = ...) -> None: ...

class BnAggrOp(NkiOp):
    """Merges the results of `nki.bn_stats` into a mean and a variance, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    def __init__(self, *, dst: SSAValue, data: SSAValue) -> None: ...

class BnStatsOp(NkiOp):
    """Takes the moments of each partition, on the Vector engine, for `nki.bn_aggr` to merge."""
    dst: SSAValue
    data: SSAValue
    def __init__(self, *, dst: SSAValue, data: SSAValue) -> None: ...

class CoreBarrierOp(NkiOp):
    """Hands a tensor over between the two cores of a launch. It needs trn2."""
    data: SSAValue
    engine: Any
    def __init__(self, *, data: SSAValue, engine: Any = ...) -> None: ...

class DmaComputeOp(NkiOp):
    """Adds up to 16 tensors in HBM or SBUF, on the DMA engines."""
    dst: SSAValue
    src: SSAValue
    src1: SSAValue | None
    src2: SSAValue | None
    src3: SSAValue | None
    src4: SSAValue | None
    src5: SSAValue | None
    src6: SSAValue | None
    src7: SSAValue | None
    src8: SSAValue | None
    src9: SSAValue | None
    src10: SSAValue | None
    src11: SSAValue | None
    src12: SSAValue | None
    src13: SSAValue | None
    src14: SSAValue | None
    src15: SSAValue | None
    def __init__(self, *, dst: SSAValue, src: SSAValue, src1: SSAValue | None = ..., src2: SSAValue | None = ..., src3: SSAValue | None = ..., src4: SSAValue | None = ..., src5: SSAValue | None = ..., src6: SSAValue | None = ..., src7: SSAValue | None = ..., src8: SSAValue | None = ..., src9: SSAValue | None = ..., src10: SSAValue | None = ..., src11: SSAValue | None = ..., src12: SSAValue | None = ..., src13: SSAValue | None = ..., src14: SSAValue | None = ..., src15: SSAValue | None = ...) -> None: ...

class DmaCopyOp(NkiOp):
    """Copies a tensor between or within HBM and SBUF."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue) -> None: ...

class DmaGatherOp(NkiOp):
    """Copies the rows of a table in HBM that a tile names: `dma_copy` from an indirect view."""
    dst: SSAValue
    src: SSAValue
    rows: SSAValue
    oob_mode: Any
    reduce_op: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, rows: SSAValue, oob_mode: Any = ..., reduce_op: Any = ...) -> None: ...

class DmaGatherTransposeOp(NkiOp):
    """Gathers rows of a table in HBM, and transposes them: `dma_transpose` from an indirect view."""
    dst: SSAValue
    src: SSAValue
    rows: SSAValue
    oob_mode: Any
    reduce_op: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, rows: SSAValue, oob_mode: Any = ..., reduce_op: Any = ...) -> None: ...

class DmaScatterOp(NkiOp):
    """Copies to the rows of a table in HBM that a tile names: `dma_copy` to an indirect view."""
    dst: SSAValue
    src: SSAValue
    rows: SSAValue
    oob_mode: Any
    reduce_op: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, rows: SSAValue, oob_mode: Any = ..., reduce_op: Any = ...) -> None: ...

class DmaTransposeOp(NkiOp):
    """Copies a tensor from HBM or SBUF to SBUF, with its first and last axes swapped."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue) -> None: ...

class DropoutOp(NkiOp):
    """Zeroes each element with a probability, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    prob: SSAValue | None
    constant_prob: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, prob: Any = ...) -> None: ...

class DynamicReadOp(NkiOp):
    """Reads an on-chip view with a `scalar_offset` into a plain tile, for the next instruction."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    engine: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, engine: Any = ...) -> None: ...

class DynamicWriteOp(NkiOp):
    """Writes the result of the instruction before it to an on-chip view with a `scalar_offset`."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    accumulate: Any
    engine: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, accumulate: Any = ..., engine: Any = ...) -> None: ...

class ExponentialOp(NkiOp):
    """Computes the terms of a softmax, and their sum, on the Vector engine of trn3."""
    dst: SSAValue
    src: SSAValue
    max_value: SSAValue | None
    reduce_res: SSAValue | None
    reduce_init: SSAValue | None
    constant_max_value: Any
    reduce_cmd: Any
    constant_reduce_init: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, max_value: Any = ..., reduce_res: SSAValue | None = ..., reduce_init: Any = ..., reduce_cmd: Any = ...) -> None: ...

class IndirectReadOp(NkiOp):
    """Reads `src.indirect(index)` into a plain tile, for the instruction that follows, on trn3."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    engine: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, engine: Any = ...) -> None: ...

class IndirectWriteOp(NkiOp):
    """Writes the result of the instruction before it to `dst.indirect(index)`, on trn3."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    accumulate: Any
    engine: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, accumulate: Any = ..., engine: Any = ...) -> None: ...

class IotaOp(NkiOp):
    """Fills an SBUF tile with a pattern of integers, on the GpSimd engine."""
    dst: SSAValue
    pattern: Any
    offset: Any
    channel_multiplier: Any
    def __init__(self, *, dst: SSAValue, pattern: Any, offset: Any = ..., channel_multiplier: Any = ...) -> None: ...

class IotaDynamicOp(NkiOp):
    """Is `nki.iota` with a register, `base`, added to its offset."""
    dst: SSAValue
    base: SSAValue
    pattern: Any
    offset: Any
    channel_multiplier: Any
    def __init__(self, *, dst: SSAValue, base: SSAValue, pattern: Any, offset: Any = ..., channel_multiplier: Any = ...) -> None: ...

class LocalGatherOp(NkiOp):
    """Gathers with one list of indices for each group of 16 partitions, on the GpSimd engine."""
    dst: SSAValue
    src_buffer: SSAValue
    index: SSAValue
    num_elem_per_idx: Any
    num_valid_indices: Any
    def __init__(self, *, dst: SSAValue, src_buffer: SSAValue, index: SSAValue, num_elem_per_idx: Any = ..., num_valid_indices: Any = ...) -> None: ...

class Max8Op(NkiOp):
    """Finds the eight largest elements of each partition, on the Vector engine."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue) -> None: ...

class MemsetOp(NkiOp):
    """Fills a tile in SBUF or PSUM with a constant."""
    dst: SSAValue
    value: Any
    engine: Any
    def __init__(self, *, dst: SSAValue, value: Any, engine: Any = ...) -> None: ...

class NcFindIndex8Op(NkiOp):
    """Finds where eight values first stand in each partition, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    vals: SSAValue
    def __init__(self, *, dst: SSAValue, data: SSAValue, vals: SSAValue) -> None: ...

class NcMatchReplace8Op(NkiOp):
    """Replaces one match of each of eight values in each partition, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    vals: SSAValue
    dst_idx: SSAValue | None
    imm: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, vals: SSAValue, dst_idx: SSAValue | None = ..., imm: Any) -> None: ...

class NcNGatherOp(NkiOp):
    """Gathers within each partition of SBUF, on the GpSimd engine."""
    dst: SSAValue
    data: SSAValue
    indices: SSAValue
    def __init__(self, *, dst: SSAValue, data: SSAValue, indices: SSAValue) -> None: ...

class NcStreamShuffleOp(NkiOp):
    """Moves partitions within each quadrant of 32, on the Vector engine."""
    dst: SSAValue
    src: SSAValue
    shuffle_mask: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, shuffle_mask: Any) -> None: ...

class NcTransposeOp(NkiOp):
    """Swaps a tile's partitions with its free elements."""
    dst: SSAValue
    data: SSAValue
    engine: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, engine: Any = ...) -> None: ...

class NonzeroWithCountOp(NkiOp):
    """Lists and counts the non-zeros of every 16th partition, on the GpSimd engine, from trn2."""
    dst: SSAValue
    src: SSAValue
    index_offset: Any
    padding_val: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index_offset: Any = ..., padding_val: Any = ...) -> None: ...

class QuantizeMxOp(NkiOp):
    """Quantises a bf16 or f16 tile to MXFP8 on the Vector engine. It needs trn3."""
    dst: SSAValue
    src: SSAValue
    dst_scale: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue, dst_scale: SSAValue) -> None: ...

class Rand2Op(NkiOp):
    """Fills a tile with uniform random numbers, on the Vector engine of trn3."""
    dst: SSAValue
    min: SSAValue | None
    max: SSAValue | None
    constant_min: Any
    constant_max: Any
    def __init__(self, *, dst: SSAValue, min: Any = ..., max: Any = ...) -> None: ...

class RandGetStateOp(NkiOp):
    """Reads the state of each partition's generator, in the form that `nki.rand_set_state` takes."""
    dst: SSAValue
    engine: Any
    def __init__(self, *, dst: SSAValue, engine: Any = ...) -> None: ...

class RandSetStateOp(NkiOp):
    """Sets the state of each partition's generator, from trn2."""
    src_seeds: SSAValue
    engine: Any
    def __init__(self, *, src_seeds: SSAValue, engine: Any = ...) -> None: ...

class RangeSelectOp(NkiOp):
    """Masks each partition outside a range of positions, on the Vector engine, from trn2."""
    dst: SSAValue
    on_true_tile: SSAValue
    bound0: SSAValue
    bound1: SSAValue
    reduce_res: SSAValue | None
    comp_op0: Any
    comp_op1: Any
    reduce_cmd: Any
    reduce_op: Any
    range_start: Any
    on_false_value: Any
    def __init__(self, *, dst: SSAValue, on_true_tile: SSAValue, bound0: SSAValue, bound1: SSAValue, reduce_res: SSAValue | None = ..., comp_op0: Any, comp_op1: Any, reduce_cmd: Any = ..., reduce_op: Any = ..., range_start: Any = ..., on_false_value: Any = ...) -> None: ...

class ReciprocalOp(NkiOp):
    """Computes `dst = 1 / data` in float32, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    def __init__(self, *, dst: SSAValue, data: SSAValue) -> None: ...

class RegisterLoadOp(NkiOp):
    """Loads one integer of up to 32 bits into a register, from HBM or SBUF."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue) -> None: ...

class RegisterMoveOp(NkiOp):
    """Sets a register to a constant property, or to another register."""
    dst: SSAValue
    src: SSAValue | None
    constant_src: Any
    def __init__(self, *, dst: SSAValue, src: Any = ...) -> None: ...

class RegisterStoreOp(NkiOp):
    """Stores a register's low bits in one integer of up to 32 bits, in HBM or SBUF."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue) -> None: ...

class RngOp(NkiOp):
    """Fills a tile of integers, of up to 32 bits, with random bits."""
    dst: SSAValue
    engine: Any
    def __init__(self, *, dst: SSAValue, engine: Any = ...) -> None: ...

class ScalarTensorTensorOp(NkiOp):
    """Combines a tile with a value for each partition, and then with a second tile."""
    dst: SSAValue
    data: SSAValue
    operand0: SSAValue | None
    operand1: SSAValue
    op0: Any
    constant_operand0: Any
    op1: Any
    reverse0: Any
    reverse1: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, operand0: Any = ..., operand1: SSAValue, op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ...) -> None: ...

class SelectReduceOp(NkiOp):
    """Masks a tile by a predicate, and finds the maximum of the result, on the Vector engine."""
    dst: SSAValue
    predicate: SSAValue
    on_true: SSAValue
    on_false: SSAValue | None
    reduce_res: SSAValue | None
    constant_on_false: Any
    reduce_cmd: Any
    reduce_op: Any
    reverse_pred: Any
    def __init__(self, *, dst: SSAValue, predicate: SSAValue, on_true: SSAValue, on_false: Any = ..., reduce_res: SSAValue | None = ..., reduce_cmd: Any = ..., reduce_op: Any = ..., reverse_pred: Any = ...) -> None: ...

class SendrecvOp(NkiOp):
    """Exchanges tiles with the other core of a launch. It needs trn2."""
    dst: SSAValue
    src: SSAValue
    pipe_id: Any
    dma_engine: Any
    engine: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, pipe_id: Any, dma_engine: Any = ..., engine: Any = ...) -> None: ...

class SequenceBoundsOp(NkiOp):
    """Finds the run of equal ids that each element is in, on the GpSimd engine."""
    dst: SSAValue
    segment_ids: SSAValue
    def __init__(self, *, dst: SSAValue, segment_ids: SSAValue) -> None: ...

class SetRngSeedOp(NkiOp):
    """Seeds all of the Vector engine's generators from one element of 32 bits."""
    src_seeds: SSAValue
    def __init__(self, *, src_seeds: SSAValue) -> None: ...

class TensorCopyOp(NkiOp):
    """Copies a tile between or within SBUF and PSUM."""
    dst: SSAValue
    src: SSAValue
    engine: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, engine: Any = ...) -> None: ...

class TensorCopyPredicatedOp(NkiOp):
    """Copies the elements that a predicate chooses, on the Vector engine."""
    dst: SSAValue
    src: SSAValue | None
    predicate: SSAValue
    constant_src: Any
    reverse_pred: Any
    def __init__(self, *, dst: SSAValue, src: Any = ..., predicate: SSAValue, reverse_pred: Any = ...) -> None: ...

class TensorPartitionReduceOp(NkiOp):
    """Reduces an SBUF tile over its partitions, on the GpSimd engine."""
    dst: SSAValue
    data: SSAValue
    op: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, op: Any) -> None: ...

class TensorReduceOp(NkiOp):
    """Reduces a tile's last free axes, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    op: Any
    axis: Any
    negate: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, op: Any, axis: Any, negate: Any = ...) -> None: ...

class TensorScalarOp(NkiOp):
    """Combines a tile with one or two values for each partition."""
    dst: SSAValue
    data: SSAValue
    operand0: SSAValue | None
    operand1: SSAValue | None
    op0: Any
    constant_operand0: Any
    reverse0: Any
    op1: Any
    constant_operand1: Any
    reverse1: Any
    engine: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, operand0: Any = ..., operand1: Any = ..., op0: Any = ..., reverse0: Any = ..., op1: Any = ..., reverse1: Any = ..., engine: Any = ...) -> None: ...

class TensorScalarCumulativeOp(NkiOp):
    """Combines a tile with a value for each partition and scans the result, on Vector."""
    dst: SSAValue
    src: SSAValue
    imm0: SSAValue | None
    imm1: SSAValue | None
    op0: Any
    op1: Any
    constant_imm0: Any
    constant_imm1: Any
    reduce_cmd: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, imm0: Any = ..., imm1: Any = ..., op0: Any, op1: Any, reduce_cmd: Any = ...) -> None: ...

class TensorScalarReduceOp(NkiOp):
    """Combines a tile with a value for each partition and reduces the result, on Vector."""
    dst: SSAValue
    data: SSAValue
    operand0: SSAValue | None
    reduce_res: SSAValue | None
    reduce_init: SSAValue | None
    op0: Any
    constant_operand0: Any
    reduce_op: Any
    reverse0: Any
    reduce_cmd: Any
    constant_reduce_init: Any
    reduce_res_negate: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, operand0: Any = ..., reduce_res: SSAValue | None = ..., reduce_init: Any = ..., op0: Any, reduce_op: Any, reverse0: Any = ..., reduce_cmd: Any = ..., reduce_res_negate: Any = ...) -> None: ...

class TensorTensorOp(NkiOp):
    """Combines two tiles, element by element."""
    dst: SSAValue
    data1: SSAValue
    data2: SSAValue
    op: Any
    engine: Any
    def __init__(self, *, dst: SSAValue, data1: SSAValue, data2: SSAValue, op: Any, engine: Any = ...) -> None: ...

class TensorTensorScanOp(NkiOp):
    """Runs a recurrence along each partition, on the Vector engine."""
    dst: SSAValue
    data0: SSAValue
    data1: SSAValue
    initial: SSAValue | None
    constant_initial: Any
    op0: Any
    op1: Any
    reverse0: Any
    reverse1: Any
    def __init__(self, *, dst: SSAValue, data0: SSAValue, data1: SSAValue, initial: Any = ..., op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ...) -> None: ...

class TopkOp(NkiOp):
    """Finds the K largest of `n` values in each group of 16 partitions, on the GpSimd engine."""
    val_dst: SSAValue
    idx_dst: SSAValue
    src: SSAValue
    n: Any
    def __init__(self, *, val_dst: SSAValue, idx_dst: SSAValue, src: SSAValue, n: Any) -> None: ...
