// out = table[ids], as a loop nest for convert-gather-to-sparsecore.
func.func @gather_loop(%table: memref<4096x96xf32>, %ids: memref<5000xi32>,
                       %out: memref<5000x96xf32>) {
  affine.for %i = 0 to 5000 {
    %id = affine.load %ids[%i] : memref<5000xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 96 {
      %x = memref.load %table[%row, %j] : memref<4096x96xf32>
      affine.store %x, %out[%i, %j] : memref<5000x96xf32>
    }
  }
  return
}
