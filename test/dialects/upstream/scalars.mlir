// RUN: %opt %s | %generic | %opt | filecheck %s

// CHECK-LABEL: @scalars
func.func @scalars(%x: f32, %n: index, %v: vector<4x8xf32>) {
  // CHECK-NEXT: arith.remf %x, %x : f32
  %rest = arith.remf %x, %x : f32
  // CHECK-NEXT: %half = arith.truncf %x to_nearest_even fastmath<fast> : f32 to bf16
  %half = arith.truncf %x to_nearest_even fastmath<fast> : f32 to bf16
  // CHECK-NEXT: arith.extf %half fastmath<contract> : bf16 to f32
  %wide = arith.extf %half fastmath<contract> : bf16 to f32
  // CHECK-NEXT: %word = arith.index_castui %n : index to i32
  %word = arith.index_castui %n : index to i32
  // CHECK-NEXT: arith.trunci %word overflow<nuw> : i32 to i8
  %byte = arith.trunci %word overflow<nuw> : i32 to i8
  // CHECK-NEXT: %three = index.constant 3
  %three = index.constant 3
  // CHECK-NEXT: index.ceildivu %n, %three
  %tiles = index.ceildivu %n, %three
  // CHECK-NEXT: index.cmp slt(%three, %n)
  %less = index.cmp slt(%three, %n)
  // CHECK-NEXT: index.casts %n : index to i16
  %short = index.casts %n : index to i16
  // CHECK-NEXT: arith.cmpi slt, %n, %three {unsigned} : index
  %below = arith.cmpi slt, %n, %three {unsigned} : index
  // CHECK-NEXT: %mask = arith.cmpf olt, %v, %v fastmath<nnan> : vector<4x8xf32>
  %mask = arith.cmpf olt, %v, %v fastmath<nnan> : vector<4x8xf32>
  // CHECK-NEXT: arith.select %mask, %v, %v {tag} : vector<4x8xi1>, vector<4x8xf32>
  %least = arith.select %mask, %v, %v {tag} : vector<4x8xi1>, vector<4x8xf32>
  // CHECK-NEXT: arith.fptosi %v : vector<4x8xf32> to vector<4x8xi32>
  %whole = arith.fptosi %v : vector<4x8xf32> to vector<4x8xi32>
  // CHECK-NEXT: vector.print %x : f32
  vector.print %x : f32
  // CHECK-NEXT: vector.print str "done"
  vector.print str "done"
  // CHECK-NEXT: vector.print punctuation <comma>
  vector.print punctuation <comma>
  // CHECK-NEXT: vector.shape_cast %v : vector<4x8xf32> to vector<32xf32>
  %flat = vector.shape_cast %v : vector<4x8xf32> to vector<32xf32>
  // CHECK-NEXT: vector.vscale
  %scale = vector.vscale
  return
}

// CHECK-LABEL: @flags_and_scales
func.func @flags_and_scales(%i: i32, %v: vector<4xi8>, %x: f32, %scale: f8E8M0FNU) {
  // CHECK-NEXT: arith.divsi %i, %i exact : i32
  %one = arith.divsi %i, %i exact : i32
  // CHECK-NEXT: arith.index_castui %v : vector<4xi8> to vector<4xindex>
  %wide = arith.index_castui %v : vector<4xi8> to vector<4xindex>
  // CHECK-NEXT: arith.scaling_truncf %x, %scale downward : f32, f8E8M0FNU to f4E2M1FN
  %small = arith.scaling_truncf %x, %scale downward : f32, f8E8M0FNU to f4E2M1FN
  // CHECK-NEXT: arith.scaling_extf %small, %scale : f4E2M1FN, f8E8M0FNU to f32
  %back = arith.scaling_extf %small, %scale : f4E2M1FN, f8E8M0FNU to f32
  return
}
