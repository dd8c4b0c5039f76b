// RUN: %opt %s -p convert-nki-to-penguin --verify-diagnostics

func.func @tags_on_other_partitions(%sum: memref<64x96xf32, "psum">,
    %x: memref<64x2x96xtf32, "sbuf">, %w: memref<64x64xtf32, "sbuf">,
    %t: memref<128x16xui16, "sbuf">) {
  %upper = nki.ap %t [[16, 64], [1, 16]] offset(1024)
    : memref<128x16xui16, "sbuf"> to memref<64x16xui16, "sbuf">
  // expected-error @+1 {{indices that do not line up: tags starts 64 partitions from stationary}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%upper) {compress_ratio = 2}
  return
}

// -----

func.func @leaves_its_parent_view(%x: memref<8x64xf32>, %a: memref<8x8xf32, "sbuf">) {
  %left = memref.subview %x[0, 0] [8, 20] [1, 1]
    : memref<8x64xf32> to memref<8x20xf32, strided<[64, 1]>>
  affine.for %j = 0 to 24 step 8 {
    %part = memref.subview %left[0, %j] [8, 8] [1, 1]
      : memref<8x20xf32, strided<[64, 1]>> to memref<8x8xf32, strided<[64, 1], offset: ?>>
    // expected-error @+1 {{dimension 1 of %left: it reaches [16, 24), expected a range within [0, 20) (at %j = 16)}}
    nki.dma_copy dst(%a) src(%part)
  }
  return
}

// -----

func.func @partition_axis_dropped(%x: memref<8xf32>, %a: memref<8x8xf32, "sbuf">) {
  %row = memref.subview %a[3, 0] [1, 8] [1, 1]
    : memref<8x8xf32, "sbuf"> to memref<8xf32, strided<[1], offset: 24>, "sbuf">
  // expected-error @+1 {{dst must walk consecutive partitions along its first axis}}
  nki.dma_copy dst(%row) src(%x)
  return
}

// -----

func.func @pattern_of_a_strided_view(%x: memref<8x64xf32>, %a: memref<8xf32, "sbuf">) {
  %left = memref.subview %x[0, 0] [8, 20] [1, 1]
    : memref<8x64xf32> to memref<8x20xf32, strided<[64, 1]>>
  // expected-error @+1 {{has a source with shape [8, 20] and steps [64, 1], expected a contiguous one}}
  %column = nki.ap %left [[20, 8]] : memref<8x20xf32, strided<[64, 1]>> to memref<8xf32>
  nki.dma_copy dst(%a) src(%column)
  return
}

// -----

func.func @dynamic_tensor(%x: memref<?xf32>, %a: memref<8xf32, "sbuf">) {
  %head = memref.subview %x[0] [8] [1] : memref<?xf32> to memref<8xf32, strided<[1]>>
  // expected-error @+1 {{uses memref<?xf32>, expected a static shape}}
  nki.dma_copy dst(%a) src(%head)
  return
}

// -----

func.func @pattern_escapes(%x: memref<64xf32>) -> memref<8xf32> {
  // expected-error @+1 {{is used by 'func.return', expected only instructions and views}}
  %every_eighth = nki.ap %x [[8, 8]] : memref<64xf32> to memref<8xf32>
  return %every_eighth : memref<8xf32>
}
