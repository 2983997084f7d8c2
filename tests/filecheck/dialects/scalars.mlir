// RUN: xdsl-opt %s | xdsl-opt --print-op-generic | xdsl-opt | filecheck %s

// CHECK-LABEL: @math
func.func @math(%x: f32, %v: vector<4xf32>) {
  // CHECK: math.erfc %x : f32
  %0 = math.erfc %x : f32
  // CHECK: math.clampf %x to [%x, %x] fastmath<fast> : f32
  %1 = math.clampf %x to [%x, %x] fastmath<fast> : f32
  // CHECK: math.sincos %v : vector<4xf32>
  %2, %3 = math.sincos %v : vector<4xf32>
  // CHECK: math.isnan %v {fastmath = #arith.fastmath<nsz>} : vector<4xf32>
  %4 = math.isnan %v {fastmath = #arith.fastmath<nsz>} : vector<4xf32>
  %5 = math.isinf %x : f32
  %6 = math.isfinite %x : f32
  %7 = math.isnormal %x : f32
  return
}

// CHECK-LABEL: @index
func.func @index(%n: index) {
  // CHECK: index.constant -3
  %0 = index.constant -3
  // CHECK: index.bool.constant true
  %1 = index.bool.constant true
  %2 = index.sizeof
  // CHECK: index.cmp ult(%n, %n)
  %3 = index.cmp ult(%n, %n)
  // CHECK: index.casts %n : index to i32
  %4 = index.casts %n : index to i32
  %5 = index.castu %4 : i32 to index
  // CHECK: index.floordivs %n, %n
  %6 = index.floordivs %n, %n
  %7 = index.add %n, %n
  return
}
