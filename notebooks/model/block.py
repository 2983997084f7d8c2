"""Writes block.mlir and block.npz again. It needs the extra `torch`."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from xdsl_bufferize.pytorch import export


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
# The locations lose their folders, which differ from machine to machine.
text = export(block, x).replace(f"{here}/", "")
text = text.replace(str(Path(torch.__file__).parents[1]), "site-packages")
(here / "block.mlir").write_text(text)
np.savez(here / "block.npz", x=x.numpy(), y=block(x).detach().numpy())
