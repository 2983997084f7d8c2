"""xDSL's dead code elimination keeps exactly the writes that reach a memref."""

import pytest
from outcomes import executed, function


@pytest.mark.parametrize(("flags", "stays"), [("restrict writable", True), ("", False)])
@pytest.mark.parametrize(
    "write",
    [
        "tensor.insert %k into %s[%c1] : $H",
        "tensor.insert_slice %h into %s[0] [2] [1] : $H into $H",
    ],
)
def test_an_unused_write_to_a_slice(write, flags, stays):
    text = function(
        "%m: memref<4xi32>, %h: $H",
        "",
        f"""%t = bufferization.to_tensor %m {flags} : memref<4xi32> to $T
            %s = tensor.extract_slice %t[1] [2] [1] : $T to $H
            %unused = {write}
            return""",
    )
    assert ("%unused" in executed(text, "dce")) == stays
