// RUN: %opt %s -p 'lower-to-bir{rewrite=false schedule=false}' --verify-diagnostics | filecheck %s
// RUN: %opt %s -p 'lower-to-bir{buffers=1 rewrite=false schedule=false}' --verify-diagnostics | filecheck %s --check-prefix=SINGLE

// Tiles are aligned, and PSUM goes by whole banks. Arguments are tiles too.
// CHECK-LABEL: @aligned
// CHECK-SAME: %given: memref<128x3xi8, "sbuf"> {tilewright.address = 0 : i64}
func.func @aligned(%given: memref<128x3xi8, "sbuf">) {
  // CHECK: %a = memref.alloc() {tilewright.address = 8 : i64}
  %a = memref.alloc() : memref<128x3xf32, "sbuf">
  // CHECK: %b = memref.alloc() {alignment = 256 : i64, tilewright.address = 256 : i64}
  %b = memref.alloc() {alignment = 256} : memref<128x3xf32, "sbuf">
  // CHECK: %p = memref.alloc() {tilewright.address = 0 : i64}
  %p = memref.alloc() : memref<128x3xf32, "psum">
  // CHECK: %q = memref.alloc() {tilewright.address = 2048 : i64}
  %q = memref.alloc() : memref<128x3xf32, "psum">
  nki.tensor_copy dst(%a) src(%given)
  nki.tensor_copy dst(%b) src(%a)
  nki.tensor_copy dst(%p) src(%a)
  nki.tensor_copy dst(%q) src(%p)
  return
}

// -----

// A live range starts at the first write, and a whole overwrite starts a new one.
// CHECK-LABEL: @shared
// CHECK-COUNT-2: {tilewright.address = 0 : i64}
func.func @shared(%x: memref<128x40000xf32>) {
  %a = memref.alloc() : memref<128x40000xf32, "sbuf">
  %b = memref.alloc() : memref<128x40000xf32, "sbuf">
  affine.for %i = 0 to 4 {
    nki.dma_copy dst(%a) src(%x)
    nki.dma_copy dst(%x) src(%a)
    nki.dma_copy dst(%b) src(%x)
    nki.dma_copy dst(%x) src(%b)
  }
  return
}

// -----

// CHECK-LABEL: @buffers
// SINGLE-LABEL: @buffers
func.func @buffers(%x: memref<128x4096xf32>, %y: memref<128x512xf32>) {
  // CHECK: %outside = memref.alloc() {tilewright.address = 49152 : i64}
  %outside = memref.alloc() : memref<128x4096xf32, "sbuf">
  affine.for %i = 0 to 64 {
    nki.dma_copy dst(%outside) src(%x)
    // CHECK: %large = memref.alloc() {tilewright.address = [0 : i64, 16384 : i64]}
    // SINGLE: %large = memref.alloc() {tilewright.address = 16384 : i64}
    %large = memref.alloc() : memref<128x4096xf32, "sbuf">
    nki.dma_copy dst(%large) src(%x)
    // Its DMA is too quick to hide its start-up.
    // CHECK: %small = memref.alloc() {tilewright.address = [32768 : i64, 34816 : i64, 36864 : i64, 38912 : i64, 40960 : i64, 43008 : i64, 45056 : i64, 47104 : i64]}
    %small = memref.alloc() : memref<128x512xf32, "sbuf">
    nki.dma_copy dst(%small) src(%y)
    // CHECK: %pinned = memref.alloc() {tilewright.address = [0 : i64, 2048 : i64, 4096 : i64], tilewright.buffers = 3
    // SINGLE: %pinned = memref.alloc() {tilewright.address = [0 : i64, 2048 : i64, 4096 : i64]
    %pinned = memref.alloc() {tilewright.buffers = 3} : memref<128x512xf32, "psum">
    nki.tensor_copy dst(%pinned) src(%small)
  }
  return
}

// -----

// There is room for one more buffer, and the inner loop's tile gets it.
// CHECK-LABEL: @deepest_first
func.func @deepest_first(%x: memref<128x16000xf32>) {
  affine.for %i = 0 to 4 {
    // CHECK: %outer = memref.alloc() {tilewright.address = 0 : i64}
    %outer = memref.alloc() : memref<128x16000xf32, "sbuf">
    nki.dma_copy dst(%outer) src(%x)
    affine.for %j = 0 to 4 {
      // CHECK: %inner = memref.alloc() {tilewright.address = [64000 : i64, 128000 : i64]}
      %inner = memref.alloc() : memref<128x16000xf32, "sbuf">
      nki.tensor_copy dst(%inner) src(%outer)
    }
  }
  return
}

