// table[ids] = rows, as a loop nest for convert-gather-to-sparsecore. Where an index repeats, its
// last row wins, before the pass and after it.
func.func @scatter_loop(%rows: memref<300x96xf32>, %ids: memref<300xi32>,
                        %table: memref<1000x96xf32>) {
  affine.for %i = 0 to 300 {
    %id = affine.load %ids[%i] : memref<300xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 96 {
      %x = affine.load %rows[%i, %j] : memref<300x96xf32>
      memref.store %x, %table[%row, %j] : memref<1000x96xf32>
    }
  }
  return
}
