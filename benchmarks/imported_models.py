"""PyTorch models for the importer's benchmark. As a program: imported_models.py NAME SHAPE FILE."""

import sys

import torch
import torchvision
from torch import nn
from torch.nn import functional


def two_convolutions(inputs: int, outputs: int) -> nn.Module:
    layers = nn.Sequential()
    for channels in inputs, outputs:
        convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU(True)])
    return layers


class UNet(nn.Module):  # type: ignore[misc]  # PyTorch is not installed for the type check
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(two_convolutions, [3, 32, 64, 128], [32, 64, 128, 256]))
        self.up = nn.ModuleList(two_convolutions(3 * n, n) for n in [128, 64, 32])
        self.scores = nn.Conv2d(32, 11, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            skips.append(block(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for block in self.up:
            x = functional.interpolate(x, scale_factor=2, mode="bilinear")
            x = block(torch.cat([skips.pop(), x], 1))
        return self.scores(x)


class Model(nn.Module):  # type: ignore[misc]
    """A model with one output, and without random layers, which an export would drop."""

    def __init__(self, name: str, gives_loss: bool) -> None:
        super().__init__()
        options = {"weights_backbone": None} if name.startswith("deeplab") else {}
        self.net = UNet() if name == "unet" else torchvision.models.get_model(name, **options)
        self.gives_loss = gives_loss
        for layer in self.net.modules():
            if isinstance(layer, nn.Dropout | torchvision.ops.StochasticDepth):
                layer.p = 0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.net(x)
        y = y["out"] if isinstance(y, dict) else y
        return y.mean() if self.gives_loss else y


def export(name: str, shape: str, path: str) -> None:
    torch.manual_seed(0)
    model = Model(name, gives_loss=False)
    images = 255 * torch.rand(2, *map(int, shape.split(",")[1:]))
    # With the default statistics the values would fade to zeros, which are cheaper.
    torch.optim.swa_utils.update_bn([images], model)
    names = {"input_names": ["data"], "output_names": ["scores"]}
    # Folding would take BatchNorm away, and it has to be trained.
    torch.onnx.export(
        model.eval(), images[:1], path, dynamo=False, do_constant_folding=False, **names
    )


if __name__ == "__main__":
    export(*sys.argv[1:])
