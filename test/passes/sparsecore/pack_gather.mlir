// RUN: %opt -p sparsecore-pack-gather --verify-diagnostics %s | filecheck %s

// CHECK-LABEL: @even
// CHECK: %packed = sparsecore.view %table : memref<64x8xbf16> -> memref<32x8xi32>
// CHECK: sparsecore.scoped scratch(%fetched: memref<4x8xi32, "vmem">)
// CHECK:   %halves = sparsecore.view %fetched {{.*}} -> memref<4x2x8xbf16, "vmem">
// CHECK:   %halved = arith.shrsi
// CHECK:   sparsecore.sync_copy %packed[%halved] to %fetched :
// CHECK:   scf.for %[[J:.*]] = %c0 to %c4
// CHECK:     %parity = arith.remui %{{.*}}, %c2
// CHECK:     %[[ROW:.*]] = vector.load %halves[%[[J]], %parity, %c0]
// CHECK:     vector.store %[[ROW]], %rows[%[[J]], %c0]
func.func @even(%table: memref<64x8xbf16>) {
  sparsecore.kernel vector scratch(%idx: memref<4xi32, "vmem">, %rows: memref<4x8xbf16, "vmem">) {
    sparsecore.sync_copy %table[%idx] to %rows
  }
  return
}

// -----

// CHECK-LABEL: @odd
// CHECK: %[[PAIRS:.*]] = memref.subview %table[0, 0] [62, 8] [1, 1]
// CHECK: %packed = sparsecore.view %[[PAIRS]] {{.*}} -> memref<31x8xi32>
// CHECK: sparsecore.sync_copy %packed[%halved] to %fetched {ignored_value
// CHECK: %[[IS_LAST:.*]] = arith.cmpi sge, %[[INDEX:.*]], %c62
// CHECK: scf.if %[[IS_LAST]]
// CHECK:   %[[LAST:.*]] = memref.subview %table[%[[INDEX]], 0] [1, 8]
// CHECK:   sparsecore.sync_copy %[[LAST]] to
func.func @odd(%table: memref<63x8xf16>) {
  sparsecore.kernel vector scratch(%idx: memref<4xi32, "vmem">, %rows: memref<4x8xf16, "vmem">) {
    sparsecore.sync_copy %table[%idx] to %rows
  }
  return
}

// -----

// CHECK-LABEL: @left_alone
// CHECK-NOT: sparsecore.view
func.func @left_alone(%words: memref<64x8xf32>, %gaps: memref<64x8xbf16, strided<[16, 1]>>,
                      %wide: memref<4x131072xbf16>, %idx: vector<1xi32>) {
  sparsecore.kernel vector scratch(%a: memref<1x8xf32, "vmem">, %b: memref<1x8xbf16, "vmem">,
                                   %c: memref<1x131072xbf16, "vmem">) {
    sparsecore.sync_copy %words[%idx] to %a
    // expected-remark @+1 {{not packed: it has gaps or an unknown layout in %gaps}}
    sparsecore.sync_copy %gaps[%idx] to %b
    // expected-remark @+1 {{not packed: it brings a subcore's VMEM to 786,484 bytes}}
    sparsecore.sync_copy %wide[%idx] to %c
  }
  return
}
