from dataclasses import dataclass

from xdsl_bufferize.transforms.buffer_deallocation_pipeline import (
    BufferDeallocationPipelinePass,
)


@dataclass(frozen=True, kw_only=True)
class OwnershipBasedBufferDeallocationPass(BufferDeallocationPipelinePass):
    """
    The first step of MLIR's deallocation pipeline. Here it does all that
    `buffer-deallocation-pipeline` does, and leaves nothing for the later steps.

        %m = memref.alloc()
        %x = memref.load %m[%i]

    becomes

        %m = memref.alloc()
        %x = memref.load %m[%i]
        memref.dealloc %m
    """

    name = "ownership-based-buffer-deallocation"
