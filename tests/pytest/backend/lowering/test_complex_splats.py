import pytest

from xdsl_bufferize import jit

pytest.importorskip("llvmlite")


@pytest.mark.parametrize("part", ["f32", "f64"])
@pytest.mark.parametrize("count", [1, 4, 5000])
def test_a_complex_splat_has_both_parts_in_every_element(part, count):
    type = f"tensor<{count}xcomplex<{part}>>"
    module = jit(f"""func.func @f() -> {type} {{
      %c = arith.constant dense<(1.0, 2.0)> : {type}
      return %c : {type}
    }}""")
    assert module.f().tolist() == [1 + 2j] * count
