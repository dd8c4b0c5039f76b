// y = weights * x, for MiniLM's first feed-forward output and 4,096 tokens. See minilm_modes.py.
func.func @layer(%weights: memref<384x1536xbf16>, %x: memref<1536x4096xbf16>,
                 %y: memref<384x4096xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%y : memref<384x4096xf32>)
  linalg.matmul ins(%weights, %x : memref<384x1536xbf16>, memref<1536x4096xbf16>)
                outs(%y : memref<384x4096xf32>)
  return
}
