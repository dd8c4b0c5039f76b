// rows = table[ids], 128 rows at a time.
//
// As in JAX's guide, the grid is split over the subcores only, so every core does all of it.
// --profile remarks on that; `over(core, subcore)` is the cure.
func.func @gather(%table: memref<4096x128xi32>, %ids: memref<1x8192xi32>,
                  %rows: memref<8192x128xi32>) {
  sparsecore.kernel vector {
    sparsecore.pipeline grid(parallel %i to 64) over(subcore)
        ins(%window = %ids[0, %i] : memref<1x128xi32, "vmem">)
        outs(%out = %rows[%i, 0] : memref<128x128xi32, "vmem">) {
      %idx = memref.subview %window[0, 0] [1, 128] [1, 1]
          : memref<1x128xi32, "vmem"> to memref<128xi32, strided<[1]>, "vmem">
      sparsecore.sync_copy %table[%idx] to %out
    }
  }
  return
}
