"""Writes recipe.npz: what PyTorch gives in float64 for the losses, AdamW and the cosine schedule.

It needs torch and segmentation-models-pytorch, which the tests do not.
"""

from pathlib import Path

import numpy as np
import torch
from segmentation_models_pytorch.losses import DiceLoss
from torch.nn.functional import cross_entropy

VOID = 255


def focal(scores, labels, gamma, alpha, weights=None):
    plain = cross_entropy(scores, labels, ignore_index=VOID, reduction="none")
    weighted = cross_entropy(scores, labels, weights, ignore_index=VOID, reduction="none")
    counted = labels != VOID
    return (alpha * (1 - torch.exp(-plain[counted])) ** gamma * weighted[counted]).mean()


def record_losses(saved):
    scores = 3 * torch.randn(2, 5, 4, 3).double()
    labels = torch.randint(4, (2, 4, 3))  # class 4 has no label
    labels[0, 1] = VOID
    weights = torch.tensor([0.5, 2, 1, 3, 1.5]).double()
    count = (labels != VOID).sum()
    losses = {
        "smoothed": lambda x: cross_entropy(x, labels, ignore_index=VOID, label_smoothing=0.1),
        "smoothed_weighted": lambda x: (
            cross_entropy(
                x, labels, weights, ignore_index=VOID, label_smoothing=0.2, reduction="sum"
            )
            / count
        ),
        "focal": lambda x: focal(x, labels, 2, 1),
        "focal_weighted": lambda x: focal(x, labels, 0.5, 0.25, weights),
        "dice": lambda x: DiceLoss("multiclass", ignore_index=VOID)(x, labels),
        # That library halves the two sums before it adds its smooth.
        "dice_smooth": lambda x: DiceLoss("multiclass", ignore_index=VOID, smooth=0.5)(x, labels),
    }
    saved |= {"scores": scores, "labels": labels}
    for name, function in losses.items():
        x = scores.clone().requires_grad_()
        loss = function(x)
        loss.backward()
        saved |= {name: loss.detach(), f"{name}_gradient": x.grad}


def record_adamw(saved):
    """30 steps of a linear layer, whose loss is half the squared error for each sample."""
    x, y = torch.randn(4, 6).double(), torch.randn(4, 3).double()
    weights = torch.randn(3, 6).double().requires_grad_()
    saved |= {"x": x, "y": y, "first_weights": weights.detach().clone()}
    optimizer = torch.optim.AdamW([weights], lr=0.05, weight_decay=0.1, eps=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30, eta_min=0.001)
    for _ in range(30):
        optimizer.zero_grad()
        ((x @ weights.T - y).square().sum() / 8).backward()
        optimizer.step()
        schedule.step()
    saved["last_weights"] = weights.detach()


if __name__ == "__main__":
    torch.manual_seed(1)
    arrays = {}
    record_losses(arrays)
    record_adamw(arrays)
    np.savez(Path(__file__).with_name("recipe.npz"), **arrays)
