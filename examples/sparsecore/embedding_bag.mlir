// out = table[ids].sum(axis=1), as a loop nest for convert-gather-to-sparsecore.
func.func @embedding_bag(%table: memref<4096x96xf32>, %ids: memref<300x5xi32>,
                         %out: memref<300x96xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %b = 0 to 300 {
    affine.for %j = 0 to 96 {
      %sum = affine.for %k = 0 to 5 iter_args(%so_far = %zero) -> (f32) {
        %id = affine.load %ids[%b, %k] : memref<300x5xi32>
        %row = arith.index_cast %id : i32 to index
        %x = memref.load %table[%row, %j] : memref<4096x96xf32>
        %more = arith.addf %so_far, %x : f32
        affine.yield %more : f32
      }
      affine.store %sum, %out[%b, %j] : memref<300x96xf32>
    }
  }
  return
}
