# Generated from hardware/neuron/isa by `make docs`.
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from tilewright.dialects.penguin.base import PenguinOp
from tilewright.dialects.neuron.declared import DeclaredOps

DECLARED_OPS: DeclaredOps[PenguinOp]

class Activate2Op(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, data: SSAValue, imm0: Any = ..., imm1: Any = ..., relu_param: Any = ..., reduce_res: SSAValue | None = ..., op: Any, op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ..., reduce_op: Any = ..., reduce_cmd: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ActivationOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, data: SSAValue, bias: Any = ..., scale: Any = ..., reduce_res: SSAValue | None = ..., op: Any, reduce_op: Any = ..., reduce_cmd: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class AffineSelectOp(PenguinOp):
    """Masks an SBUF tile by the positions of its elements, on the GpSimd engine."""
    dst: SSAValue
    on_true_tile: SSAValue
    pattern: Any
    channel_multiplier: Any
    on_false_value: Any
    cmp_op: Any
    offset: Any
    def __init__(self, *, dst: SSAValue, on_true_tile: SSAValue, pattern: Any, channel_multiplier: Any = ..., on_false_value: Any, cmp_op: Any = ..., offset: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class AffineSelectDynamicOp(PenguinOp):
    """Is `nki.affine_select` with a register, `base`, added to its offset."""
    dst: SSAValue
    on_true_tile: SSAValue
    base: SSAValue
    pattern: Any
    channel_multiplier: Any
    on_false_value: Any
    cmp_op: Any
    offset: Any
    partition_indices: Any
    free_indices: Any
    base_indices: Any
    def __init__(self, *, dst: SSAValue, on_true_tile: SSAValue, base: SSAValue, pattern: Any, channel_multiplier: Any = ..., on_false_value: Any, cmp_op: Any = ..., offset: Any = ..., partition_indices: Any, free_indices: Any, base_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class BnAggrOp(PenguinOp):
    """Merges the results of `nki.bn_stats` into a mean and a variance, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    partition_indices: Any
    moment_indices: Any
    free_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, partition_indices: Any, moment_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class BnStatsOp(PenguinOp):
    """Takes the moments of each partition, on the Vector engine, for `nki.bn_aggr` to merge."""
    dst: SSAValue
    data: SSAValue
    partition_indices: Any
    moment_indices: Any
    free_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, partition_indices: Any, moment_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class CoreBarrierOp(PenguinOp):
    """Hands a tensor over between the two cores of a launch. It needs trn2."""
    data: SSAValue
    data_indices: Any
    def __init__(self, *, data: SSAValue, data_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaComputeOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, src: SSAValue, src1: SSAValue | None = ..., src2: SSAValue | None = ..., src3: SSAValue | None = ..., src4: SSAValue | None = ..., src5: SSAValue | None = ..., src6: SSAValue | None = ..., src7: SSAValue | None = ..., src8: SSAValue | None = ..., src9: SSAValue | None = ..., src10: SSAValue | None = ..., src11: SSAValue | None = ..., src12: SSAValue | None = ..., src13: SSAValue | None = ..., src14: SSAValue | None = ..., src15: SSAValue | None = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaCopyOp(PenguinOp):
    """Copies a tensor between or within HBM and SBUF."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaGatherOp(PenguinOp):
    """Copies the rows of a table in HBM that a tile names: `dma_copy` from an indirect view."""
    dst: SSAValue
    src: SSAValue
    rows: SSAValue
    oob_mode: Any
    reduce_op: Any
    dst_indices: Any
    src_indices: Any
    rows_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, rows: SSAValue, oob_mode: Any = ..., reduce_op: Any = ..., dst_indices: Any, src_indices: Any, rows_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaGatherTransposeOp(PenguinOp):
    """Gathers rows of a table in HBM, and transposes them: `dma_transpose` from an indirect view."""
    dst: SSAValue
    src: SSAValue
    rows: SSAValue
    oob_mode: Any
    reduce_op: Any
    dst_indices: Any
    src_indices: Any
    rows_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, rows: SSAValue, oob_mode: Any = ..., reduce_op: Any = ..., dst_indices: Any, src_indices: Any, rows_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaScatterOp(PenguinOp):
    """Copies to the rows of a table in HBM that a tile names: `dma_copy` to an indirect view."""
    dst: SSAValue
    src: SSAValue
    rows: SSAValue
    oob_mode: Any
    reduce_op: Any
    dst_indices: Any
    src_indices: Any
    rows_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, rows: SSAValue, oob_mode: Any = ..., reduce_op: Any = ..., dst_indices: Any, src_indices: Any, rows_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DmaTransposeOp(PenguinOp):
    """Copies a tensor from HBM or SBUF to SBUF, with its first and last axes swapped."""
    dst: SSAValue
    src: SSAValue
    row_indices: Any
    batch_indices: Any
    column_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, row_indices: Any, batch_indices: Any, column_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DropoutOp(PenguinOp):
    """Zeroes each element with a probability, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    prob: SSAValue | None
    constant_prob: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, prob: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DynamicReadOp(PenguinOp):
    """Reads an on-chip view with a `scalar_offset` into a plain tile, for the next instruction."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    partition_indices: Any
    choice_indices: Any
    free_indices: Any
    index_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, partition_indices: Any, choice_indices: Any, free_indices: Any, index_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class DynamicWriteOp(PenguinOp):
    """Writes the result of the instruction before it to an on-chip view with a `scalar_offset`."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    accumulate: Any
    partition_indices: Any
    choice_indices: Any
    free_indices: Any
    index_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, accumulate: Any = ..., partition_indices: Any, choice_indices: Any, free_indices: Any, index_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ExponentialOp(PenguinOp):
    """Computes the terms of a softmax, and their sum, on the Vector engine of trn3."""
    dst: SSAValue
    src: SSAValue
    max_value: SSAValue | None
    reduce_res: SSAValue | None
    reduce_init: SSAValue | None
    constant_max_value: Any
    reduce_cmd: Any
    constant_reduce_init: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, max_value: Any = ..., reduce_res: SSAValue | None = ..., reduce_init: Any = ..., reduce_cmd: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IndirectReadOp(PenguinOp):
    """Reads `src.indirect(index)` into a plain tile, for the instruction that follows, on trn3."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    partition_indices: Any
    dst_indices: Any
    src_indices: Any
    list_indices: Any
    index_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, partition_indices: Any, dst_indices: Any, src_indices: Any, list_indices: Any, index_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IndirectWriteOp(PenguinOp):
    """Writes the result of the instruction before it to `dst.indirect(index)`, on trn3."""
    dst: SSAValue
    src: SSAValue
    index: SSAValue
    accumulate: Any
    partition_indices: Any
    dst_indices: Any
    src_indices: Any
    list_indices: Any
    index_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index: SSAValue, accumulate: Any = ..., partition_indices: Any, dst_indices: Any, src_indices: Any, list_indices: Any, index_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IotaOp(PenguinOp):
    """Fills an SBUF tile with a pattern of integers, on the GpSimd engine."""
    dst: SSAValue
    pattern: Any
    offset: Any
    channel_multiplier: Any
    def __init__(self, *, dst: SSAValue, pattern: Any, offset: Any = ..., channel_multiplier: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class IotaDynamicOp(PenguinOp):
    """Is `nki.iota` with a register, `base`, added to its offset."""
    dst: SSAValue
    base: SSAValue
    pattern: Any
    offset: Any
    channel_multiplier: Any
    partition_indices: Any
    free_indices: Any
    base_indices: Any
    def __init__(self, *, dst: SSAValue, base: SSAValue, pattern: Any, offset: Any = ..., channel_multiplier: Any = ..., partition_indices: Any, free_indices: Any, base_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class LocalGatherOp(PenguinOp):
    """Gathers with one list of indices for each group of 16 partitions, on the GpSimd engine."""
    dst: SSAValue
    src_buffer: SSAValue
    index: SSAValue
    num_elem_per_idx: Any
    num_valid_indices: Any
    partition_indices: Any
    dst_indices: Any
    src_indices: Any
    index_indices: Any
    def __init__(self, *, dst: SSAValue, src_buffer: SSAValue, index: SSAValue, num_elem_per_idx: Any = ..., num_valid_indices: Any = ..., partition_indices: Any, dst_indices: Any, src_indices: Any, index_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class Max8Op(PenguinOp):
    """Finds the eight largest elements of each partition, on the Vector engine."""
    dst: SSAValue
    src: SSAValue
    partition_indices: Any
    rank_indices: Any
    free_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, partition_indices: Any, rank_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class MemsetOp(PenguinOp):
    """Fills a tile in SBUF or PSUM with a constant."""
    dst: SSAValue
    value: Any
    def __init__(self, *, dst: SSAValue, value: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class FindIndex8Op(PenguinOp):
    """Finds where eight values first stand in each partition, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    vals: SSAValue
    partition_indices: Any
    rank_indices: Any
    free_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, vals: SSAValue, partition_indices: Any, rank_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class MatchReplace8Op(PenguinOp):
    """Replaces one match of each of eight values in each partition, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    vals: SSAValue
    dst_idx: SSAValue | None
    imm: Any
    partition_indices: Any
    rank_indices: Any
    free_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, vals: SSAValue, dst_idx: SSAValue | None = ..., imm: Any, partition_indices: Any, rank_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class NGatherOp(PenguinOp):
    """Gathers within each partition of SBUF, on the GpSimd engine."""
    dst: SSAValue
    data: SSAValue
    indices: SSAValue
    partition_indices: Any
    dst_indices: Any
    src_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, indices: SSAValue, partition_indices: Any, dst_indices: Any, src_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class StreamShuffleOp(PenguinOp):
    """Moves partitions within each quadrant of 32, on the Vector engine."""
    dst: SSAValue
    src: SSAValue
    shuffle_mask: Any
    dst_indices: Any
    src_indices: Any
    free_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, shuffle_mask: Any, dst_indices: Any, src_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TransposeOp(PenguinOp):
    """Swaps a tile's partitions with its free elements."""
    dst: SSAValue
    data: SSAValue
    row_indices: Any
    column_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, row_indices: Any, column_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class NonzeroWithCountOp(PenguinOp):
    """Lists and counts the non-zeros of every 16th partition, on the GpSimd engine, from trn2."""
    dst: SSAValue
    src: SSAValue
    index_offset: Any
    padding_val: Any
    partition_indices: Any
    dst_indices: Any
    src_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, index_offset: Any = ..., padding_val: Any = ..., partition_indices: Any, dst_indices: Any, src_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class QuantizeMxOp(PenguinOp):
    """Quantises a bf16 or f16 tile to MXFP8 on the Vector engine. It needs trn3."""
    dst: SSAValue
    src: SSAValue
    dst_scale: SSAValue
    partition_indices: Any
    scale_indices: Any
    free_indices: Any
    src_indices: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, dst_scale: SSAValue, partition_indices: Any, scale_indices: Any, free_indices: Any, src_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class Rand2Op(PenguinOp):
    """Fills a tile with uniform random numbers, on the Vector engine of trn3."""
    dst: SSAValue
    min: SSAValue | None
    max: SSAValue | None
    constant_min: Any
    constant_max: Any
    def __init__(self, *, dst: SSAValue, min: Any = ..., max: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RandGetStateOp(PenguinOp):
    """Reads the state of each partition's generator, in the form that `nki.rand_set_state` takes."""
    dst: SSAValue
    partition_indices: Any
    word_indices: Any
    def __init__(self, *, dst: SSAValue, partition_indices: Any, word_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RandSetStateOp(PenguinOp):
    """Sets the state of each partition's generator, from trn2."""
    src_seeds: SSAValue
    partition_indices: Any
    word_indices: Any
    def __init__(self, *, src_seeds: SSAValue, partition_indices: Any, word_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RangeSelectOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, on_true_tile: SSAValue, bound0: SSAValue, bound1: SSAValue, reduce_res: SSAValue | None = ..., comp_op0: Any, comp_op1: Any, reduce_cmd: Any = ..., reduce_op: Any = ..., range_start: Any = ..., on_false_value: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ReciprocalOp(PenguinOp):
    """Computes `dst = 1 / data` in float32, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    def __init__(self, *, dst: SSAValue, data: SSAValue, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RegisterLoadOp(PenguinOp):
    """Loads one integer of up to 32 bits into a register, from HBM or SBUF."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RegisterMoveOp(PenguinOp):
    """Sets a register to a constant property, or to another register."""
    dst: SSAValue
    src: SSAValue | None
    constant_src: Any
    def __init__(self, *, dst: SSAValue, src: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RegisterStoreOp(PenguinOp):
    """Stores a register's low bits in one integer of up to 32 bits, in HBM or SBUF."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class RngOp(PenguinOp):
    """Fills a tile of integers, of up to 32 bits, with random bits."""
    dst: SSAValue
    def __init__(self, *, dst: SSAValue, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class ScalarTensorTensorOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, data: SSAValue, operand0: Any = ..., operand1: SSAValue, op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SelectReduceOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, predicate: SSAValue, on_true: SSAValue, on_false: Any = ..., reduce_res: SSAValue | None = ..., reduce_cmd: Any = ..., reduce_op: Any = ..., reverse_pred: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SendrecvOp(PenguinOp):
    """Exchanges tiles with the other core of a launch. It needs trn2."""
    dst: SSAValue
    src: SSAValue
    pipe_id: Any
    dma_engine: Any
    def __init__(self, *, dst: SSAValue, src: SSAValue, pipe_id: Any, dma_engine: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SequenceBoundsOp(PenguinOp):
    """Finds the run of equal ids that each element is in, on the GpSimd engine."""
    dst: SSAValue
    segment_ids: SSAValue
    partition_indices: Any
    dst_indices: Any
    src_indices: Any
    def __init__(self, *, dst: SSAValue, segment_ids: SSAValue, partition_indices: Any, dst_indices: Any, src_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class SetRngSeedOp(PenguinOp):
    """Seeds all of the Vector engine's generators from one element of 32 bits."""
    src_seeds: SSAValue
    def __init__(self, *, src_seeds: SSAValue, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorCopyOp(PenguinOp):
    """Copies a tile between or within SBUF and PSUM."""
    dst: SSAValue
    src: SSAValue
    def __init__(self, *, dst: SSAValue, src: SSAValue, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorCopyPredicatedOp(PenguinOp):
    """Copies the elements that a predicate chooses, on the Vector engine."""
    dst: SSAValue
    src: SSAValue | None
    predicate: SSAValue
    constant_src: Any
    reverse_pred: Any
    def __init__(self, *, dst: SSAValue, src: Any = ..., predicate: SSAValue, reverse_pred: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorPartitionReduceOp(PenguinOp):
    """Reduces an SBUF tile over its partitions, on the GpSimd engine."""
    dst: SSAValue
    data: SSAValue
    op: Any
    dst_indices: Any
    partition_indices: Any
    free_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, op: Any, dst_indices: Any, partition_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorReduceOp(PenguinOp):
    """Reduces a tile's last free axes, on the Vector engine."""
    dst: SSAValue
    data: SSAValue
    op: Any
    negate: Any
    partition_indices: Any
    free_indices: Any
    reduce_indices: Any
    def __init__(self, *, dst: SSAValue, data: SSAValue, op: Any, negate: Any = ..., partition_indices: Any, free_indices: Any, reduce_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorScalarOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, data: SSAValue, operand0: Any = ..., operand1: Any = ..., op0: Any = ..., reverse0: Any = ..., op1: Any = ..., reverse1: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorScalarCumulativeOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, src: SSAValue, imm0: Any = ..., imm1: Any = ..., op0: Any, op1: Any, reduce_cmd: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorScalarReduceOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, data: SSAValue, operand0: Any = ..., reduce_res: SSAValue | None = ..., reduce_init: Any = ..., op0: Any, reduce_op: Any, reverse0: Any = ..., reduce_cmd: Any = ..., reduce_res_negate: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorTensorOp(PenguinOp):
    """Combines two tiles, element by element."""
    dst: SSAValue
    data1: SSAValue
    data2: SSAValue
    op: Any
    def __init__(self, *, dst: SSAValue, data1: SSAValue, data2: SSAValue, op: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TensorTensorScanOp(PenguinOp):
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
    def __init__(self, *, dst: SSAValue, data0: SSAValue, data1: SSAValue, initial: Any = ..., op0: Any, op1: Any, reverse0: Any = ..., reverse1: Any = ..., extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...

class TopkOp(PenguinOp):
    """Finds the K largest of `n` values in each group of 16 partitions, on the GpSimd engine."""
    val_dst: SSAValue
    idx_dst: SSAValue
    src: SSAValue
    n: Any
    partition_indices: Any
    rank_indices: Any
    free_indices: Any
    def __init__(self, *, val_dst: SSAValue, idx_dst: SSAValue, src: SSAValue, n: Any, partition_indices: Any, rank_indices: Any, free_indices: Any, extents: Any, maps: Any, element_types: Any = ..., engine: Any, symbols: Sequence[SSAValue] = ...) -> None: ...
