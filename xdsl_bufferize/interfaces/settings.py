"""The settings of one bufferization."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

LayoutChoice: TypeAlias = Literal[
    "infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map"
]


@dataclass(frozen=True)
class Settings:
    """See `OneShotBufferizePass` for the fields that are its options."""

    allow_return_allocs_from_loops: bool = False
    allow_unknown_ops: bool = False
    buffer_alignment: int = 64
    bufferize_function_boundaries: bool = False
    check_parallel_regions: bool = True
    copy_before_write: bool = False
    dialect_filter: tuple[str, ...] = ()
    function_boundary_type_conversion: LayoutChoice = "infer-layout-map"
    must_infer_memory_space: bool = False
    no_analysis_func_filter: tuple[str, ...] = ()
    unknown_type_conversion: LayoutChoice = "fully-dynamic-layout-map"
    use_encoding_for_memory_space: bool = False

    infer_private_layouts: bool = False
    """Give private functions the layouts that their callers and bodies have."""
    move_pinned_writes: bool = False
    """Let `materialize_in_destination` use a new buffer rather than be refused."""


BUFFERIZE_SETTINGS = Settings(
    allow_return_allocs_from_loops=True,
    allow_unknown_ops=True,
    bufferize_function_boundaries=True,
    function_boundary_type_conversion="identity-layout-map",
    unknown_type_conversion="identity-layout-map",
    infer_private_layouts=True,
    move_pinned_writes=True,
)
"""`bufferize` uses these settings, and the passes that prepare for it assume them."""
