// RUN: %opt %s -p 'lower-to-bir{schedule=false}' --verify-diagnostics | filecheck %s

// The loops stay rolled, and each iteration holds one part of the tile.
// CHECK-LABEL: @saved
// CHECK:      %all_spill = memref.alloc() : memref<128x65536xf32>
// CHECK:      affine.for %[[I:.*]] = 0 to 16
// CHECK-NEXT:   memref.alloc() {{.*}} : memref<128x4096xf32, "sbuf">
// CHECK:        bir.dma_copy {engine = "DMA", tilewright.rewrite = "spill"}
// CHECK:          dst(%all_spill[%[[I]] * 4096] {{\[\[}}65536, 128], [1, 4096]]
// CHECK:      affine.for %[[J:.*]] = 0 to 16
// CHECK:          src(%all_spill[%[[J]] * 4096]
func.func @saved(%y: memref<128x4096xf32>) {
  // expected-warning @+2 {{they are spilled, which costs 67.1 MB of HBM traffic and 182 us of DMA}}
  // expected-note @+1 {{%all takes 262144 bytes per partition}}
  %all = memref.alloc() : memref<128x65536xf32, "sbuf">
  affine.for %i = 0 to 16 {
    bir.memset {engine = "DVE", value = 1.0} dst(%all[%i * 4096] [[65536, 128], [1, 4096]])
  }
  affine.for %j = 0 to 16 {
    bir.dma_copy {engine = "DMA"} src(%all[%j * 4096] [[65536, 128], [1, 4096]])
      dst(%y[0] [[4096, 128], [1, 4096]])
  }
  return
}

// -----

func.func @fixed() {
  // expected-note @+2 {{%a is not spilled, since it has an address}}
  // expected-note @+1 {{%a takes 131072 bytes per partition}}
  %a = memref.alloc() {tilewright.address = 0} : memref<128x32768xf32, "sbuf">
  // expected-error @+2 {{spilling cannot make room}}
  // expected-note @+1 {{%b takes 131072 bytes per partition}}
  %b = memref.alloc() : memref<128x32768xf32, "sbuf">
  nki.memset dst(%a) {value = 1.0}
  nki.tensor_copy dst(%b) src(%a)
  return
}
