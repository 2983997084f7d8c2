"""The last stage works on memrefs: it decides where buffers lie, and who frees them."""
