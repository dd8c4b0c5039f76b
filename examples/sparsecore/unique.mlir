// values[:count] = numpy.unique(ids), for ids from 0 to 1023. Each subcore marks the ids that
// occur, and lists those among its own 64. Its list goes after those of the subcores before it.
func.func @unique(%ids: memref<512xi32>, %values: memref<512xi32>, %count: memref<1xi32>) {
  sparsecore.kernel vector
      scratch(%all: memref<512xi32, "vmem">, %occurs: memref<1024xi32, "vmem">,
              %list: memref<64xi32, "vmem">, %place: memref<1xi32, "smem">)
      attributes {num_cores = 1, num_subcores = 16} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    %c512 = arith.constant 512 : index
    %zero = arith.constant 0 : i32
    %zeros = arith.constant dense<0> : vector<1024xi32>
    %ones = arith.constant dense<1> : vector<8xi32>
    %lanes = arith.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : vector<8xi32>
    %subcore = sparsecore.axis_index subcore

    memref.store %zero, %place[%c0] : memref<1xi32, "smem">
    vector.store %zeros, %occurs[%c0] : memref<1024xi32, "vmem">, vector<1024xi32>
    sparsecore.sync_copy %ids to %all
    scf.for %i = %c0 to %c512 step %c8 {
      %some = vector.load %all[%i] : memref<512xi32, "vmem">, vector<8xi32>
      sparsecore.store_scatter %ones, %occurs[%some]
    }

    %first = arith.muli %subcore, %c64 : index
    %end = arith.addi %first, %c64 : index
    %listed = scf.for %i = %first to %end step %c8 iter_args(%so_far = %zero) -> (i32) {
      %marks = vector.load %occurs[%i] : memref<1024xi32, "vmem">, vector<8xi32>
      %found = arith.cmpi eq, %marks, %ones : vector<8xi32>
      %base = arith.index_cast %i : index to i32
      %bases = vector.broadcast %base : i32 to vector<8xi32>
      %candidates = arith.addi %bases, %lanes : vector<8xi32>
      %at = arith.index_cast %so_far : i32 to index
      sparsecore.store_compressed %candidates, %list[%at] mask %found
      %sizes = sparsecore.all_reduce_population_count %found -> vector<8xi32>
      %size = vector.extract %sizes[0] : i32 from vector<8xi32>
      %more = arith.addi %so_far, %size : i32
      scf.yield %more : i32
    }

    sparsecore.barrier
    %next = arith.addi %subcore, %c1 : index
    scf.for %later = %next to %c16 step %c1 {
      %old = sparsecore.fetch_and_add %listed, %place[%c0] on %later -> i32
    }
    sparsecore.barrier

    %before = memref.load %place[%c0] : memref<1xi32, "smem">
    %start = arith.index_cast %before : i32 to index
    %length = arith.index_cast %listed : i32 to index
    %from = memref.subview %list[0] [%length] [1]
        : memref<64xi32, "vmem"> to memref<?xi32, strided<[1]>, "vmem">
    %to = memref.subview %values[%start] [%length] [1]
        : memref<512xi32> to memref<?xi32, strided<[1], offset: ?>>
    sparsecore.sync_copy %from to %to
    %is_last = arith.cmpi eq, %next, %c16 : index
    scf.if %is_last {
      %total = arith.addi %before, %listed : i32
      memref.store %total, %place[%c0] : memref<1xi32, "smem">
      sparsecore.sync_copy %place to %count
    }
  }
  return
}
