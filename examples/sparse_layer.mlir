// y[384, 1024] = w[2048, 384].T @ x[2048, 1024], for 4:16 weights in the contiguous layout.
// %values and %tags are what `tilewright-pack --ratio 4` makes of w.
func.func @sparse_layer(%x: memref<2048x1024xf32>, %values: memref<512x384xf32>,
                        %tags: memref<512x96xui16>, %y: memref<384x1024xf32>) {
  affine.for %n = 0 to 1024 step 512 {
    // One column block of x stays in SBUF, as [partition, K tile, lane, column].
    %block = memref.alloc() : memref<128x4x4x512xtf32, "sbuf">
    affine.for %k = 0 to 4 {
      // Lane l of partition 32q + g holds row 16g + 4q + l of the K tile: one DMA per quadrant.
      affine.for %q = 0 to 4 {
        %rows = nki.ap %x [[16384, 32], [1024, 4], [1, 512]] offset((%k * 512 + %q * 4) * 1024 + %n)
          : memref<2048x1024xf32> to memref<32x4x512xf32>
        %quadrant = nki.ap %block [[8192, 32], [512, 4], [1, 512]] offset(%q * 32 * 8192 + %k * 2048)
          : memref<128x4x4x512xtf32, "sbuf"> to memref<32x4x512xtf32, "sbuf">
        nki.dma_copy dst(%quadrant) src(%rows)
      }
    }

    affine.for %m = 0 to 384 step 128 {
      %word = affine.apply affine_map<(m) -> (m floordiv 4)>(%m)
      %sum = memref.alloc() : memref<128x512xf32, "psum">
      affine.for %k = 0 to 4 {
        %row = affine.apply affine_map<(k) -> (k * 128)>(%k)
        %w = memref.alloc() : memref<128x128xtf32, "sbuf">
        %w_tile = memref.subview %values[%row, %m] [128, 128] [1, 1]
          : memref<512x384xf32> to memref<128x128xf32, strided<[384, 1], offset: ?>>
        nki.dma_copy dst(%w) src(%w_tile)

        %t = memref.alloc() : memref<128x32xui16, "sbuf">
        %t_tile = memref.subview %tags[%row, %word] [128, 32] [1, 1]
          : memref<512x96xui16> to memref<128x32xui16, strided<[96, 1], offset: ?>>
        nki.dma_copy dst(%t) src(%t_tile)

        %moving = memref.subview %block[0, %k, 0, 0] [128, 1, 4, 512] [1, 1, 1, 1]
          : memref<128x4x4x512xtf32, "sbuf">
          to memref<128x4x512xtf32, strided<[8192, 512, 1], offset: ?>, "sbuf">
        // The first K tile overwrites %sum, and the others add onto it.
        nki.nc_matmul_sparse dst(%sum) moving(%moving) stationary(%w) tags(%t) {compress_ratio = 4}
      }

      %out = memref.alloc() : memref<128x512xf32, "sbuf">
      nki.tensor_copy dst(%out) src(%sum)
      %y_tile = memref.subview %y[%m, %n] [128, 512] [1, 1]
        : memref<384x1024xf32> to memref<128x512xf32, strided<[1024, 1], offset: ?>>
      nki.dma_copy dst(%y_tile) src(%out)
    }
  }
  return
}
