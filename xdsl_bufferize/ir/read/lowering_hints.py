"""Says how to get from the dialects of front ends to the ops that we take."""

_TOSA = (
    "mlir-opt --pass-pipeline='builtin.module(func.func("
    "tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor))'"
)
_STABLEHLO = "iree-opt --iree-stablehlo-input-transformation-pipeline"
_TORCH = "torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline"
_COMMANDS = {
    "chlo": _STABLEHLO,
    "shape": "mlir-opt --shape-to-shape-lowering --convert-shape-to-std",
    "stablehlo": _STABLEHLO,
    "torch": _TORCH,
    "torch_c": _TORCH,
    "tosa": _TOSA,
}


def lowering_of(name: str) -> str | None:
    """
    Return a hint on how to lower the op of this name to ops that we accept, if we know
    one.
    """
    command = _COMMANDS.get(name.partition(".")[0])
    return command and f"lower it first, with `{command}`"
