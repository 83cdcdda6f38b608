"""SSD's priors and loss in PyTorch, with the published nets' settings, for a whole batch."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

OBJECTS_PER_IMAGE = 8  # as `caffe time -synthetic` makes them


def priors(p: Any, cells: torch.Size, image: torch.Size, device: Any) -> torch.Tensor:
    """1 x 2 x corners, with the variances in the second row."""
    ratios = [r for ratio in p.aspect_ratio for r in [ratio, 1 / ratio][: 2 if p.flip else 1]]
    sizes = []
    for i, side in enumerate(p.min_size):
        sides = [side, *(math.sqrt(side * larger) for larger in p.max_size[i : i + 1])]
        sizes += [(s, s) for s in sides] + [(side * r**0.5, side / r**0.5) for r in ratios]
    reach = torch.tensor(sizes) / torch.tensor([image[3], image[2]]) / 2
    steps = [(torch.arange(count) + p.offset) / count for count in cells[2:]]
    centres = torch.cartesian_prod(*steps).flip(1)[:, None]
    corners = torch.cat([centres - reach, centres + reach], 2)
    both = torch.stack([corners, torch.tensor(p.variance).expand_as(corners)])
    return both.reshape(1, 2, -1).to(device)


def centred(boxes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def multibox_loss(p: Any, images: int, device: Any) -> Callable[..., torch.Tensor]:
    size = 0.1 + 0.4 * torch.rand(images, OBJECTS_PER_IMAGE, 2, device=device)
    corner = (1 - size) * torch.rand_like(size)
    objects = torch.cat([corner, corner + size], 2)
    numbers = torch.arange(OBJECTS_PER_IMAGE, device=device).expand(images, -1)

    def loss(loc: torch.Tensor, conf: torch.Tensor, both: torch.Tensor) -> torch.Tensor:
        boxes, variances = both.view(2, -1, 4)
        centres, sizes = centred(boxes)
        low = torch.maximum(objects[:, :, None, :2], boxes[:, :2])
        high = torch.minimum(objects[:, :, None, 2:], boxes[:, 2:])
        shared = (high - low).clamp(min=0).prod(3)
        iou = shared / (size.prod(2, keepdim=True) + sizes.prod(1) - shared)
        overlap, match = iou.max(1)
        claimed = iou.argmax(2)
        match = match.scatter(1, claimed, numbers)
        positive = overlap.scatter(1, claimed, 1.0) >= p.overlap_threshold

        wanted = centred(objects.gather(1, match[..., None].expand(-1, -1, 4)))
        codes = torch.cat([(wanted[0] - centres) / sizes, (wanted[1] / sizes).log()], 2) / variances
        location = functional.smooth_l1_loss(loc.view_as(codes), codes, reduction="none").sum(2)
        confidence = functional.cross_entropy(
            conf.view(-1, p.num_classes), positive.flatten().long(), reduction="none"
        ).view_as(location)
        order = confidence.detach().masked_fill(positive, -1).argsort(1, descending=True)
        negative = order.argsort(1) < p.neg_pos_ratio * positive.sum(1, keepdim=True)
        total = location * positive + confidence * (positive | negative)
        return total.sum() / positive.sum().clamp(min=1)

    return loss