// -----

// A given address stays, and the other tiles keep clear of it. Partitions keep tiles apart too.
// CHECK-LABEL: @manual
func.func @manual() {
  // CHECK: %free = memref.alloc() {tilewright.address = 1088 : i64}
  %free = memref.alloc() : memref<64x256xf32, "sbuf">
  // CHECK: %low = memref.alloc() {tilewright.address = 64 : i64}
  %low = memref.alloc() {tilewright.address = 64} : memref<64x256xf32, "sbuf">
  %high = memref.alloc() {tilewright.address = 64, tilewright.partition = 64} : memref<64x256xf32, "sbuf">
  nki.memset dst(%low) {value = 1.0}
  nki.memset dst(%high) {value = 2.0}
  nki.tensor_tensor dst(%free) data1(%low) data2(%high) {op = "add"}
  return
}

// -----

// A start clears four banks for this result of three, so the fourth is not given away.
// CHECK-LABEL: @zero_region
// CHECK: %next = memref.alloc() {tilewright.address = 8192 : i64}
module attributes {tilewright.arch = "trn3"} {
  func.func @zero_region(%w: memref<128x128xbf16, "sbuf">, %x: memref<128x1536xbf16, "sbuf">) {
    %sum = memref.alloc() : memref<128x1536xf32, "psum">
    %next = memref.alloc() : memref<128x128xf32, "psum">
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
    nki.nc_matmul dst(%next) stationary(%w) moving(%w)
    nki.tensor_copy dst(%x) src(%sum)
    return
  }
}

// -----

// The previous iteration's tile is still live, so even with buffers=1 there are two.
// SINGLE-LABEL: @prefetch
// SINGLE: %next = memref.alloc() {tilewright.address = [{{[0-9]+}} : i64, {{[0-9]+}} : i64]}
func.func @prefetch(%x: memref<128x64xf32>, %first: memref<128x64xf32, "sbuf">) {
  %last = affine.for %i = 0 to 4 iter_args(%current = %first) -> memref<128x64xf32, "sbuf"> {
    %next = memref.alloc() : memref<128x64xf32, "sbuf">
    nki.dma_copy dst(%next) src(%x)
    nki.dma_copy dst(%x) src(%current)
    affine.yield %next : memref<128x64xf32, "sbuf">
  }
  return
}

// -----

func.func @kept_for_a_while(%first: memref<128x64xf32, "sbuf">, %keep: i1) {
  %last = affine.for %i = 0 to 4 iter_args(%old = %first) -> memref<128x64xf32, "sbuf"> {
    // expected-warning @+1 {{%new gets no address}}
    %new = memref.alloc() : memref<128x64xf32, "sbuf">
    nki.tensor_copy dst(%new) src(%old)
    %chosen = arith.select %keep, %old, %new : memref<128x64xf32, "sbuf">
    affine.yield %chosen : memref<128x64xf32, "sbuf">
  }
  return
}

// -----

func.func private @recursive(%x: memref<128x64xf32>, %again: i1) {
  // expected-warning @+1 {{%kept gets no address}}
  %kept = memref.alloc() : memref<128x64xf32, "sbuf">
  nki.dma_copy dst(%kept) src(%x)
  scf.if %again {
    %false = arith.constant false
    func.call @recursive(%x, %false) : (memref<128x64xf32>, i1) -> ()
  }
  nki.dma_copy dst(%x) src(%kept)
  return
}

func.func @caller(%x: memref<128x64xf32>, %again: i1) {
  func.call @recursive(%x, %again) : (memref<128x64xf32>, i1) -> ()
  return
}

func.func @calls_only_itself(%x: memref<128x64xf32>, %again: i1) {
  // expected-warning @+1 {{%kept gets no address}}
  %kept = memref.alloc() : memref<128x64xf32, "sbuf">
  nki.dma_copy dst(%kept) src(%x)
  scf.if %again {
    %false = arith.constant false
    func.call @calls_only_itself(%x, %false) : (memref<128x64xf32>, i1) -> ()
  }
  nki.dma_copy dst(%x) src(%kept)
  return
}

func.func @jumps(%x: memref<128x64xf32>, %again: i1) {
  // expected-warning @+1 {{%kept gets no address}}
  %kept = memref.alloc() : memref<128x64xf32, "sbuf">
  nki.dma_copy dst(%kept) src(%x)
  cf.br ^loop
^loop:
  nki.dma_copy dst(%x) src(%kept)
  cf.cond_br %again, ^loop, ^end
^end:
  return
}
