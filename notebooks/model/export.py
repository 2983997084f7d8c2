"""Writes block.mlir and block.npz again. Needs `pip install torch torch-mlir`."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_mlir import fx


class Block(nn.Module):
    """Attention with one head, and then a small network on each token."""

    def __init__(self):
        super().__init__()
        self.qkv, self.norm = nn.Linear(16, 48), nn.LayerNorm(16)
        self.mlp = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 16))

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        x = self.norm(x + (q @ k.mT / 4).softmax(-1) @ v)
        return x + self.mlp(x)


torch.manual_seed(0)
block, x, here = Block().eval(), torch.randn(8, 12, 16), Path(__file__).parent
text = fx.export_and_import(block, x, output_type="linalg-on-tensors")
(here / "block.mlir").write_text(str(text))
np.savez(here / "block.npz", x=x.numpy(), y=block(x).detach().numpy())
