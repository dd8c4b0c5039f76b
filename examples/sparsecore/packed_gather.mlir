// rows = table[ids] for bf16. A gather moves 32-bit words, so it fetches rows in pairs, and each
// index's parity then picks one of them. sparsecore-pack-gather derives this from bf16_gather.mlir.
func.func @packed_gather(%table: memref<4096x128xbf16>, %ids: memref<4096xi32>,
                         %rows: memref<4096x128xbf16>) {
  %packed = sparsecore.view %table -> memref<2048x128xi32>
  sparsecore.kernel vector scratch(%fetched: memref<128x128xi32, "vmem">) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c128 = arith.constant 128 : index
    %ones = arith.constant dense<1> : vector<128xi32>
    %halves = sparsecore.view %fetched -> memref<128x2x128xbf16, "vmem">
    sparsecore.pipeline grid(parallel %i to 32) over(subcore)
        ins(%window = %ids[%i] : memref<128xi32, "vmem">)
        outs(%out = %rows[%i, 0] : memref<128x128xbf16, "vmem">) {
      %idx = vector.load %window[%c0] : memref<128xi32, "vmem">, vector<128xi32>
      %halved = arith.shrsi %idx, %ones : vector<128xi32>
      %parities = arith.andi %idx, %ones : vector<128xi32>
      sparsecore.sync_copy %packed[%halved] to %fetched
      scf.for %j = %c0 to %c128 step %c1 {
        %parity = vector.extract %parities[%j] : i32 from vector<128xi32>
        %half = arith.index_cast %parity : i32 to index
        %row = vector.load %halves[%j, %half, %c0]
            : memref<128x2x128xbf16, "vmem">, vector<128xbf16>
        vector.store %row, %out[%j, %c0] : memref<128x128xbf16, "vmem">, vector<128xbf16>
      }
    }
  }
  return
}
