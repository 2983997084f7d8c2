"""What all tests share. Being here also lets them import `generator`."""

import shutil

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def mlir_opt():
    """The path of MLIR 22's `mlir-opt`. A test that asks for it skips without it."""
    return shutil.which("mlir-opt-22") or pytest.skip("needs mlir-opt-22")
