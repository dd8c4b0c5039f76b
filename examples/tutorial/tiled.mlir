// y = a.T @ b, with both tiles loaded for every matmul. docs/timing.md has its time.
!a = memref<8192x4096xbf16>
!b = memref<8192x8192xbf16>
!y = memref<4096x8192xbf16>

func.func @tiled(%a: !a, %b: !b, %y: !y) {
  affine.for %m = 0 to 4096 step 128 {
    affine.for %n = 0 to 8192 step 512 {
      %sum = memref.alloc() : memref<128x512xf32, "psum">
      affine.for %k = 0 to 8192 step 128 {
        %left = memref.alloc() : memref<128x128xbf16, "sbuf">
        %of_a = nki.ap %a [[4096, 128], [1, 128]] offset(%k * 4096 + %m) : !a to memref<128x128xbf16>
        nki.dma_copy dst(%left) src(%of_a)

        %right = memref.alloc() : memref<128x512xbf16, "sbuf">
        %of_b = nki.ap %b [[8192, 128], [1, 512]] offset(%k * 8192 + %n) : !b to memref<128x512xbf16>
        nki.dma_copy dst(%right) src(%of_b)

        nki.nc_matmul dst(%sum) stationary(%left) moving(%right)
      }
      %out = memref.alloc() : memref<128x512xbf16, "sbuf">
      nki.tensor_copy dst(%out) src(%sum)
      %of_y = nki.ap %y [[8192, 128], [1, 512]] offset(%m * 8192 + %n) : !y to memref<128x512xbf16>
      nki.dma_copy dst(%of_y) src(%out)
    }
  }
  return
}
