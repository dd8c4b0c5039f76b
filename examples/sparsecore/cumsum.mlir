// Running sums along each row, on the scalar subcores. The cores take the rows in turn.
func.func @cumsum(%x: memref<4x16xi32>, %sums: memref<4x16xi32>) {
  sparsecore.kernel scalar scratch(%row: memref<16xi32, "smem">, %done: !sparsecore.semaphores<1>) {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c16 = arith.constant 16 : index
    %core = sparsecore.axis_index core
    %cores = sparsecore.axis_size core
    scf.for %r = %core to %c4 step %cores {
      %from = memref.subview %x[%r, 0] [1, 16] [1, 1]
          : memref<4x16xi32> to memref<16xi32, strided<[1], offset: ?>>
      %to = memref.subview %sums[%r, 0] [1, 16] [1, 1]
          : memref<4x16xi32> to memref<16xi32, strided<[1], offset: ?>>
      sparsecore.async_copy %from to %row signal %done
      sparsecore.wait %done
      scf.for %i = %c1 to %c16 step %c1 {
        %before = arith.subi %i, %c1 : index
        %a = memref.load %row[%before] : memref<16xi32, "smem">
        %b = memref.load %row[%i] : memref<16xi32, "smem">
        %sum = arith.addi %a, %b : i32
        memref.store %sum, %row[%i] : memref<16xi32, "smem">
      }
      sparsecore.async_copy %row to %to signal %done
      sparsecore.wait %done
    }
  }
  return
}
