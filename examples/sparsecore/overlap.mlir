// The TensorCore doubles %dense while the SparseCores gather, since neither needs the other's
// arrays. Adding the two must wait for the gather. Run it with --profile or --trace.
func.func @overlap(%table: memref<4096x128xf32>, %ids: memref<8192xi32>,
                   %dense: memref<8192x128xf32>, %sum: memref<8192x128xf32>) {
  %rows = memref.alloc() : memref<8192x128xf32>
  sparsecore.kernel vector {
    sparsecore.pipeline grid(parallel %i to 64) over(core, subcore)
        ins(%idx = %ids[%i] : memref<128xi32, "vmem">)
        outs(%out = %rows[%i, 0] : memref<128x128xf32, "vmem">) {
      sparsecore.sync_copy %table[%idx] to %out
    }
  }
  linalg.add ins(%dense, %dense : memref<8192x128xf32>, memref<8192x128xf32>)
      outs(%sum : memref<8192x128xf32>)
  linalg.add ins(%sum, %rows : memref<8192x128xf32>, memref<8192x128xf32>)
      outs(%sum : memref<8192x128xf32>)
  return
}
