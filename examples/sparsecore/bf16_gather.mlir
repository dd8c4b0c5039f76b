// rows = table[ids] for bf16, written plainly. It runs only after -p sparsecore-pack-gather.
func.func @bf16_gather(%table: memref<4095x128xbf16>, %ids: memref<4096xi32>,
                       %rows: memref<4096x128xbf16>) {
  sparsecore.kernel vector {
    sparsecore.pipeline grid(parallel %i to 64) over(core, subcore)
        ins(%idx = %ids[%i] : memref<64xi32, "vmem">)
        outs(%out = %rows[%i, 0] : memref<64x128xbf16, "vmem">) {
      sparsecore.sync_copy %table[%idx] to %out
    }
  }
  return
}
