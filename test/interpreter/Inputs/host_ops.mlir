// @all uses each kind of loop, view and linalg op. @main prints its result's bits, for mlir-runner.

!m = memref<6x8xf32>
!row = memref<8xf32, strided<[1], offset: ?>>

memref.global "private" constant @table : memref<4xf32> = dense<[1.5, -2.25, 0.1, 7.0]>
memref.global "private" @calls : memref<index> = dense<0>

func.func private @fibonacci(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %counter = memref.get_global @calls : memref<index>
  %step = index.constant 1
  %before = memref.load %counter[] : memref<index>
  %after = index.add %before, %step
  memref.store %after, %counter[] : memref<index>
  %is_small = arith.cmpi sle, %n, %one : i32
  %result = scf.if %is_small -> i32 {
    scf.yield %n : i32
  } else {
    %less = arith.subi %n, %one : i32
    %least = arith.subi %less, %one : i32
    %a = func.call @fibonacci(%less) : (i32) -> i32
    %b = func.call @fibonacci(%least) : (i32) -> i32
    %sum = arith.addi %a, %b : i32
    scf.yield %sum : i32
  }
  return %result : i32
}

func.func private @seed(%m: !m, %salt: index) {
  %table = memref.get_global @table : memref<4xf32>
  scf.forall (%i, %j) in (6, 8) {
    %flat = affine.linearize_index [%i, %j] by (6, 8) : index
    %salted = arith.muli %flat, %salt : index
    %high, %low = affine.delinearize_index %salted into (4) : index, index
    %factor = memref.load %table[%low] : memref<4xf32>
    %whole = arith.index_cast %high : index to i32
    %real = arith.sitofp %whole : i32 to f32
    %value = arith.divf %real, %factor : f32
    memref.store %value, %m[%i, %j] : !m
  }
  return
}

func.func private @views(%x: !m, %out: !m) {
  %flat = memref.collapse_shape %x [[0, 1]] : !m into memref<48xf32>
  %tall = memref.expand_shape %flat [[0, 1]] output_shape [8, 6] : memref<48xf32> into memref<8x6xf32>
  %flipped = memref.transpose %tall (i, j) -> (j, i) : memref<8x6xf32> to memref<6x8xf32, strided<[1, 6]>>
  memref.copy %flipped, %out : memref<6x8xf32, strided<[1, 6]>> to !m
  %c2 = arith.constant 2 : index
  %row = memref.subview %x[%c2, 0] [1, 8] [1, 1] : !m to !row
  %base, %offset, %size, %stride = memref.extract_strided_metadata %row : !row -> memref<f32>, index, index, index
  %repeated = memref.reinterpret_cast %base to offset: [%offset], sizes: [6, 8], strides: [0, 2]
    : memref<f32> to memref<6x8xf32, strided<[0, 2], offset: ?>>
  linalg.add ins(%out, %repeated : !m, memref<6x8xf32, strided<[0, 2], offset: ?>>) outs(%out : !m)
  return
}

func.func private @named_ops(%x: !m, %y: !m, %out: !m) {
  %tenth = arith.constant 0.1 : f32
  %flipped = memref.alloc() : memref<8x6xf32>
  %square = memref.alloc() : memref<6x6xf32>
  %sums = memref.alloc() : memref<6xf32>
  linalg.transpose ins(%y : !m) outs(%flipped : memref<8x6xf32>) permutation = [1, 0]
  linalg.fill ins(%tenth : f32) outs(%sums : memref<6xf32>)
  linalg.reduce ins(%x : !m) outs(%sums : memref<6xf32>) dimensions = [1] (%new: f32, %old: f32) {
    %total = arith.addf %new, %old : f32
    linalg.yield %total : f32
  }
  linalg.broadcast ins(%sums : memref<6xf32>) outs(%square : memref<6x6xf32>) dimensions = [0]
  linalg.matmul ins(%x, %flipped : !m, memref<8x6xf32>) outs(%square : memref<6x6xf32>)
  linalg.copy ins(%y : !m) outs(%out : !m)
  linalg.matmul ins(%square, %x : memref<6x6xf32>, !m) outs(%out : !m)
  %window = memref.subview %y[0, 0] [3, 3] [1, 1] : !m to memref<3x3xf32, strided<[8, 1]>>
  %corner = memref.subview %out[0, 0] [4, 6] [1, 1] : !m to memref<4x6xf32, strided<[8, 1]>>
  linalg.conv_2d ins(%x, %window : !m, memref<3x3xf32, strided<[8, 1]>>)
    outs(%corner : memref<4x6xf32, strided<[8, 1]>>)
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%out : !m) {
  ^bb0(%old: f32):
    %j = linalg.index 1 : index
    %whole = arith.index_cast %j : index to i32
    %real = arith.sitofp %whole : i32 to f32
    %new = arith.subf %old, %real : f32
    linalg.yield %new : f32
  }
  memref.dealloc %square : memref<6x6xf32>
  return
}

