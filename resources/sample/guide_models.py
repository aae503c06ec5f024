"""The models of two guides in the manual. The ETRecords' stack traces point into this file."""

import torch
from torch import nn


class Mirror(nn.Module):
    def forward(self, image):
        return image.flip(3)


class CuredMirror(nn.Module):
    def forward(self, image):
        return image.contiguous().flip(3)


class Selfie(nn.Module):
    """Sorts a front camera's pictures, which arrive mirrored and channels-last, into five classes."""

    def __init__(self, mirror):
        super().__init__()
        self.mirror = mirror
        self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.body = nn.Conv2d(8, 8, 3, stride=2, padding=1)
        self.head = nn.Conv2d(8, 5, 8)

    def forward(self, image):
        x = self.mirror(image / 255)
        x = torch.relu(self.stem(x))
        x = torch.relu(self.body(x))
        return self.head(x).flatten(1)


class Denoiser(nn.Module):
    """Its second layer was trained with weight normalisation."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 3, padding=1)
        self.conv2 = nn.utils.parametrizations.weight_norm(nn.Conv2d(16, 16, 3, padding=1))
        self.conv3 = nn.Conv2d(16, 3, 3, padding=1)

    def forward(self, image):
        x = torch.relu(self.conv1(image))
        x = torch.relu(self.conv2(x))
        return image - self.conv3(x)
