from dataclasses import dataclass

from xdsl_bufferize.transforms.buffer_deallocation_pipeline import (
    BufferDeallocationPipelinePass,
)


@dataclass(frozen=True, kw_only=True)
class BufferDeallocationPass(BufferDeallocationPipelinePass):
    """
    The name under which MLIR up to 19 frees buffers. Here it does what
    `buffer-deallocation-pipeline` does.

        %m = memref.alloc()
        %x = memref.load %m[%i]

    becomes

        %m = memref.alloc()
        %x = memref.load %m[%i]
        memref.dealloc %m
    """

    name = "buffer-deallocation"
