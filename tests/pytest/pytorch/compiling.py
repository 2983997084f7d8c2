"""Compiles a function with our back end, as one graph."""


def compiled(model, dynamic=False, **options):
    import torch

    return torch.compile(
        model,
        backend="xdsl_bufferize",
        fullgraph=True,
        dynamic=dynamic,
        options=options,
    )