func.func private @control(%x: !m, %out: !m) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %c8 = arith.constant 8 : index
  %three = arith.constant 3.0 : f32
  %flags = memref.alloca() : memref<6x8xi1>
  scf.parallel (%i, %j) = (%c0, %c0) to (%c6, %c8) step (%c1, %c1) {
    %value = memref.load %x[%i, %j] : !m
    %is_large = arith.cmpf ogt, %value, %three : f32
    memref.store %is_large, %flags[%i, %j] : memref<6x8xi1>
    scf.reduce
  }
  affine.parallel (%i, %j) = (0, 0) to (6, 8) {
    %flag = affine.load %flags[%i, %j] : memref<6x8xi1>
    %value = arith.uitofp %flag : i1 to f32
    affine.store %value, %out[%i, %j] : !m
  }
  %largest = affine.parallel (%i, %j) = (1, 0) to (6, 8) step (2, 1) reduce ("maximumf") -> f32 {
    %value = affine.load %x[%i, %j] : !m
    affine.yield %value : f32
  }
  %total = scf.parallel (%j) = (%c0) to (%c8) step (%c1) init (%largest) -> f32 {
    %value = memref.load %x[%c1, %j] : !m
    scf.reduce(%value : f32) {
    ^bb0(%old: f32, %new: f32):
      %sum = arith.addf %old, %new : f32
      scf.reduce.return %sum : f32
    }
  }
  %halved = scf.while (%value = %total) : (f32) -> f32 {
    %size = math.absf %value : f32
    %goes_on = arith.cmpf ogt, %size, %three : f32
    scf.condition(%goes_on) %value : f32
  } do {
  ^bb0(%value: f32):
    %less = arith.divf %value, %three : f32
    scf.yield %less : f32
  }
  %chosen = scf.index_switch %c6 -> f32
  case 6 { scf.yield %halved : f32 }
  default { scf.yield %three : f32 }
  %old = memref.atomic_rmw addf %chosen, %out[%c0, %c0] : (f32, !m) -> f32
  %variable = memref.alloca() : memref<i32>
  %undefined = llvm.mlir.undef : i32
  affine.store %undefined, %variable[] : memref<i32>
  %ten = arith.constant 10 : i32
  %number = func.call @fibonacci(%ten) : (i32) -> i32
  %counter = memref.get_global @calls : memref<index>
  %calls = memref.load %counter[] : memref<index>
  %narrow = index.casts %calls : index to i32
  %both = arith.muli %number, %narrow : i32
  %real = arith.sitofp %both : i32 to f32
  memref.store %real, %out[%c0, %c1] : !m
  return
}

func.func @all() -> memref<3x6x8xf32> {
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %x = memref.alloc() : !m
  %y = memref.alloc() : !m
  %part = memref.alloc() : !m
  %all = memref.alloc() : memref<3x6x8xf32>
  func.call @seed(%x, %c3) : (!m, index) -> ()
  func.call @seed(%y, %c7) : (!m, index) -> ()
  affine.for %which = 0 to 3 {
    scf.index_switch %which
    case 0 {
      func.call @views(%x, %part) : (!m, !m) -> ()
      scf.yield
    }
    case 1 {
      func.call @named_ops(%x, %y, %part) : (!m, !m, !m) -> ()
      scf.yield
    }
    default {
      func.call @control(%x, %part) : (!m, !m) -> ()
      scf.yield
    }
    %slot = memref.subview %all[%which, 0, 0] [1, 6, 8] [1, 1, 1]
      : memref<3x6x8xf32> to memref<6x8xf32, strided<[8, 1], offset: ?>>
    memref.copy %part, %slot : !m to memref<6x8xf32, strided<[8, 1], offset: ?>>
  }
  return %all : memref<3x6x8xf32>
}

func.func @main() {
  %all = func.call @all() : () -> memref<3x6x8xf32>
  affine.parallel (%which, %i, %j) = (0, 0, 0) to (3, 6, 8) {
    %value = affine.load %all[%which, %i, %j] : memref<3x6x8xf32>
    %bits = arith.bitcast %value : f32 to i32
    vector.print %bits : i32
  }
  return
}
