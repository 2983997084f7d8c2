"""
The back end that `torch.compile(model, backend="xdsl_bufferize")` finds by its entry
point. Start at `backend.py`.
"""
