"""Facts about tensors: their sizes, their slices and how their buffers flow."""
