// RUN: %opt %s | %generic | %opt | filecheck %s

module attributes {gpu.container_module} {
  // CHECK: gpu.module @kernels {
  gpu.module @kernels {
    // CHECK-NEXT: gpu.func @ids(%a: memref<8xf32>) workgroup(%shared: memref<8xf32, #gpu.address_space<workgroup>>) private(%own: memref<f32, #gpu.address_space<private>>) kernel attributes {known_block_size = array<i32: 8, 1, 1>} {
    gpu.func @ids(%a: memref<8xf32>) workgroup(%shared: memref<8xf32, #gpu.address_space<workgroup>>)
        private(%own: memref<f32, #gpu.address_space<private>>) kernel
        attributes {known_block_size = array<i32: 8, 1, 1>} {
      // CHECK-NEXT: gpu.thread_id x upper_bound 8
      %thread = gpu.thread_id x upper_bound 8
      // CHECK-NEXT: gpu.block_id y
      %block = gpu.block_id y
      // CHECK-NEXT: gpu.block_dim z
      %threads = gpu.block_dim z
      // CHECK-NEXT: gpu.grid_dim x
      %blocks = gpu.grid_dim x
      // CHECK-NEXT: gpu.global_id y
      %global = gpu.global_id y
      // CHECK-NEXT: gpu.lane_id
      %lane = gpu.lane_id
      // CHECK-NEXT: gpu.subgroup_id : index
      %warp = gpu.subgroup_id : index
      // CHECK-NEXT: gpu.barrier
      gpu.barrier
      // CHECK-NEXT: gpu.return
      gpu.return
    }
  }

  // CHECK-LABEL: @launches
  func.func @launches(%a: memref<8xf32>, %n: index, %one: index) {
    // CHECK-NEXT: gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %one, %gz = %one) threads(%tx, %ty, %tz) in (%sx = %one, %sy = %n, %sz = %one) {
    // CHECK-NEXT: arith.addi %by, %sx
    // CHECK-NEXT: gpu.terminator
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %one, %gz = %one)
               threads(%tx, %ty, %tz) in (%sx = %one, %sy = %n, %sz = %one) {
      %sum = arith.addi %by, %sx : index
      gpu.terminator
    }
    // CHECK: "gpu.launch_func"(%n, %one, %one, %one, %n, %one, %a) <{kernel = @kernels::@ids
    gpu.launch_func @kernels::@ids blocks in (%n, %one, %one) threads in (%one, %n, %one)
        args(%a : memref<8xf32>)
    return
  }
}
