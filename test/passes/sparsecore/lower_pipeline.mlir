// RUN: %opt -p sparsecore-lower-pipeline --verify-diagnostics %s | filecheck %s

// CHECK-LABEL: @even
// CHECK: sparsecore.kernel vector attributes {num_cores = 2 : i64, num_subcores = 16 : i64}
// CHECK: %[[BEFORE:.*]] = arith.muli %core, %c16
// CHECK: %[[WORKER:.*]] = arith.addi %[[BEFORE]], %subcore
// CHECK: %[[FIRST:.*]] = arith.muli %[[WORKER]], %c16
// CHECK: sparsecore.scoped scratch(%in_even: memref<8x128xf32, "vmem">, %in_odd: memref<8x128xf32, "vmem">, %in_done: !sparsecore.semaphores<2>, %out_even
// CHECK:   sparsecore.async_copy %{{.*}} to %in_even signal %in_done[%c0]
// CHECK:   sparsecore.wait %in_done[%c0]
// CHECK:   scf.for %[[STEP:.*]] = %c0 to %c16 step %c1 {
// CHECK:     %i = arith.addi %[[FIRST]], %[[STEP]]
// CHECK:     %[[SLOT:.*]] = arith.remui %[[STEP]], %c2
// CHECK:     %[[OTHER:.*]] = arith.subi %c1, %[[SLOT]]
// CHECK:     %in = arith.select %[[EVEN:.*]], %in_even, %in_odd
// CHECK:     scf.if
// CHECK:       %[[SPARE:.*]] = arith.select %[[EVEN]], %in_odd, %in_even
// CHECK:       sparsecore.async_copy %{{.*}} to %[[SPARE]] signal %in_done[%[[OTHER]]]
// CHECK:     sparsecore.sync_copy %in to %out
// CHECK:     sparsecore.async_copy %out to %{{.*}} signal %out_done[%[[SLOT]]]
// CHECK:       sparsecore.wait %out_done[%[[OTHER]]]
// CHECK:       sparsecore.wait %in_done[%[[OTHER]]]
// CHECK:   sparsecore.wait %out_done[%c1]
func.func @even(%x: memref<4096x128xf32>, %y: memref<4096x128xf32>) {
  sparsecore.kernel vector {
    sparsecore.pipeline grid(parallel %i to 512, parallel %j to 1) over(core, subcore)
        ins(%in = %x[%i, %j] : memref<8x128xf32, "vmem">)
        outs(%out = %y[%i, %j] : memref<8x128xf32, "vmem">) {
      sparsecore.sync_copy %in to %out
    }
  }
  return
}

// -----

// Of 35 steps, three subcores take 3 and the others 2. The last block is cut at the array's end.
// CHECK-LABEL: @uneven
// CHECK: sparsecore.kernel vector attributes {num_subcores = 16 : i64}
// CHECK: arith.minsi %subcore, %c3
// CHECK: %[[IS_EARLY:.*]] = arith.cmpi slt, %subcore, %c3
// CHECK: %[[STEPS:.*]] = arith.select %[[IS_EARLY]], %c3, %c2
// CHECK: memref.subview %x{{.*}} to memref<?xf32
// CHECK: scf.for %{{.*}} = %c0 to %[[STEPS]]
func.func @uneven(%x: memref<275xf32>) {
  sparsecore.kernel vector {
    sparsecore.pipeline grid(parallel %i to 35) over(subcore)
        ins(%in = %x[%i] : memref<8xf32, "vmem">) {
    }
  }
  return
}

// -----

func.func @narrow_gather(%table: memref<64x8xbf16>, %idx: vector<4xi32>) {
  sparsecore.kernel vector scratch(%rows: memref<4x8xbf16, "vmem">) {
    // expected-error @+1 {{gathers bf16, expected 32-bit elements; run sparsecore-pack-gather first}}
    sparsecore.sync_copy %table[%idx] to %rows
  }
  return
}

// -----

func.func @narrow_scatter(%table: memref<64x8xi16>, %idx: vector<4xi32>) {
  sparsecore.kernel vector scratch(%rows: memref<4x8xi16, "vmem">) {
    // expected-error @+1 {{scatters i16, expected 32-bit elements; view the rows as i32}}
    sparsecore.sync_copy %rows to %table[%idx]
  }
  return
}
