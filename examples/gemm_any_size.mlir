// C += A * B on the first `rows` rows. The sizes are known only when it is run.
func.func @gemm(%rows: index, %A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>) {
  %one = arith.constant 1 : index
  %depth = memref.dim %A, %one : memref<?x?xf32>
  %columns = memref.dim %B, %one : memref<?x?xf32>
  affine.for %i = 0 to %rows {
    affine.for %k = 0 to %depth {
      affine.for %j = 0 to %columns {
        %a = affine.load %A[%i, %k] : memref<?x?xf32>
        %b = affine.load %B[%k, %j] : memref<?x?xf32>
        %c = affine.load %C[%i, %j] : memref<?x?xf32>
        %product = arith.mulf %a, %b : f32
        %sum = arith.addf %c, %product : f32
        affine.store %sum, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}
