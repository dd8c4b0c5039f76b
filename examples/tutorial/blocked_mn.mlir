// y = a.T @ b in blocks of 2 x 2 tiles, so that b passes by half as often.
// Each of a block's two columns of b is loaded when its turn comes, so that float32 fits too.
!a = memref<8192x4096xbf16>
!b = memref<8192x8192xbf16>
!y = memref<4096x8192xbf16>
!lefts = memref<128x2x64x128xbf16, "sbuf">
!left = memref<128x128xbf16, "sbuf">
!rights = memref<128x64x512xbf16, "sbuf">
!right = memref<128x512xbf16, "sbuf">

func.func @blocked_mn(%a: !a, %b: !b, %y: !y) {
  affine.for %m = 0 to 4096 step 256 {
    %lefts = memref.alloc() : !lefts
    affine.for %i = 0 to 2 {
      affine.for %k = 0 to 64 {
        %left = nki.ap %lefts [[16384, 128], [1, 128]] offset((%i * 64 + %k) * 128) : !lefts to !left
        %of_a = nki.ap %a [[4096, 128], [1, 128]] offset(%k * 128 * 4096 + %m + %i * 128)
          : !a to memref<128x128xbf16>
        nki.dma_copy dst(%left) src(%of_a)
      }
    }
    affine.for %n = 0 to 8192 step 1024 {
      affine.for %j = 0 to 2 {
        %rights = memref.alloc() : !rights
        affine.for %k = 0 to 64 {
          %right = nki.ap %rights [[32768, 128], [1, 512]] offset(%k * 512) : !rights to !right
          %of_b = nki.ap %b [[8192, 128], [1, 512]] offset(%k * 128 * 8192 + %n + %j * 512)
            : !b to memref<128x512xbf16>
          nki.dma_copy dst(%right) src(%of_b)
        }
        affine.for %i = 0 to 2 {
          %sum = memref.alloc() : memref<128x512xf32, "psum">
          affine.for %k = 0 to 64 {
            %left = nki.ap %lefts [[16384, 128], [1, 128]] offset((%i * 64 + %k) * 128) : !lefts to !left
            %right = nki.ap %rights [[32768, 128], [1, 512]] offset(%k * 512) : !rights to !right
            nki.nc_matmul dst(%sum) stationary(%left) moving(%right)
          }
          %out = memref.alloc() : memref<128x512xbf16, "sbuf">
          nki.tensor_copy dst(%out) src(%sum)
          %of_y = nki.ap %y [[8192, 128], [1, 512]] offset((%m + %i * 128) * 8192 + %n + %j * 512)
            : !y to memref<128x512xbf16>
          nki.dma_copy dst(%of_y) src(%out)
        }
      }
    }
  }
  return
}
