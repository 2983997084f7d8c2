"""What all tests share. Being here also lets them import `generator`."""

import shutil
from collections import defaultdict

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

QUICK_TESTS_PER_FILE = 2


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help=f"run one case of the first {QUICK_TESTS_PER_FILE} tests of each file, "
        "leaving out those that are marked slow",
    )


def pytest_collection_modifyitems(config, items):
    """Apply `--quick`. A new file or folder takes part without being listed."""
    if not config.getoption("--quick"):
        return
    chosen = defaultdict(dict)
    for item in items:
        tests = chosen[item.path]
        if len(tests) < QUICK_TESTS_PER_FILE and not item.get_closest_marker("slow"):
            tests.setdefault(item.originalname, item)
    kept = {item for tests in chosen.values() for item in tests.values()}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture
def mlir_opt():
    """The path of MLIR 22's `mlir-opt`. A test that asks for it skips without it."""
    return shutil.which("mlir-opt-22") or pytest.skip("needs mlir-opt-22")
