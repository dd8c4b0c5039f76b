// y = a.T @ b, with a column of a's tiles kept in SBUF while all of b passes by.
!a = memref<8192x4096xbf16>
!b = memref<8192x8192xbf16>
!y = memref<4096x8192xbf16>
!lefts = memref<128x64x128xbf16, "sbuf">
!left = memref<128x128xbf16, "sbuf">
!rights = memref<128x64x512xbf16, "sbuf">
!right = memref<128x512xbf16, "sbuf">

func.func @hoisted(%a: !a, %b: !b, %y: !y) {
  affine.for %m = 0 to 4096 step 128 {
    %lefts = memref.alloc() : !lefts
    affine.for %k = 0 to 64 {
      %left = nki.ap %lefts [[8192, 128], [1, 128]] offset(%k * 128) : !lefts to !left
      %of_a = nki.ap %a [[4096, 128], [1, 128]] offset(%k * 128 * 4096 + %m) : !a to memref<128x128xbf16>
      nki.dma_copy dst(%left) src(%of_a)
    }
    affine.for %n = 0 to 8192 step 512 {
      %rights = memref.alloc() : !rights
      affine.for %k = 0 to 64 {
        %right = nki.ap %rights [[32768, 128], [1, 512]] offset(%k * 512) : !rights to !right
        %of_b = nki.ap %b [[8192, 128], [1, 512]] offset(%k * 128 * 8192 + %n) : !b to memref<128x512xbf16>
        nki.dma_copy dst(%right) src(%of_b)
      }
      %sum = memref.alloc() : memref<128x512xf32, "psum">
      affine.for %k = 0 to 64 {
        %left = nki.ap %lefts [[8192, 128], [1, 128]] offset(%k * 128) : !lefts to !left
        %right = nki.ap %rights [[32768, 128], [1, 512]] offset(%k * 512) : !rights to !right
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
