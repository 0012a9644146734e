"""Writes traced.pt and traced.npz. It needs PyTorch; they were made with 2.16."""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.jit._serialization import save
from torch.jit._trace import trace
from torch.nn import functional


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.ReLU6(inplace=True),
            nn.MaxPool2d(3, 2, ceil_mode=True),
            nn.ConvTranspose2d(4, 4, 2, 2, groups=2),
            nn.GroupNorm(2, 4),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        )
        self.words = nn.Embedding(7, 4)
        self.lstm = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(4, 3, 2)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", batch_first=True)

    def forward(self, image, ids):
        pixels = functional.interpolate(self.features(image), scale_factor=1.7, mode="bilinear")
        steps, (_, cell) = self.lstm(self.words(ids))
        encoded = self.encoder(steps, src_key_padding_mask=ids == 0)
        causal = functional.scaled_dot_product_attention(encoded, steps, steps, is_causal=True)
        _, state = self.gru(causal.transpose(0, 1))
        mixed = torch.einsum("bchw,btc->bth", pixels, encoded).log_softmax(1)
        return functional.pixel_shuffle(pixels, 2), cell, state, mixed


here = Path(__file__).parent
torch.manual_seed(0)
net = Net()
image, ids = torch.randn(3, 2, 6, 6), torch.randint(1, 7, (3, 5))
ids[1, 3:] = 0
net(image, ids)  # moves the running statistics
saved = io.BytesIO()
with torch.no_grad():
    save(trace(net.eval(), (image[:2], ids[:2])), saved)
    outputs = {f"output{i}": output for i, output in enumerate(net(image, ids))}
np.savez(here / "traced.npz", image=image, ids=ids, **outputs)
with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(here / "traced.pt", "w") as small:
    for name in whole.namelist():
        if not name.endswith("debug_pkl"):
            small.writestr(name, whole.read(name), zipfile.ZIP_DEFLATED)
