// RUN: %opt %s -p convert-nki-to-penguin,convert-penguin-to-bir,bir-rewrite | filecheck %s

// CHECK-LABEL: @invariant
// CHECK:      bir.dma_copy {engine = "DMA", tilewright.rewrite = "hoisted"}
// CHECK:      affine.for
// CHECK-NEXT: affine.for
// CHECK-NEXT: bir.tensor_tensor
func.func @invariant(%x: memref<128x512xf32>, %sum: memref<128x512xf32, "sbuf">) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      %t = memref.alloc() : memref<128x512xf32, "sbuf">
      nki.dma_copy dst(%t) src(%x)
      nki.tensor_tensor dst(%sum) data1(%sum) data2(%t) {op = "add"}
    }
  }
  return
}

// -----

// The caller may give one array for %x and %y.
// CHECK-LABEL: @source_may_change
// CHECK-NOT:  bir.dma_copy
// CHECK:      affine.for
func.func @source_may_change(%x: memref<128x512xf32>, %y: memref<128x512xf32>) {
  affine.for %i = 0 to 4 {
    %t = memref.alloc() : memref<128x512xf32, "sbuf">
    %u = memref.alloc() : memref<128x512xf32, "sbuf">
    nki.dma_copy dst(%t) src(%x)
    nki.tensor_tensor dst(%u) data1(%t) data2(%t) {op = "add"}
    nki.dma_copy dst(%y) src(%u)
  }
  return
}

// -----

// The third load follows a store, and stays.
// CHECK-LABEL: @repeated
// CHECK:     bir.dma_copy {engine = "DMA", tilewright.rewrite = "shared"}
// CHECK-NOT: bir.dma_copy
// CHECK:     data2(%a[
// CHECK:     dst(%x[
// CHECK:     dst(%c[
func.func @repeated(%x: memref<128x512xf32>, %sum: memref<128x512xf32, "sbuf">) {
  %a = memref.alloc() : memref<128x512xf32, "sbuf">
  %b = memref.alloc() : memref<128x512xf32, "sbuf">
  %c = memref.alloc() : memref<128x512xf32, "sbuf">
  nki.dma_copy dst(%a) src(%x)
  nki.dma_copy dst(%b) src(%x)
  nki.tensor_tensor dst(%sum) data1(%a) data2(%b) {op = "add"}
  nki.dma_copy dst(%x) src(%sum)
  nki.dma_copy dst(%c) src(%x)
  return
}

// -----

// Keeping %t would leave no room for %big.
// CHECK-LABEL: @no_room
// CHECK-NOT:  tilewright.rewrite
func.func @no_room(%x: memref<128x30000xf32>, %y: memref<128x30000xbf16>) {
  affine.for %i = 0 to 4 {
    %t = memref.alloc() : memref<128x30000xf32, "sbuf">
    nki.dma_copy dst(%t) src(%x)
    nki.dma_copy dst(%y) src(%t)
    %big = memref.alloc() : memref<128x30000xf32, "sbuf">
    nki.memset dst(%big) {value = 0.0}
  }
  return
}

// -----

// Neither a named engine nor integers move.
// CHECK-LABEL: @balanced
// CHECK: bir.tensor_tensor {engine = "DVE"
// CHECK: bir.tensor_copy {engine = "DVE", tilewright.keeps_engine}
// CHECK: bir.tensor_copy {engine = "DVE"}
// CHECK: bir.tensor_copy {engine = "Activation", tilewright.rewrite = "moved"}
func.func @balanced(%a: memref<128x512xf32, "sbuf">, %b: memref<128x512xf32, "sbuf">,
                    %n: memref<128x512xi32, "sbuf">) {
  nki.tensor_tensor dst(%a) data1(%a) data2(%b) {op = "add"}
  nki.tensor_copy dst(%b) src(%a) {engine = "vector"}
  nki.tensor_copy dst(%n) src(%a)
  nki.tensor_copy dst(%b) src(%a)
  return
}

// -----

// On trn1, Scalar copies with an activation.
// CHECK-LABEL: @older_chip
// CHECK: bir.activation {engine = "Activation", op = "copy"{{.*}}tilewright.rewrite = "moved"}
module attributes {tilewright.arch = "trn1"} {
  func.func @older_chip(%a: memref<128x512xf32, "sbuf">, %b: memref<128x512xf32, "sbuf">) {
    nki.tensor_tensor dst(%a) data1(%a) data2(%b) {op = "add"}
    nki.tensor_copy dst(%b) src(%a)
    return
  }
}

// -----

// CHECK-LABEL: @turned_off
// CHECK-NOT: tilewright.rewrite
module attributes {tilewright.no_rewrites} {
  func.func @turned_off(%a: memref<128x512xf32, "sbuf">, %b: memref<128x512xf32, "sbuf">) {
    nki.tensor_tensor dst(%a) data1(%a) data2(%b) {op = "add"}
    nki.tensor_copy dst(%b) src(%a)
    return
  }
}

// -----

// The second loop's iterations overlap, so it stays.
// CHECK-LABEL: @vectorized
// CHECK-NOT:  affine.for
// CHECK:      memref.alloc() : memref<128x32xf32, "sbuf">
// CHECK-NEXT: bir.tensor_copy {{.*}}tilewright.rewrite = "vectorized"
// CHECK:      bir.tensor_tensor {{.*}}tilewright.rewrite = "vectorized"
// CHECK:      affine.for
// CHECK-NOT:  "vectorized"
func.func @vectorized(%a: memref<128x64xf32, "sbuf">) {
  affine.for %i = 0 to 32 step 4 {
    %t = memref.alloc() : memref<128x4xf32, "sbuf">
    %v = memref.subview %a[0, %i] [128, 4] [1, 1] : memref<128x64xf32, "sbuf"> to memref<128x4xf32, strided<[64, 1], offset: ?>, "sbuf">
    nki.tensor_copy dst(%t) src(%v) {engine = "vector"}
    nki.tensor_tensor dst(%v) data1(%t) data2(%t) {op = "add"}
  } {tilewright.range = "affine"}
  affine.for %i = 0 to 32 step 2 {
    %v = memref.subview %a[0, %i] [128, 4] [1, 1] : memref<128x64xf32, "sbuf"> to memref<128x4xf32, strided<[64, 1], offset: ?>, "sbuf">
    nki.tensor_tensor dst(%v) data1(%v) data2(%v) {op = "add"}
  } {tilewright.range = "affine"}
  return
}
