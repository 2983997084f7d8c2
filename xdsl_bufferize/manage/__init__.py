"""Memrefs to memrefs: where buffers are allocated, and who frees them."""
