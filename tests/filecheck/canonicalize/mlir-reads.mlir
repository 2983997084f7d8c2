// REQUIRES: mlir
// RUN: xdsl-opt %S/loops.mlir -p compose-slices,canonicalize | mlir-opt-22 | filecheck %s
// RUN: xdsl-opt %S/snapshots.mlir -p compose-slices,canonicalize | mlir-opt-22 | filecheck %s
// RUN: xdsl-opt %S/memrefs.mlir -p compose-slices,canonicalize | mlir-opt-22 | filecheck %s --check-prefix=MEMREFS

// Without one of our passes, a print is in generic form. It must still end its line.
// CHECK: vector.print %{{[a-z0-9_]+}} : {{f32|index}}{{$}}
// MEMREFS: memref.copy
