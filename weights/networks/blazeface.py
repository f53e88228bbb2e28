"""BlazeFace (Bazarevsky et al., 2019): the front-camera and back-camera networks.

Attribute names and positions follow the keys of the checkpoints published by
hollance/BlazeFace-PyTorch, so that those load unchanged.
"""

import os
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from facereel.weights.networks.checkpoint import read_checkpoint

VALUES_PER_ANCHOR = 16  # Centre, size and six keypoints.


class Separable(nn.Module):
    """A 3x3 depthwise convolution, then a pointwise one."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.convs = nn.Sequential(
            nn.Conv2d(inputs, inputs, 3, stride, padding=int(stride == 1), groups=inputs),
            nn.Conv2d(inputs, outputs, 1),
        )

    def convolve(self, x: Tensor) -> Tensor:
        # The weights were trained in TensorFlow, which pads a strided window bottom and right.
        result: Tensor = self.convs(x if self.stride == 1 else functional.pad(x, (0, 1, 0, 1)))
        return result

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x).relu()


class BlazeBlock(Separable):
    """Adds a shortcut, pooled and filled with zero channels to fit."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, stride)
        self.new_channels = outputs - inputs

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x if self.stride == 1 else functional.max_pool2d(x, self.stride)
        if self.new_channels:
            shortcut = functional.pad(shortcut, (0, 0, 0, 0, 0, self.new_channels))
        return (self.convolve(x) + shortcut).relu()


def _stem() -> list[nn.Module]:
    return [nn.Conv2d(3, 24, 5, stride=2), nn.ReLU()]


def _level(*channels: int, halve: bool = True) -> list[nn.Module]:
    """The blocks that work at one resolution, through the given channel counts."""
    return [
        BlazeBlock(inputs, outputs, stride=2 if halve and position == 0 else 1)
        for position, (inputs, outputs) in enumerate(pairwise(channels))
    ]


class BlazeFace(nn.Module):
    """Heads on a 16x16 grid with two anchors a cell and an 8x8 grid with six."""

    size: int

    def __init__(self, fine_channels: int) -> None:
        super().__init__()
        self.classifier_8 = nn.Conv2d(fine_channels, 2, 1)
        self.classifier_16 = nn.Conv2d(96, 6, 1)
        self.regressor_8 = nn.Conv2d(fine_channels, 2 * VALUES_PER_ANCHOR, 1)
        self.regressor_16 = nn.Conv2d(96, 6 * VALUES_PER_ANCHOR, 1)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "BlazeFace":
        """Build whichever network a ``.pth`` or ``.safetensors`` checkpoint belongs to."""
        state = read_checkpoint(path)
        network = BackBlazeFace() if "backbone.0.weight" in state else FrontBlazeFace()
        network.load_state_dict(state)
        return network.eval()

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From (N, 3, size, size) RGB in [-1, 1] to offsets (N, 896, 16) and logits (N, 896, 1)."""
        fine, coarse = self.features(functional.pad(images, (1, 2, 1, 2)))
        offsets = self.regressor_8(fine), self.regressor_16(coarse)
        logits = self.classifier_8(fine), self.classifier_16(coarse)
        return _by_anchor(offsets, VALUES_PER_ANCHOR), _by_anchor(logits, 1)


class FrontBlazeFace(BlazeFace):
    size = 128

    def __init__(self) -> None:
        super().__init__(fine_channels=88)
        self.backbone1 = nn.Sequential(
            *_stem(),
            *_level(24, 24, 28, halve=False),  # 64x64
            *_level(28, 32, 36, 42),  # 32x32
            *_level(42, 48, 56, 64, 72, 80, 88),  # 16x16
        )
        self.backbone2 = nn.Sequential(*_level(88, *[96] * 5))  # 8x8

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.backbone1(x)
        return fine, self.backbone2(fine)


class BackBlazeFace(BlazeFace):
    size = 256

    def __init__(self) -> None:
        super().__init__(fine_channels=96)
        self.backbone = nn.Sequential(
            *_stem(),
            *_level(*[24] * 8, halve=False),  # 128x128
            *_level(*[24] * 9),  # 64x64
            *_level(24, *[48] * 8),  # 32x32
            *_level(48, *[96] * 8),  # 16x16
        )
        self.final = Separable(96, 96, stride=2)  # 8x8

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.backbone(x)
        return fine, self.final(fine)


def _by_anchor(maps: tuple[Tensor, ...], values: int) -> Tensor:
    """List feature maps in anchor order: grid, row, column, anchor in the cell."""
    return torch.cat([m.permute(0, 2, 3, 1).reshape(m.shape[0], -1, values) for m in maps], dim=1)
