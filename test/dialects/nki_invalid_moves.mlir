// RUN: %opt %s --verify-diagnostics

func.func @dma_from_psum(%a: memref<128x64xf32>, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{src is in PSUM, expected HBM or SBUF}}
  nki.dma_copy dst(%a) src(%b)
  return
}

// -----

func.func @dma_sizes_differ(%a: memref<128x64xf32, "sbuf">, %b: memref<128x32xf32>) {
  // expected-error @+1 {{src has 4096 elements (shape [128, 32]), expected 8192}}
  nki.dma_copy dst(%a) src(%b)
  return
}

// -----

func.func @dma_of_doubles(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf64>) {
  // expected-error @+1 {{src is f64, expected a float of at most 32 bits}}
  nki.dma_copy dst(%a) src(%b)
  return
}

// -----

func.func @dynamic_shape(%a: memref<128x64xf32, "sbuf">, %b: memref<?x64xf32>) {
  // expected-error @+1 {{expected a static shape}}
  nki.dma_copy dst(%a) src(%b)
  return
}

// -----

func.func @unknown_memory(%a: memref<128x64xf32, "sram">, %b: memref<128x64xf32>) {
  // expected-error @+1 {{uses the memory space "sram"}}
  nki.dma_copy dst(%a) src(%b)
  return
}

// -----

func.func @copy_from_hbm(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32>) {
  // expected-error @+1 {{src is in HBM, expected SBUF or PSUM}}
  nki.tensor_copy dst(%a) src(%b)
  return
}

// -----

func.func @copy_across_partitions(%a: memref<128x64xf32, "sbuf">, %b: memref<64x128xf32, "sbuf">) {
  // expected-error @+1 {{src has 64 partitions of 128 elements, expected 128 of 64}}
  nki.tensor_copy dst(%a) src(%b)
  return
}

// -----

func.func @gpsimd_on_psum(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{is on the engine 'gpsimd', expected vector or scalar}}
  nki.tensor_copy dst(%a) src(%b) {engine = "gpsimd"}
  return
}

// -----

module attributes {tilewright.arch = "trn1"} {
  func.func @scalar_copy_on_trn1(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
    // expected-error @+1 {{is on the engine 'scalar', expected vector for these operands on trn1}}
    nki.tensor_copy dst(%a) src(%b) {engine = "scalar"}
    return
  }
}

// -----

func.func @memset_of_hbm(%a: memref<128x64xf32>) {
  // expected-error @+1 {{dst is in HBM, expected SBUF or PSUM}}
  nki.memset dst(%a) {value = 0.0}
  return
}

// -----

func.func @memset_too_wide(%a: memref<1x8192xbf16, "psum">) {
  // expected-error @+1 {{dst has free size 8192, expected at most 4096 in PSUM}}
  nki.memset dst(%a) {value = 0.0}
  return
}

// -----

func.func @memset_overflows(%a: memref<4x4xui8, "sbuf">) {
  // expected-error @+1 {{value is 256, expected an integer from 0 to 255 for ui8}}
  nki.memset dst(%a) {value = 256}
  return
}

// -----

func.func @both_inputs_in_psum(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{has both inputs in PSUM}}
  nki.tensor_tensor dst(%a) data1(%b) data2(%b) {op = "add"}
  return
}

// -----

func.func @unknown_operator(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{did you mean 'multiply'?}}
  nki.tensor_tensor dst(%a) data1(%a) data2(%a) {op = "multipy"}
  return
}

// -----

func.func @bits_of_floats(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{expected one integer type for bitwise_or}}
  nki.tensor_tensor dst(%a) data1(%a) data2(%a) {op = "bitwise_or"}
  return
}

// -----

func.func @pattern_skips_partitions(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{the step is 128, expected 64}}
  %v = nki.ap %a [[128, 64], [1, 64]] : memref<128x64xf32, "sbuf"> to memref<64x64xf32, "sbuf">
  return
}

// -----

func.func @pattern_of_another_shape(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{has a result of shape [128, 64], expected the pattern's counts, [128, 8]}}
  %v = nki.ap %a [[64, 128], [1, 8]] : memref<128x64xf32, "sbuf"> to memref<128x64xf32, "sbuf">
  return
}

// -----

func.func @pattern_with_no_elements(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{counts of at least 1}}
  %v = nki.ap %a [[64, 128], [1, 0]] : memref<128x64xf32, "sbuf"> to memref<128x0xf32, "sbuf">
  return
}

// -----

func.func @pattern_changes_memory(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{has a result in HBM, expected SBUF}}
  %v = nki.ap %a [[64, 128], [1, 64]] : memref<128x64xf32, "sbuf"> to memref<128x64xf32>
  return
}

// -----

func.func @pattern_splits_an_element(%a: memref<8x3xi8, "sbuf">) {
  // expected-error @+1 {{cannot view 3 bytes of i8 as f32}}
  %v = nki.ap %a [[1, 8]] : memref<8x3xi8, "sbuf"> to memref<8xf32, "sbuf">
  return
}

// -----

func.func @unused_tile_too_tall() {
  // expected-error @+1 {{has 129 partitions, expected at most 128}}
  %a = memref.alloc() : memref<129x4xf32, "sbuf">
  return
}

// -----

func.func @operands_out_of_order(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32>) {
  // expected-error @+1 {{Expected 'dst'}}
  nki.dma_copy src(%b) dst(%a)
  return
}

// -----

func.func @undefined_operand(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{%b is not defined above}}
  nki.dma_copy dst(%a) src(%b)
  return
}
