// counts = numpy.bincount(x, minlength=256). Each subcore counts its own blocks, and then adds its
// counts to the core's in shared VMEM.
func.func @histogram(%x: memref<4096xi32>, %counts: memref<1x256xi32>) {
  sparsecore.kernel vector
      scratch(%own: memref<1x256xi32, "vmem">, %total: memref<1x256xi32, "vmem_shared">)
      attributes {num_cores = 1} {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %c128 = arith.constant 128 : index
    %zeros = arith.constant dense<0> : vector<1x256xi32>
    %first_row = arith.constant dense<0> : vector<1xi32>
    %in_first_row = arith.constant dense<0> : vector<8xi32>
    %subcore = sparsecore.axis_index subcore
    %is_first = arith.cmpi eq, %subcore, %c0 : index

    vector.store %zeros, %own[%c0, %c0] : memref<1x256xi32, "vmem">, vector<1x256xi32>
    scf.if %is_first {
      sparsecore.sync_copy %own to %total
    }
    sparsecore.barrier

    sparsecore.pipeline grid(parallel %i to 32) over(subcore)
        ins(%block = %x[%i] : memref<128xi32, "vmem">) {
      scf.for %j = %c0 to %c128 step %c8 {
        %values = vector.load %block[%j] : memref<128xi32, "vmem">, vector<8xi32>
        // A value's last lane adds for all its lanes, so that no two add to one bin.
        %seen, %is_last = sparsecore.scan_count %values -> vector<8xi32>, vector<8xi1>
        sparsecore.addupdate_scatter %seen, %own[%in_first_row, %values] mask %is_last
      }
    }

    sparsecore.sync_copy %own to %total[%first_row] {add = true}
    sparsecore.barrier
    scf.if %is_first {
      sparsecore.sync_copy %total to %counts
    }
  }
  return
}
