// RUN: %opt -p 'convert-gather-to-sparsecore{window=64}' %s | filecheck %s

// The short last window is the first subcore's.
// CHECK: tilewright.arch = "tpu-7x"
// CHECK-LABEL: @gather
// CHECK: sparsecore.kernel vector {
// CHECK-NEXT: sparsecore.pipeline grid(parallel %window to 16, arbitrary %block to 1) over(core, subcore)
// CHECK-NEXT: ins(%[[IDS:.*]] = %ids[-%window + 15] : memref<64xi32, "vmem">)
// CHECK-NEXT: outs(%rows = %out[-%window + 15, %block] : memref<64x24xf32, "vmem">)
// CHECK: %[[COUNT:.*]] = arith.minsi %{{.*}}, %c64
// CHECK: %[[USED:.*]] = memref.subview %[[IDS]][0] [%[[COUNT]]]
// CHECK: sparsecore.sync_copy %table[%[[USED]]] to
// CHECK-NOT: affine.for
func.func @gather(%table: memref<500x24xf32>, %ids: memref<1000xi32>, %out: memref<1000x24xf32>) {
  affine.for %i = 0 to 1000 {
    affine.for %j = 0 to 24 {
      %id = affine.load %ids[%i] : memref<1000xi32>
      %row = arith.index_castui %id : i32 to index
      %x = memref.load %table[%row, %j] : memref<500x24xf32>
      affine.store %x, %out[%i, %j] : memref<1000x24xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @scatter
// CHECK: sparsecore.kernel
// CHECK:   sparsecore.scan_count
// CHECK: sparsecore.kernel
// CHECK:   arith.maxsi
// CHECK: sparsecore.kernel
// CHECK:   sparsecore.sync_copy %winners[
// CHECK:   sparsecore.sync_copy %{{.*}} to %table[%{{.*}}] {ignored_value
// CHECK: memref.dealloc %winners
func.func @scatter(%table: memref<500x24xf32>, %ids: memref<128xi32>, %new: memref<128x24xf32>) {
  affine.parallel (%i, %j) = (0, 0) to (128, 24) {
    %id = affine.load %ids[%i] : memref<128xi32>
    %row = arith.index_cast %id : i32 to index
    %x = affine.load %new[%i, %j] : memref<128x24xf32>
    memref.store %x, %table[%row, %j] : memref<500x24xf32>
  }
  return
}

// -----

// CHECK-LABEL: @bag_of_maxima
// CHECK: ins(%old = %out[%window, %block]
// CHECK: sparsecore.sync_copy %table[
// CHECK: scf.for
// CHECK:   arith.maxsi {{.*}} : vector<24xi32>
// CHECK-NOT: affine.for
func.func @bag_of_maxima(%table: memref<500x24xi32>, %ids: memref<640xi32>, %out: memref<128x24xi32>) {
  affine.for %b = 0 to 128 {
    affine.for %k = 0 to 5 {
      %id = affine.load %ids[%b * 5 + %k] : memref<640xi32>
      %row = arith.index_cast %id : i32 to index
      affine.for %j = 0 to 24 {
        %x = memref.load %table[%row, %j] : memref<500x24xi32>
        %old = affine.load %out[%b, %j] : memref<128x24xi32>
        %new = arith.maxsi %old, %x : i32
        affine.store %new, %out[%b, %j] : memref<128x24xi32>
      }
    }
  }
  return
}
