// sorted = numpy.sort(keys), for 256 keys. A bitonic network orders 32 registers in shared VMEM.
// In each of its 15 rounds, a subcore takes two registers and gives the first their smaller half.
func.func @sort(%keys: memref<256xf32>, %sorted: memref<256xf32>) {
  %from = sparsecore.view %keys -> memref<16x2x8xf32>
  %to = sparsecore.view %sorted -> memref<16x2x8xf32>
  sparsecore.kernel vector
      scratch(%all: memref<32x8xf32, "vmem_shared">, %pair: memref<2x8xf32, "vmem">)
      attributes {num_cores = 1, num_subcores = 16} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    %no_rows = arith.constant dense<0> : vector<2xi32>
    %subcore = sparsecore.axis_index subcore
    %pairs = sparsecore.view %all -> memref<16x2x8xf32, "vmem_shared">
    %own = memref.subview %pairs[%subcore, 0, 0] [1, 2, 8] [1, 1, 1]
        : memref<16x2x8xf32, "vmem_shared">
        to memref<2x8xf32, strided<[8, 1], offset: ?>, "vmem_shared">
    %input = memref.subview %from[%subcore, 0, 0] [1, 2, 8] [1, 1, 1]
        : memref<16x2x8xf32> to memref<2x8xf32, strided<[8, 1], offset: ?>>
    sparsecore.sync_copy %input to %own
    sparsecore.barrier

    scf.for %stage = %c0 to %c5 step %c1 {
      %rounds = arith.addi %stage, %c1 : index
      scf.for %round = %c0 to %rounds step %c1 {
        // A stage's first round pairs registers in mirror order, and the others at a distance.
        %level = arith.subi %stage, %round : index
        %distance = arith.shli %c1, %level : index
        %below = arith.subi %distance, %c1 : index
        %within = arith.andi %subcore, %below : index
        %group = arith.subi %subcore, %within : index
        %low = arith.addi %subcore, %group : index
        %mirror = arith.addi %distance, %below : index
        %is_first = arith.cmpi eq, %round, %c0 : index
        %flip = arith.select %is_first, %mirror, %distance : index
        %high = arith.xori %low, %flip : index
        %low_row = arith.index_cast %low : index to i32
        %high_row = arith.index_cast %high : index to i32
        %one_row = vector.insert %low_row, %no_rows[0] : i32 into vector<2xi32>
        %rows = vector.insert %high_row, %one_row[1] : i32 into vector<2xi32>

        sparsecore.sync_copy %all[%rows] to %pair
        %a = vector.load %pair[%c0, %c0] : memref<2x8xf32, "vmem">, vector<8xf32>
        %b = vector.load %pair[%c1, %c0] : memref<2x8xf32, "vmem">, vector<8xf32>
        %up:3 = sparsecore.sort_key_val %a, %a -> vector<8xf32>, vector<8xf32>, vector<8xi1>
        %down:3 = sparsecore.sort_key_val %b, %b {descending = true}
            -> vector<8xf32>, vector<8xf32>, vector<8xi1>
        %smaller = arith.minimumf %up#0, %down#0 : vector<8xf32>
        %larger = arith.maximumf %up#0, %down#0 : vector<8xf32>
        vector.store %smaller, %pair[%c0, %c0] : memref<2x8xf32, "vmem">, vector<8xf32>
        vector.store %larger, %pair[%c1, %c0] : memref<2x8xf32, "vmem">, vector<8xf32>
        sparsecore.sync_copy %pair to %all[%rows]
        sparsecore.barrier
      }
    }

    // The registers are in order. What is left is to sort each.
    sparsecore.pipeline grid(parallel %i to 16, arbitrary %j to 2) over(subcore)
        ins(%in = %pairs[%i, %j, 0] : memref<1x1x8xf32, "vmem">)
        outs(%out = %to[%i, %j, 0] : memref<1x1x8xf32, "vmem">) {
      %v = vector.load %in[%c0, %c0, %c0] : memref<1x1x8xf32, "vmem">, vector<8xf32>
      %w:3 = sparsecore.sort_key_val %v, %v -> vector<8xf32>, vector<8xf32>, vector<8xi1>
      vector.store %w#0, %out[%c0, %c0, %c0] : memref<1x1x8xf32, "vmem">, vector<8xf32>
    }
  }
  return
}
