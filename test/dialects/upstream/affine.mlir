// RUN: %opt %s | %generic | %opt | filecheck %s

// CHECK-LABEL: @subscripts
func.func @subscripts(%a: memref<?x?xf32>, %n: index, %m: index) {
  affine.for %i = 0 to 8 {
    // CHECK: %[[V:.*]] = affine.load %a[%i + symbol(%n), symbol(%m) - %i floordiv 2] {from = "a"} : memref<?x?xf32>
    %v = affine.load %a[%i + symbol(%n), symbol(%m) - %i floordiv 2] {from = "a"} : memref<?x?xf32>
    // CHECK: affine.store %[[V]], %a[%i * symbol(%n), (%i + 1) mod symbol(%m)] {to} :
    affine.store %v, %a[%i * symbol(%n), (%i + 1) mod symbol(%m)] {to} : memref<?x?xf32>
    // CHECK: %[[ROW:.*]] = affine.vector_load %a[symbol(%n), %i] : memref<?x?xf32>, vector<4xf32>
    %row = affine.vector_load %a[symbol(%n), %i] : memref<?x?xf32>, vector<4xf32>
    // CHECK: affine.vector_store %[[ROW]], %a[%i, symbol(%n)] : memref<?x?xf32>, vector<4xf32>
    affine.vector_store %row, %a[%i, symbol(%n)] : memref<?x?xf32>, vector<4xf32>
    // CHECK: affine.prefetch %a[%i + 1, 0], read, locality<3>, data : memref<?x?xf32>
    affine.prefetch %a[%i + 1, 0], read, locality<3>, data : memref<?x?xf32>
  }
  // CHECK: affine.load %a[%m, symbol(%n)]
  %w = "affine.load"(%a, %m, %n) <{map = affine_map<(d0)[s0] -> (d0, s0)>}>
    : (memref<?x?xf32>, index, index) -> f32
  return
}

// CHECK-LABEL: @index_arithmetic
func.func @index_arithmetic(%t: index, %n: index) {
  // CHECK: affine.apply affine_map<(d0)[s0] -> ((d0 * s0))>(%t)[%n] {tag}
  %a = affine.apply affine_map<(i)[n] -> (i * n)>(%t)[%n] {tag}
  // CHECK: affine.min affine_map<(d0) -> (d0, 8)>(%t)
  %b = affine.min affine_map<(i) -> (i, 8)>(%t)
  // CHECK: affine.max affine_map<()[s0] -> (s0, 2)>()[%t]
  %c = affine.max affine_map<()[n] -> (n, 2)>()[%t]
  // CHECK: %[[I:.*]], %[[J:.*]], %[[K:.*]] = affine.delinearize_index %t into (%n, 4) : index, index, index
  %d:3 = affine.delinearize_index %t into (%n, 4) : index, index, index
  // CHECK: affine.linearize_index disjoint [%[[K]], %[[I]]] by (4, %n) : index
  %e = affine.linearize_index disjoint [%d#2, %d#0] by (4, %n) : index
  return
}

#below = affine_set<(i, j)[n] : (i - j >= 0, j <= n, i mod 2 == 0)>

// CHECK-LABEL: @control
func.func @control(%a: memref<8x8xf32>, %n: index, %zero: f32) {
  // CHECK: affine.parallel (%i, %j) = (max(0, symbol(%n) - 4), 0) to (min(%n, 8), 8) step (2, 1) reduce ("addf", "maximumf") -> (f32, f32) {
  %r:2 = affine.parallel (%i, %j) = (max(0, symbol(%n) - 4), 0) to (min(%n, 8), 8) step (2, 1)
      reduce ("addf", "maximumf") -> (f32, f32) {
    // CHECK-NEXT: %x = affine.if affine_set<{{.*}}>(%i, %j)[%n] -> (f32) {
    %x = affine.if #below(%i, %j)[%n] -> f32 {
      %v = affine.load %a[%i, %j] : memref<8x8xf32>
      affine.yield %v : f32
    // CHECK: } else {
    } else {
      affine.yield %zero : f32
    }
    // CHECK: affine.if
    // CHECK-NEXT: affine.store
    // CHECK-NEXT: } {guard}
    affine.if #below(%j, %i)[%n] {
      affine.store %x, %a[%i, %j] : memref<8x8xf32>
    } {guard}
    affine.yield %x, %x : f32, f32
  }
  return
}
