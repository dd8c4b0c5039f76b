// y = a.T @ b in blocks of 16 x 2 x 8 tiles along M, N and K, with a strip of y summed in SBUF.
// In float32, only half as many tiles of a fit. That moves the same elements:
//   sed 's/bf16/f32/g; s/2048/1024/g; s/16384/8192/g'
!a = memref<8192x4096xbf16>
!b = memref<8192x8192xbf16>
!y = memref<4096x8192xbf16>
!lefts = memref<128x8x2048xbf16, "sbuf">
!rights = memref<128x8x1024xbf16, "sbuf">
!sums = memref<128x32x1024xbf16, "sbuf">

func.func @blocked_mnk(%a: !a, %b: !b, %y: !y) {
  affine.for %n = 0 to 8192 step 1024 {
    %sums = memref.alloc() : !sums
    nki.memset dst(%sums) {value = 0.0}
    affine.for %k = 0 to 8192 step 1024 {
      %rights = memref.alloc() : !rights
      affine.for %t = 0 to 8 {
        %row = nki.ap %rights [[8192, 128], [1, 1024]] offset(%t * 1024)
          : !rights to memref<128x1024xbf16, "sbuf">
        %of_b = nki.ap %b [[8192, 128], [1, 1024]] offset((%k + %t * 128) * 8192 + %n)
          : !b to memref<128x1024xbf16>
        nki.dma_copy dst(%row) src(%of_b)
      }
      affine.for %m = 0 to 4096 step 2048 {
        %lefts = memref.alloc() : !lefts
        affine.for %t = 0 to 8 {
          %row = nki.ap %lefts [[16384, 128], [1, 2048]] offset(%t * 2048)
            : !lefts to memref<128x2048xbf16, "sbuf">
          %of_a = nki.ap %a [[4096, 128], [1, 2048]] offset((%k + %t * 128) * 4096 + %m)
            : !a to memref<128x2048xbf16>
          nki.dma_copy dst(%row) src(%of_a)
        }
        affine.for %j = 0 to 1024 step 512 {
          affine.for %i = 0 to 2048 step 128 {
            %part = memref.alloc() : memref<128x512xf32, "psum">
            affine.for %t = 0 to 8 {
              %left = nki.ap %lefts [[16384, 128], [1, 128]] offset(%t * 2048 + %i)
                : !lefts to memref<128x128xbf16, "sbuf">
              %right = nki.ap %rights [[8192, 128], [1, 512]] offset(%t * 1024 + %j)
                : !rights to memref<128x512xbf16, "sbuf">
              nki.nc_matmul dst(%part) stationary(%left) moving(%right)
            }
            %sum = nki.ap %sums [[32768, 128], [1, 512]] offset((%m + %i) * 8 + %j)
              : !sums to memref<128x512xbf16, "sbuf">
            nki.tensor_tensor dst(%sum) data1(%sum) data2(%part) {op = "add"}
          }
        }
      }
    }
    affine.for %m = 0 to 4096 step 128 {
      %strip = nki.ap %sums [[32768, 128], [1, 1024]] offset(%m * 8)
        : !sums to memref<128x1024xbf16, "sbuf">
      %of_y = nki.ap %y [[8192, 128], [1, 1024]] offset(%m * 8192 + %n) : !y to memref<128x1024xbf16>
      nki.dma_copy dst(%of_y) src(%strip)
    }
  }
  return
}
