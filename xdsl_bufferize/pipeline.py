"""Pipelines: reading them, and taking them apart into single steps."""

import functools
from collections.abc import Callable, Iterator, Sequence

from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from xdsl_bufferize.options import OptionError, suggestion
from xdsl_bufferize.passes import CheckedPass

DEFAULT_PIPELINE = "bufferize{allow-unknown-ops}"
FREEING_PASSES = ("bufferize", "buffer-deallocation-pipeline")
"""After one of these nothing may leak, and the caller owns each result."""


@functools.cache
def _known_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    return dict(Universe.get_multiverse().all_passes)


def load_pipeline(text: str) -> tuple[ModulePass, ...]:
    """The passes of a pipeline that is written as for `xdsl-opt -p`."""
    known = _known_passes()
    try:
        specs = tuple(parse_pipeline(text))
        for spec in specs:
            if spec.name not in known:
                hint = suggestion(spec.name, known)
                raise ValueError(f"unknown pass '{spec.name}'{hint}")
        return tuple(known[spec.name]().from_pass_spec(spec) for spec in specs)
    except (ValueError, ArgSpecParseError) as error:
        raise OptionError(f"error: in the pipeline '{text}': {error}") from None


def single_steps(passes: Sequence[ModulePass]) -> Iterator[tuple[ModulePass, bool]]:
    """Each pass that is not made of others, and whether it ends a freeing pass."""
    for whole in passes:
        parts = whole.steps() if isinstance(whole, CheckedPass) else (whole,)
        steps = [(whole, False)] if parts == (whole,) else list(single_steps(parts))
        for number, (step, frees) in enumerate(steps, 1):
            yield step, frees or (number == len(steps) and whole.name in FREEING_PASSES)
