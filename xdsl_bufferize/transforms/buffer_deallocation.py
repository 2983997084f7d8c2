from dataclasses import dataclass

from xdsl_bufferize.transforms.buffer_deallocation_pipeline import (
    BufferDeallocationPipelinePass,
)


@dataclass(frozen=True, kw_only=True)
class BufferDeallocationPass(BufferDeallocationPipelinePass):
    """
    Does what `buffer-deallocation-pipeline` does, under the name that MLIR used up to
    version 19.

        %m = memref.alloc()
        %x = memref.load %m[%i]

    becomes

        %m = memref.alloc()
        %x = memref.load %m[%i]
        memref.dealloc %m
    """

    name = "buffer-deallocation"
