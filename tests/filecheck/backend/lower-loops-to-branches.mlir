// RUN: xdsl-opt %s -p 'lower-loops-to-branches' | filecheck %s

// The test is made before the loop and after each iteration.
// CHECK-LABEL: @count
// CHECK:       cf.cond_br %{{\w+}}, ^[[BODY:\w+]](%{{\w+}} : index), ^[[AFTER:\w+]]
// CHECK:       ^[[BODY]](
// CHECK:       cf.cond_br %{{\w+}}, ^[[BODY]](%{{\w+}} : index), ^[[AFTER]] {independent_iterations}
func.func @count(%start: index, %end: index, %step: index) {
  scf.for %i = %start to %end step %step {
  } {independent_iterations}
  return
}
