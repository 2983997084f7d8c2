from dataclasses import dataclass

from xdsl_bufferize.transforms.buffer_deallocation_pipeline import (
    BufferDeallocationPipelinePass,
)


@dataclass(frozen=True, kw_only=True)
class OwnershipBasedBufferDeallocationPass(BufferDeallocationPipelinePass):
    """
    Does all that `buffer-deallocation-pipeline` does, under the name of the first step
    of MLIR's pipeline. It leaves nothing for the later steps to do.

        %m = memref.alloc()
        %x = memref.load %m[%i]

    becomes

        %m = memref.alloc()
        %x = memref.load %m[%i]
        memref.dealloc %m
    """

    name = "ownership-based-buffer-deallocation"
