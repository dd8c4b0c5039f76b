// One 8x8 tile of out = in0 * in1 with K = 16, written for clarity rather than speed.
//
//   tilewright-run examples/xdna_tile.s --input 8x16xbf16 --input 16x8xbf16 --profile
//
// Take a nop out, and the run says which result was not ready and by how many cycles.
  .section .text.tile,"ax",@progbits
  .globl tile
  .p2align 4
  .type tile,@function
tile:
  vlda.conv.fp32.bf16 cml0, [p2, #0]  ; movx r0, #52  ; mov crrnd, #12   // nearest even
  vlda.conv.fp32.bf16 cmh0, [p2, #64] ; movx r1, #53  ; mov r2, #780
.rept 2
  // A tile of in0 is widened as it is loaded. One of in1 must be transposed first.
  vlda.conv.fp32.bf16 cml1, [p0], #64 ; vldb x0, [p1], #64
  vlda.conv.fp32.bf16 cmh1, [p0], #64 ; vldb x1, [p1], #64
  .rept 6
  nop
  .endr
  vshuffle x2, x0, x1, r0             ; vconv.bfp16ebs8.fp32 ex4, dm1
  vconv.fp32.bf16 cml1, x2            // The M slot sees its own result after one cycle.
  vshuffle x2, x0, x1, r1
  vconv.fp32.bf16 cmh1, x2
  nop
  vconv.bfp16ebs8.fp32 ex5, dm1
  .rept 3
  nop
  .endr
  vmac.f dm0, dm0, ex4, ex5, r2
.endr
  nop
  nop
  ret lr                              // Five more bundles run.
  nop
  nop
  vst.conv.bf16.fp32 cml0, [p2, #0]
  vst.conv.bf16.fp32 cmh0, [p2, #64]
  nop
.Lfunc_end0:
  .size tile, .Lfunc_end0-tile
