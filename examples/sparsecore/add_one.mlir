// y = x + 1, in blocks that a pipeline deals out to every vector subcore.
func.func @add_one(%x: memref<4096x128xi32>, %y: memref<4096x128xi32>) {
  sparsecore.kernel vector {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c16 = arith.constant 16 : index
    %c128 = arith.constant 128 : index
    %ones = arith.constant dense<1> : vector<1x16xi32>
    sparsecore.pipeline grid(parallel %i to 512, parallel %j to 1) over(core, subcore)
        ins(%in = %x[%i, %j] : memref<8x128xi32, "vmem">)
        outs(%out = %y[%i, %j] : memref<8x128xi32, "vmem">) {
      scf.for %row = %c0 to %c8 step %c1 {
        scf.for %column = %c0 to %c128 step %c16 {
          %v = vector.load %in[%row, %column] : memref<8x128xi32, "vmem">, vector<1x16xi32>
          %w = arith.addi %v, %ones : vector<1x16xi32>
          vector.store %w, %out[%row, %column] : memref<8x128xi32, "vmem">, vector<1x16xi32>
        }
      }
    }
  }
  return
}
