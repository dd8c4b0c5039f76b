"""From gather loops to SparseCore kernels, and their lowering."""

PASS_HOMES = {
    "convert-gather-to-sparsecore": "convert_gather:ConvertGather",
    "sparsecore-pack-gather": "pack_gather:PackGather",
    "sparsecore-lower-pipeline": "lower_pipeline:LowerPipeline",
}
