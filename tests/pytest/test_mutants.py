"""Each mutant still finds the code that it breaks. `make mutants` runs them."""

from pathlib import Path

from generator.mutants import MUTANTS

import xdsl_bufferize

PACKAGE = Path(xdsl_bufferize.__file__).parent


def test_every_mutant_applies():
    stale = []
    for name, (module, right, wrong) in MUTANTS.items():
        path = PACKAGE / f"{module.replace('.', '/')}.py"
        source = path.read_text() if path.exists() else ""
        if right in source:
            compile(source.replace(right, wrong, 1), f"the mutant {name}", "exec")
        else:
            stale.append(name)
    assert not stale
