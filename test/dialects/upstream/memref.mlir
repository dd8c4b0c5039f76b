// RUN: %opt %s | %generic | %opt | filecheck %s

// CHECK: memref.global "private" constant @table : memref<2xf32> = dense<[1.000000e+00, 2.000000e+00]> {alignment = 16 : i64}
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]> {alignment = 16}
// CHECK-NEXT: memref.global @scratch : memref<2xf32> = uninitialized
memref.global @scratch : memref<2xf32> = uninitialized
// CHECK-NEXT: memref.global @elsewhere : memref<2xf32>{{$}}
memref.global @elsewhere : memref<2xf32>
// CHECK-NEXT: memref.global @large : memref<2048x1024xbf16> = dense<1.500000e+00>
memref.global @large : memref<2048x1024xbf16> = dense<1.5>
// CHECK-NEXT: memref.global @signed_zeros : memref<2xf32> = dense<[0.000000e+00, -0.000000e+00]>
memref.global @signed_zeros : memref<2xf32> = dense<[0.0, -0.0]>

// CHECK-LABEL: @views
func.func @views(%a: memref<4x8xf32>, %b: memref<?x8xf32>, %shape: memref<1xindex>, %i: index, %x: f32) {
  // CHECK-NEXT: %any = memref.cast %a : memref<4x8xf32> to memref<*xf32>
  %any = memref.cast %a : memref<4x8xf32> to memref<*xf32>
  // CHECK-NEXT: memref.copy %a, %b : memref<4x8xf32> to memref<?x8xf32>
  memref.copy %a, %b : memref<4x8xf32> to memref<?x8xf32>
  // CHECK-NEXT: memref.memory_space_cast %a : memref<4x8xf32> to memref<4x8xf32, 1 : i64>
  %far = memref.memory_space_cast %a : memref<4x8xf32> to memref<4x8xf32, 1>
  // CHECK-NEXT: memref.rank %b : memref<?x8xf32>
  %rank = memref.rank %b : memref<?x8xf32>
  // CHECK-NEXT: memref.extract_aligned_pointer_as_index %a : memref<4x8xf32> -> index
  %address = memref.extract_aligned_pointer_as_index %a : memref<4x8xf32> -> index
  // CHECK-NEXT: memref.transpose %a (d0, d1) -> (d1, d0) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
  %flipped = memref.transpose %a (i, j) -> (j, i) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
  // CHECK-NEXT: memref.reshape %a(%shape) : (memref<4x8xf32>, memref<1xindex>) -> memref<32xf32>
  %flat = memref.reshape %a(%shape) : (memref<4x8xf32>, memref<1xindex>) -> memref<32xf32>
  // CHECK-NEXT: memref.atomic_rmw maximumf %x, %a[%i, %i] : (f32, memref<4x8xf32>) -> f32
  %old = memref.atomic_rmw maximumf %x, %a[%i, %i] : (f32, memref<4x8xf32>) -> f32
  // CHECK-NEXT: memref.prefetch %a[%i, %i], write, locality<1>, data : memref<4x8xf32>
  memref.prefetch %a[%i, %i], write, locality<1>, data : memref<4x8xf32>
  // CHECK-NEXT: memref.load %a[%i, %i] {from = "a"} : memref<4x8xf32>
  %v = memref.load %a[%i, %i] {from = "a"} : memref<4x8xf32>
  // CHECK-NEXT: memref.alloca() {name = "sum", alignment = 8 : i64} : memref<f32>
  %sum = memref.alloca() {alignment = 8, name = "sum"} : memref<f32>
  // CHECK-NEXT: memref.alloc() {name = "B"} : memref<4xf32>
  %named = memref.alloc() {name = "B"} : memref<4xf32>
  // CHECK-NEXT: %t = bufferization.to_tensor %flipped restrict : memref<8x4xf32, strided<[1, 8]>> to tensor<8x4xf32>
  %t = bufferization.to_tensor %flipped restrict : memref<8x4xf32, strided<[1, 8]>> to tensor<8x4xf32>
  // CHECK-NEXT: bufferization.to_buffer %t read_only : tensor<8x4xf32> to memref<8x4xf32, strided<[?, ?], offset: ?>>
  %back = bufferization.to_buffer %t read_only : tensor<8x4xf32> to memref<8x4xf32, strided<[?, ?], offset: ?>>
  return
}

// CHECK-LABEL: @transfers
func.func @transfers(%a: memref<6xf32>, %near: memref<6xf32, 1>, %tag: memref<1xi32>, %any: memref<*xf32>, %n: index) {
  // CHECK-NEXT: memref.dma_start %a[%n], %near[%n], %n, %tag[%n], %n, %n :
  memref.dma_start %a[%n], %near[%n], %n, %tag[%n], %n, %n : memref<6xf32>, memref<6xf32, 1>, memref<1xi32>
  // CHECK-NEXT: memref.dma_wait %tag[%n], %n : memref<1xi32>
  memref.dma_wait %tag[%n], %n : memref<1xi32>
  // CHECK-NEXT: affine.dma_start %a[symbol(%n) + 1], %near[0], %tag[0], %n :
  affine.dma_start %a[symbol(%n) + 1], %near[0], %tag[0], %n : memref<6xf32>, memref<6xf32, 1>, memref<1xi32>
  // CHECK-NEXT: affine.dma_wait %tag[0], %n : memref<1xi32>
  affine.dma_wait %tag[0], %n : memref<1xi32>
  // An identity map and the memory space 0 make no other type.
  // CHECK-NEXT: memref.copy %any, %a : memref<*xf32> to memref<6xf32>
  memref.copy %any, %a : memref<*xf32> to memref<6xf32, affine_map<(i) -> (i)>, 0>
  // CHECK-NEXT: memref.realloc %a(%n) : memref<6xf32> to memref<?xf32>
  %larger = memref.realloc %a(%n) : memref<6xf32> to memref<?xf32>
  // CHECK-NEXT: memref.distinct_objects %a, %larger : memref<6xf32>, memref<?xf32>
  %p, %q = memref.distinct_objects %a, %larger : memref<6xf32>, memref<?xf32>
  // CHECK-NEXT: memref.generic_atomic_rmw %p[%n] : memref<6xf32> {
  %same = memref.generic_atomic_rmw %p[%n] : memref<6xf32> {
  ^bb0(%old: f32):
    memref.atomic_yield %old : f32
  }
  return
}
