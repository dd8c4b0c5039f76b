// table[ids] = rows, 128 rows at a time. An index may repeat only with equal rows.
//
// Every core does the whole grid, as in gather.mlir. That is no race: they write the same values.
func.func @scatter(%rows: memref<4096x128xi32>, %ids: memref<1x4096xi32>,
                   %table: memref<4096x128xi32>) {
  sparsecore.kernel vector {
    sparsecore.pipeline grid(parallel %i to 32) over(subcore)
        ins(%in = %rows[%i, 0] : memref<128x128xi32, "vmem">,
            %window = %ids[0, %i] : memref<1x128xi32, "vmem">) {
      %idx = memref.subview %window[0, 0] [1, 128] [1, 1]
          : memref<1x128xi32, "vmem"> to memref<128xi32, strided<[1]>, "vmem">
      sparsecore.sync_copy %in to %table[%idx]
    }
  }
  return
}
