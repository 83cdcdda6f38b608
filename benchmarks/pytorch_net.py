"""A net from translate.py's JSON, as a PyTorch user would write it.

Frozen parameters get no gradient, and ReLU works in place where the prototxt says so.
"""

import json
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytorch_ssd
import torch
from torch import nn
from torch.nn import functional

MAX_POOLING = 0
ELTWISE_SUM = 1

Operation = Callable[..., torch.Tensor]


def along_axes(square: list[int], rows: int, columns: int, default: int) -> tuple[int, int]:
    """A window's setting, which is given for each axis or for both."""
    return (square[0], square[-1]) if square else (rows or default, columns or default)


def convolution(layer: Any, channels: int) -> Any:
    p = layer.convolution_param
    kind = nn.Conv2d if layer.type == "Convolution" else nn.ConvTranspose2d
    module = kind(
        channels,
        p.num_output,
        kernel_size=along_axes(p.kernel_size, p.kernel_h, p.kernel_w, 1),
        stride=along_axes(p.stride, p.stride_h, p.stride_w, 1),
        padding=along_axes(p.pad, p.pad_h, p.pad_w, 0),
        dilation=along_axes(p.dilation, 1, 1, 1),
        groups=p.group,
        bias=p.bias_term,
    )
    for parameter, block in zip(module.parameters(), layer.param, strict=False):
        parameter.requires_grad = block.lr_mult != 0
    return module


def pooling(p: Any) -> Any:
    maximum = p.pool == MAX_POOLING
    if p.global_pooling:
        return (nn.AdaptiveMaxPool2d if maximum else nn.AdaptiveAvgPool2d)(1)
    kind = nn.MaxPool2d if maximum else nn.AvgPool2d
    return kind(p.kernel_size, p.stride, p.pad, ceil_mode=True)


def softmax_loss(scores: torch.Tensor, weight: float, device: Any) -> Operation:
    labels = torch.randint(scores.shape[1], (scores.shape[0], *scores.shape[2:]), device=device)
    return lambda x: weight * functional.cross_entropy(x, labels)


class Normalize(nn.Module):  # type: ignore[misc]
    """Across the channels, with a learned scale for each."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(channels, 1, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.scale * functional.normalize(x)


def operation_for(layer: Any, bottoms: list[torch.Tensor], device: Any) -> Any:
    """`bottoms` have only shapes."""
    x = bottoms[0]
    in_place = layer.top[0] == layer.bottom[0]
    match layer.type:
        case "Convolution" | "Deconvolution":
            return convolution(layer, x.shape[1])
        case "BatchNorm":
            p = layer.batch_norm_param
            return nn.BatchNorm2d(x.shape[1], p.eps, 1 - p.moving_average_fraction, p.scale_bias)
        case "ReLU":
            slope = layer.relu_param.negative_slope
            return nn.LeakyReLU(slope, in_place) if slope else nn.ReLU(in_place)
        case "Clip":
            return nn.Hardtanh(layer.clip_param.min, layer.clip_param.max, in_place)
        case "PReLU":
            return nn.PReLU(1 if layer.prelu_param.channel_shared else x.shape[1])
        case "Sigmoid":
            return torch.sigmoid
        case "Swish" if layer.swish_param.beta == 1:
            return nn.SiLU(in_place)
        case "Scale" if len(layer.bottom) == 2 and layer.scale_param.axis == 0:
            return lambda x, gate: x * gate[:, :, None, None]
        case "Pooling":
            return pooling(layer.pooling_param)
        case "InnerProduct":
            outputs = layer.inner_product_param.num_output
            return nn.Sequential(nn.Flatten(), nn.Linear(x[0].numel(), outputs))
        case "Bias" if layer.param and layer.param[0].lr_mult == 0:
            shift = layer.bias_param.filler.value
            return lambda x: x + shift
        case "Eltwise" if layer.eltwise_param.operation == ELTWISE_SUM:
            return torch.add
        case "Concat":
            return lambda *parts: torch.cat(parts, layer.concat_param.axis)
        case "LRN":
            p = layer.lrn_param
            return nn.LocalResponseNorm(p.local_size, p.alpha, p.beta, p.k)
        case "Dropout":
            return nn.Dropout(layer.dropout_param.dropout_ratio)
        case "Interp":
            size = [(side - 1) * layer.interp_param.zoom_factor + 1 for side in x.shape[2:]]
            return nn.UpsamplingBilinear2d(size)
        case "Normalize" if not layer.norm_param.across_spatial:
            return Normalize(x.shape[1])
        case "Permute":
            return lambda x: x.permute(layer.permute_param.order)
        case "Flatten":
            return nn.Flatten(layer.flatten_param.axis)
        case "PriorBox":
            priors = pytorch_ssd.priors(layer.prior_box_param, x.shape, bottoms[1].shape, device)
            return lambda *_: priors
        case "MultiBoxLoss":
            return pytorch_ssd.multibox_loss(layer.multibox_loss_param, x.shape[0], device)
        case "SoftmaxWithLoss":
            return softmax_loss(x, (layer.loss_weight or [1])[0], device)
    raise SystemExit(f"layer {layer.name}: this {layer.type} has no PyTorch peer here")


class Net(nn.Module):  # type: ignore[misc]  # PyTorch is not installed for the type check
    def __init__(self, path: Path, images: torch.Tensor) -> None:
        super().__init__()
        layers = json.loads(path.read_text(), object_hook=lambda fields: SimpleNamespace(**fields))
        self.input = layers[0].bottom[0]
        self.steps: list[tuple[Any, list[str], str]] = []
        blobs = {self.input: images.to("meta")}  # shapes only
        for layer in layers:
            bottoms = [name for name in layer.bottom if name in blobs]  # but not the labels
            given = [blobs[name] for name in bottoms]
            self.steps.append((operation_for(layer, given, images.device), bottoms, layer.top[0]))
            shaper = operation_for(layer, given, "meta")
            if isinstance(shaper, nn.Module):
                shaper = shaper.to("meta")
            blobs[layer.top[0]] = shaper(*given)
        self.last_use = {name: i for i, step in enumerate(self.steps) for name in step[1]}
        self.losses = [layer.top[0] for layer in layers if layer.type.endswith("Loss")]
        self.last_use.update(dict.fromkeys(self.losses, len(self.steps)))
        self.layers = nn.ModuleList(
            step[0] for step in self.steps if isinstance(step[0], nn.Module)
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        blobs = {self.input: images}
        for i, (operation, bottoms, top) in enumerate(self.steps):
            result = operation(*(blobs[name] for name in bottoms))
            blobs = {name: blob for name, blob in blobs.items() if self.last_use.get(name, 0) > i}
            blobs[top] = result
        return sum(blobs[name] for name in self.losses)
