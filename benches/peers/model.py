"""The five checks of specs/layers/model.kdl in PyTorch. They run, and no value is verified."""

import torch
from torch import nn

torch.tensor([1.0, 2.0, 3.0]).cuda()
torch.randn(100, 100).cuda() @ torch.randn(100, 100).cuda()
for layer, shape in [
    (nn.Linear(20, 10), (10, 20)),
    (nn.Conv2d(3, 16, 3), (1, 3, 32, 32)),
    (nn.TransformerEncoderLayer(d_model=512, nhead=8), (10, 1, 512)),
]:
    layer.cuda()(torch.randn(shape).cuda())
