"""Writes backbone.onnx: timm's ResNet-18, trained on ImageNet, up to its features at four scales.

The weights are timm/resnet18.a1_in1k, by Ross Wightman (Apache 2.0), from Hugging Face.
"""

import timm
import torch

if __name__ == "__main__":
    backbone = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(1, 2, 3, 4)
    )
    torch.onnx.export(
        backbone.eval(),
        (torch.zeros(1, 3, 224, 224),),
        "backbone.onnx",
        input_names=["data"],
        output_names=["stride4", "stride8", "stride16", "stride32"],
        optimize=False,  # or BatchNorm is folded into the convolutions
        verbose=False,
    )
