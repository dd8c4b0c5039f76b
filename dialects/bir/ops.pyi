# Generated from hardware/neuron/isa by `make docs`.
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.neuron.declared import DeclaredOps

DECLARED_OPS: DeclaredOps[BirOp]

class Activate2Op(BirOp):
    """Applies two operators and then a function, on the Scalar engine of trn3."""
    data: SSAValue
    imm0: SSAValue | None
    imm1: SSAValue | None
    relu_param: SSAValue | None
    reduce_res: SSAValue | None
    dst: SSAValue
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
    def __init__(self, *, data: SSAValue, imm0: Any = ..., imm1: Any = ..., relu_param: Any = ..., reduce_res: SSAValue | None = ..., dst: SSAValue, op: Any, op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ..., reduce_op: Any = ..., reduce_cmd: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ActivationOp(BirOp):
    """Applies a function to a scaled and shifted tile, on the Scalar engine."""
    data: SSAValue
    bias: SSAValue | None
    scale: SSAValue | None
    reduce_res: SSAValue | None
    dst: SSAValue
    op: Any
    constant_bias: Any
    constant_scale: Any
    reduce_op: Any
    reduce_cmd: Any
    def __init__(self, *, data: SSAValue, bias: Any = ..., scale: Any = ..., reduce_res: SSAValue | None = ..., dst: SSAValue, op: Any, reduce_op: Any = ..., reduce_cmd: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class AffineSelectOp(BirOp):
    """Masks an SBUF tile by the positions of its elements, on the GpSimd engine."""
    on_true_tile: SSAValue
    dst: SSAValue
    constant_pattern: Any
    channel_multiplier: Any
    on_false_value: Any
    cmp_op: Any
    offset: Any
    def __init__(self, *, on_true_tile: SSAValue, dst: SSAValue, pattern: Any, channel_multiplier: Any = ..., on_false_value: Any, cmp_op: Any = ..., offset: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class AffineSelectDynamicOp(BirOp):
    """Is `nki.affine_select` with a register, `base`, added to its offset."""
    on_true_tile: SSAValue
    base: SSAValue
    dst: SSAValue
    constant_pattern: Any
    channel_multiplier: Any
    on_false_value: Any
    cmp_op: Any
    offset: Any
    def __init__(self, *, on_true_tile: SSAValue, base: SSAValue, dst: SSAValue, pattern: Any, channel_multiplier: Any = ..., on_false_value: Any, cmp_op: Any = ..., offset: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class BnAggrOp(BirOp):
    """Merges the results of `nki.bn_stats` into a mean and a variance, on the Vector engine."""
    data: SSAValue
    dst: SSAValue
    def __init__(self, *, data: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class BnStatsOp(BirOp):
    """Takes the moments of each partition, on the Vector engine, for `nki.bn_aggr` to merge."""
    data: SSAValue
    dst: SSAValue
    def __init__(self, *, data: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class CoreBarrierOp(BirOp):
    """Hands a tensor over between the two cores of a launch. It needs trn2."""
    data: SSAValue
    def __init__(self, *, data: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaComputeOp(BirOp):
    """Adds up to 16 tensors in HBM or SBUF, on the DMA engines."""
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
    dst: SSAValue
    def __init__(self, *, src: SSAValue, src1: SSAValue | None = ..., src2: SSAValue | None = ..., src3: SSAValue | None = ..., src4: SSAValue | None = ..., src5: SSAValue | None = ..., src6: SSAValue | None = ..., src7: SSAValue | None = ..., src8: SSAValue | None = ..., src9: SSAValue | None = ..., src10: SSAValue | None = ..., src11: SSAValue | None = ..., src12: SSAValue | None = ..., src13: SSAValue | None = ..., src14: SSAValue | None = ..., src15: SSAValue | None = ..., dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaCopyOp(BirOp):
    """Copies a tensor between or within HBM and SBUF."""
    src: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IndirectLoadOp(BirOp):
    """Copies the rows of a table in HBM that a tile names: `dma_copy` from an indirect view."""
    src: SSAValue
    rows: SSAValue
    dst: SSAValue
    oob_mode: Any
    reduce_op: Any
    def __init__(self, *, src: SSAValue, rows: SSAValue, dst: SSAValue, oob_mode: Any = ..., reduce_op: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IndirectTransposeOp(BirOp):
    """Gathers rows of a table in HBM, and transposes them: `dma_transpose` from an indirect view."""
    src: SSAValue
    rows: SSAValue
    dst: SSAValue
    oob_mode: Any
    reduce_op: Any
    def __init__(self, *, src: SSAValue, rows: SSAValue, dst: SSAValue, oob_mode: Any = ..., reduce_op: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IndirectSaveOp(BirOp):
    """Copies to the rows of a table in HBM that a tile names: `dma_copy` to an indirect view."""
    src: SSAValue
    rows: SSAValue
    dst: SSAValue
    oob_mode: Any
    reduce_op: Any
    def __init__(self, *, src: SSAValue, rows: SSAValue, dst: SSAValue, oob_mode: Any = ..., reduce_op: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaTransposeOp(BirOp):
    """Copies a tensor from HBM or SBUF to SBUF, with its first and last axes swapped."""
    src: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DropoutOp(BirOp):
    """Zeroes each element with a probability, on the Vector engine."""
    data: SSAValue
    prob: SSAValue | None
    dst: SSAValue
    constant_prob: Any
    def __init__(self, *, data: SSAValue, prob: Any = ..., dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DynamicReadOp(BirOp):
    """Reads an on-chip view with a `scalar_offset` into a plain tile, for the next instruction."""
    src: SSAValue
    index: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, index: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DynamicWriteOp(BirOp):
    """Writes the result of the instruction before it to an on-chip view with a `scalar_offset`."""
    src: SSAValue
    index: SSAValue
    dst: SSAValue
    accumulate: Any
    def __init__(self, *, src: SSAValue, index: SSAValue, dst: SSAValue, accumulate: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ExponentialOp(BirOp):
    """Computes the terms of a softmax, and their sum, on the Vector engine of trn3."""
    src: SSAValue
    max_value: SSAValue | None
    reduce_res: SSAValue | None
    reduce_init: SSAValue | None
    dst: SSAValue
    constant_max_value: Any
    reduce_cmd: Any
    constant_reduce_init: Any
    def __init__(self, *, src: SSAValue, max_value: Any = ..., reduce_res: SSAValue | None = ..., reduce_init: Any = ..., dst: SSAValue, reduce_cmd: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorGatherOp(BirOp):
    """Reads `src.indirect(index)` into a plain tile, for the instruction that follows, on trn3."""
    src: SSAValue
    index: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, index: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorScatterOp(BirOp):
    """Writes the result of the instruction before it to `dst.indirect(index)`, on trn3."""
    src: SSAValue
    index: SSAValue
    dst: SSAValue
    accumulate: Any
    def __init__(self, *, src: SSAValue, index: SSAValue, dst: SSAValue, accumulate: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IotaOp(BirOp):
    """Fills an SBUF tile with a pattern of integers, on the GpSimd engine."""
    dst: SSAValue
    constant_pattern: Any
    offset: Any
    channel_multiplier: Any
    def __init__(self, *, dst: SSAValue, pattern: Any, offset: Any = ..., channel_multiplier: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IotaDynamicOp(BirOp):
    """Is `nki.iota` with a register, `base`, added to its offset."""
    base: SSAValue
    dst: SSAValue
    constant_pattern: Any
    offset: Any
    channel_multiplier: Any
    def __init__(self, *, base: SSAValue, dst: SSAValue, pattern: Any, offset: Any = ..., channel_multiplier: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class LocalGatherOp(BirOp):
    """Gathers with one list of indices for each group of 16 partitions, on the GpSimd engine."""
    src_buffer: SSAValue
    index: SSAValue
    dst: SSAValue
    num_elem_per_idx: Any
    num_valid_indices: Any
    def __init__(self, *, src_buffer: SSAValue, index: SSAValue, dst: SSAValue, num_elem_per_idx: Any = ..., num_valid_indices: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class Max8Op(BirOp):
    """Finds the eight largest elements of each partition, on the Vector engine."""
    src: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class MemsetOp(BirOp):
    """Fills a tile in SBUF or PSUM with a constant."""
    dst: SSAValue
    value: Any
    def __init__(self, *, dst: SSAValue, value: Any, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class FindIndex8Op(BirOp):
    """Finds where eight values first stand in each partition, on the Vector engine."""
    data: SSAValue
    vals: SSAValue
    dst: SSAValue
    def __init__(self, *, data: SSAValue, vals: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class MatchReplace8Op(BirOp):
    """Replaces one match of each of eight values in each partition, on the Vector engine."""
    data: SSAValue
    vals: SSAValue
    dst_idx: SSAValue | None
    dst: SSAValue
    imm: Any
    def __init__(self, *, data: SSAValue, vals: SSAValue, dst_idx: SSAValue | None = ..., dst: SSAValue, imm: Any, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class NGatherOp(BirOp):
    """Gathers within each partition of SBUF, on the GpSimd engine."""
    data: SSAValue
    indices: SSAValue
    dst: SSAValue
    def __init__(self, *, data: SSAValue, indices: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class StreamShuffleOp(BirOp):
    """Moves partitions within each quadrant of 32, on the Vector engine."""
    src: SSAValue
    dst: SSAValue
    shuffle_mask: Any
    def __init__(self, *, src: SSAValue, dst: SSAValue, shuffle_mask: Any, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TransposeOp(BirOp):
    """Swaps a tile's partitions with its free elements."""
    data: SSAValue
    dst: SSAValue
    def __init__(self, *, data: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class NonzeroWithCountOp(BirOp):
    """Lists and counts the non-zeros of every 16th partition, on the GpSimd engine, from trn2."""
    src: SSAValue
    dst: SSAValue
    index_offset: Any
    padding_val: Any
    def __init__(self, *, src: SSAValue, dst: SSAValue, index_offset: Any = ..., padding_val: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class QuantizeMxOp(BirOp):
    """Quantises a bf16 or f16 tile to MXFP8 on the Vector engine. It needs trn3."""
    src: SSAValue
    dst: SSAValue
    dst_scale: SSAValue
    def __init__(self, *, src: SSAValue, dst: SSAValue, dst_scale: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class Rand2Op(BirOp):
    """Fills a tile with uniform random numbers, on the Vector engine of trn3."""
    min: SSAValue | None
    max: SSAValue | None
    dst: SSAValue
    constant_min: Any
    constant_max: Any
    def __init__(self, *, min: Any = ..., max: Any = ..., dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RandGetStateOp(BirOp):
    """Reads the state of each partition's generator, in the form that `nki.rand_set_state` takes."""
    dst: SSAValue
    def __init__(self, *, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RandSetStateOp(BirOp):
    """Sets the state of each partition's generator, from trn2."""
    src_seeds: SSAValue
    def __init__(self, *, src_seeds: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RangeSelectOp(BirOp):
    """Masks each partition outside a range of positions, on the Vector engine, from trn2."""
    on_true_tile: SSAValue
    bound0: SSAValue
    bound1: SSAValue
    reduce_res: SSAValue | None
    dst: SSAValue
    comp_op0: Any
    comp_op1: Any
    reduce_cmd: Any
    reduce_op: Any
    range_start: Any
    on_false_value: Any
    def __init__(self, *, on_true_tile: SSAValue, bound0: SSAValue, bound1: SSAValue, reduce_res: SSAValue | None = ..., dst: SSAValue, comp_op0: Any, comp_op1: Any, reduce_cmd: Any = ..., reduce_op: Any = ..., range_start: Any = ..., on_false_value: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ReciprocalOp(BirOp):
    """Computes `dst = 1 / data` in float32, on the Vector engine."""
    data: SSAValue
    dst: SSAValue
    def __init__(self, *, data: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RegisterLoadOp(BirOp):
    """Loads one integer of up to 32 bits into a register, from HBM or SBUF."""
    src: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RegisterMoveOp(BirOp):
    """Sets a register to a constant property, or to another register."""
    src: SSAValue | None
    dst: SSAValue
    constant_src: Any
    def __init__(self, *, src: Any = ..., dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RegisterStoreOp(BirOp):
    """Stores a register's low bits in one integer of up to 32 bits, in HBM or SBUF."""
    src: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RngOp(BirOp):
    """Fills a tile of integers, of up to 32 bits, with random bits."""
    dst: SSAValue
    def __init__(self, *, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ScalarTensorTensorOp(BirOp):
    """Combines a tile with a value for each partition, and then with a second tile."""
    data: SSAValue
    operand0: SSAValue | None
    operand1: SSAValue
    dst: SSAValue
    op0: Any
    constant_operand0: Any
    op1: Any
    reverse0: Any
    reverse1: Any
    def __init__(self, *, data: SSAValue, operand0: Any = ..., operand1: SSAValue, dst: SSAValue, op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SelectReduceOp(BirOp):
    """Masks a tile by a predicate, and finds the maximum of the result, on the Vector engine."""
    predicate: SSAValue
    on_true: SSAValue
    on_false: SSAValue | None
    reduce_res: SSAValue | None
    dst: SSAValue
    constant_on_false: Any
    reduce_cmd: Any
    reduce_op: Any
    reverse_pred: Any
    def __init__(self, *, predicate: SSAValue, on_true: SSAValue, on_false: Any = ..., reduce_res: SSAValue | None = ..., dst: SSAValue, reduce_cmd: Any = ..., reduce_op: Any = ..., reverse_pred: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SendrecvOp(BirOp):
    """Exchanges tiles with the other core of a launch. It needs trn2."""
    src: SSAValue
    dst: SSAValue
    pipe_id: Any
    dma_engine: Any
    def __init__(self, *, src: SSAValue, dst: SSAValue, pipe_id: Any, dma_engine: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SequenceBoundsOp(BirOp):
    """Finds the run of equal ids that each element is in, on the GpSimd engine."""
    segment_ids: SSAValue
    dst: SSAValue
    def __init__(self, *, segment_ids: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SetRngSeedOp(BirOp):
    """Seeds all of the Vector engine's generators from one element of 32 bits."""
    src_seeds: SSAValue
    def __init__(self, *, src_seeds: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorCopyOp(BirOp):
    """Copies a tile between or within SBUF and PSUM."""
    src: SSAValue
    dst: SSAValue
    def __init__(self, *, src: SSAValue, dst: SSAValue, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorCopyPredicatedOp(BirOp):
    """Copies the elements that a predicate chooses, on the Vector engine."""
    src: SSAValue | None
    predicate: SSAValue
    dst: SSAValue
    constant_src: Any
    reverse_pred: Any
    def __init__(self, *, src: Any = ..., predicate: SSAValue, dst: SSAValue, reverse_pred: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorPartitionReduceOp(BirOp):
    """Reduces an SBUF tile over its partitions, on the GpSimd engine."""
    data: SSAValue
    dst: SSAValue
    op: Any
    def __init__(self, *, data: SSAValue, dst: SSAValue, op: Any, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorReduceOp(BirOp):
    """Reduces a tile's last free axes, on the Vector engine."""
    data: SSAValue
    dst: SSAValue
    op: Any
    axis: Any
    negate: Any
    def __init__(self, *, data: SSAValue, dst: SSAValue, op: Any, axis: Any, negate: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorScalarOp(BirOp):
    """Combines a tile with one or two values for each partition."""
    data: SSAValue
    operand0: SSAValue | None
    operand1: SSAValue | None
    dst: SSAValue
    op0: Any
    constant_operand0: Any
    reverse0: Any
    op1: Any
    constant_operand1: Any
    reverse1: Any
    def __init__(self, *, data: SSAValue, operand0: Any = ..., operand1: Any = ..., dst: SSAValue, op0: Any = ..., reverse0: Any = ..., op1: Any = ..., reverse1: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorScalarCumulativeOp(BirOp):
    """Combines a tile with a value for each partition and scans the result, on Vector."""
    src: SSAValue
    imm0: SSAValue | None
    imm1: SSAValue | None
    dst: SSAValue
    op0: Any
    op1: Any
    constant_imm0: Any
    constant_imm1: Any
    reduce_cmd: Any
    def __init__(self, *, src: SSAValue, imm0: Any = ..., imm1: Any = ..., dst: SSAValue, op0: Any, op1: Any, reduce_cmd: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorScalarReduceOp(BirOp):
    """Combines a tile with a value for each partition and reduces the result, on Vector."""
    data: SSAValue
    operand0: SSAValue | None
    reduce_res: SSAValue | None
    reduce_init: SSAValue | None
    dst: SSAValue
    op0: Any
    constant_operand0: Any
    reduce_op: Any
    reverse0: Any
    reduce_cmd: Any
    constant_reduce_init: Any
    reduce_res_negate: Any
    def __init__(self, *, data: SSAValue, operand0: Any = ..., reduce_res: SSAValue | None = ..., reduce_init: Any = ..., dst: SSAValue, op0: Any, reduce_op: Any, reverse0: Any = ..., reduce_cmd: Any = ..., reduce_res_negate: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorTensorOp(BirOp):
    """Combines two tiles, element by element."""
    data1: SSAValue
    data2: SSAValue
    dst: SSAValue
    op: Any
    def __init__(self, *, data1: SSAValue, data2: SSAValue, dst: SSAValue, op: Any, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorTensorScanOp(BirOp):
    """Runs a recurrence along each partition, on the Vector engine."""
    data0: SSAValue
    data1: SSAValue
    initial: SSAValue | None
    dst: SSAValue
    constant_initial: Any
    op0: Any
    op1: Any
    reverse0: Any
    reverse1: Any
    def __init__(self, *, data0: SSAValue, data1: SSAValue, initial: Any = ..., dst: SSAValue, op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ..., patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TopkOp(BirOp):
    """Finds the K largest of `n` values in each group of 16 partitions, on the GpSimd engine."""
    val_dst: SSAValue
    idx_dst: SSAValue
    src: SSAValue
    n: Any
    def __init__(self, *, val_dst: SSAValue, idx_dst: SSAValue, src: SSAValue, n: Any, patterns: Any, engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...
