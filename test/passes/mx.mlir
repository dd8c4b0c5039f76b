// RUN: %opt %s -p convert-nki-to-penguin | %opt | filecheck %s --check-prefix=PENGUIN
// RUN: %generic %s -p lower-to-bir | %opt | filecheck %s --check-prefix=BIR
// RUN: %opt %s -p lower-to-pe | filecheck %s --check-prefix=PE

// PENGUIN: tilewright.arch = "trn3"
// PENGUIN:      penguin.quantize_mx {engine = "vector"}
// PENGUIN-NEXT:   partition_indices(p < 64) scale_indices(s < 60) free_indices(f < 16) src_indices(e < 64)
// PENGUIN-NEXT:   dst(%data[p, f]
// PENGUIN-NEXT:   src(%x[p, e]
// PENGUIN-NEXT:   dst_scale(%scales[s + 4, f]
// PENGUIN:      penguin.matmul_mx
// PENGUIN:        rhs(%bytes[k, m] as vector<4xf4E2M1FN>
// PENGUIN-NEXT:   lhs_scale(%scales[s + 4, n]
// PENGUIN-NEXT:   rhs_scale(%scales[t, m]

// BIR:      bir.quantize_mx {engine = "DVE"}
// BIR:        dst_scale(%scales[64] {{\[\[}}16, 60], [1, 16]]
// BIR:      bir.matmult_mx
// BIR-NEXT:   accumulation_flag(start: %k == 0, stop: %k == 2)
// BIR:        weights_scale(%scales[0] {{\[\[}}16, 64], [1, 16]]

// The weights and their scales stay in the array, and the load ends at the last scale.
// PE:      pe.load_scales
// PE-NEXT:   weights_scale(%scales[0] {{\[\[}}16, 36], [1, 16]]
// PE-NEXT: pe.load_weights
// PE:      affine.for
// PE-NEXT:   pe.matmult_mx {{.*}}weights_type = vector<4xf4E2M1FN>
func.func @shared_scales(%x: memref<64x64xbf16, "sbuf">, %bytes: memref<64x32xui8, "sbuf">,
                         %scales: memref<64x16xf8E8M0FNU, "sbuf">) {
  %data = memref.alloc() : memref<64x16xvector<4xf8E4M3FN>, "sbuf">
  %from_4 = nki.ap %scales [[16, 60], [1, 16]] offset(64)
    : memref<64x16xf8E8M0FNU, "sbuf"> to memref<60x16xf8E8M0FNU, "sbuf">
  nki.quantize_mx dst(%data) src(%x) dst_scale(%from_4)
  %weights = nki.ap %bytes [[16, 64], [1, 16]]
    : memref<64x32xui8, "sbuf"> to memref<64x16xvector<4xf4E2M1FN>, "sbuf">
  %sum = memref.alloc() : memref<16x16xbf16, "psum">
  affine.for %k = 0 to 3 {
    nki.nc_matmul_mx dst(%sum) stationary(%weights) moving(%data)
        stationary_scale(%scales) moving_scale(%from_4)
  }
  return
}
