"""models/segnet, bypass and text_lines as a PyTorch user would write them. Each gives its loss."""

import torch
from torch import nn
from torch.nn import functional

CLASSES = 11


def normalized(inputs: int, outputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class SegNet(nn.Module):  # type: ignore[misc]  # PyTorch is not installed for the type check
    def __init__(self, images: torch.Tensor) -> None:
        super().__init__()
        self.down = nn.ModuleList(normalized(n, 64, 7) for n in [images.shape[1], 64, 64, 64])
        self.up = nn.ModuleList(normalized(64, 64, 7) for _ in range(4))
        self.scores = nn.Conv2d(64, CLASSES, 1)
        self.labels = torch.randint(CLASSES, images[:, 0].shape, device=images.device)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        masks = []
        for layer in self.down:
            x, mask = functional.max_pool2d(layer(x).relu_(), 2, return_indices=True)
            masks.append(mask)
        for layer in self.up:
            x = layer(functional.max_unpool2d(x, masks.pop(), 2))
        return functional.cross_entropy(self.scores(x), self.labels)


class Bypass(nn.Module):  # type: ignore[misc]
    """With feedback. Like ours, it leaves out the steps that no loss depends on."""

    def __init__(self, images: torch.Tensor, steps: int, width: int = 16) -> None:
        super().__init__()
        self.steps = steps
        self.cell1 = nn.Conv2d(images.shape[1], width, 3, padding=1)
        self.cell2 = nn.Conv2d(3 * width, 2 * width, 3, padding=1)
        self.cell3 = nn.Conv2d(3 * width, 2 * width, 3, padding=1)
        self.cell4 = nn.Linear(4 * width * (images.shape[2] // 8) ** 2, 128)
        self.cell5 = nn.Linear(128, CLASSES)
        self.decays = nn.Parameter(torch.zeros(5))
        self.labels = torch.randint(CLASSES, images.shape[:1], device=images.device)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        pool = functional.max_pool2d
        decays = self.decays.sigmoid()
        seen = self.cell1(images)
        states: dict[int, torch.Tensor] = {}
        out: dict[int, torch.Tensor] = {}
        loss = images.new_zeros(())
        for step in range(self.steps):
            left = self.steps - 1 - step
            sums = {1: seen} if left >= 3 else {}
            if step >= 1 and left >= 2:
                back = (
                    functional.interpolate(out[3], scale_factor=4)
                    if 3 in out
                    else torch.zeros_like(out[1]).repeat(1, 2, 1, 1)
                )
                near = out.get(2, back[:, :, ::2, ::2])
                sums[2] = self.cell2(torch.cat([out[1], back], 1))
                sums[3] = self.cell3(torch.cat([near, pool(out[1], 2)], 1))
            if step >= 2 and left >= 1:
                sums[4] = self.cell4(torch.cat([out[3], pool(out[2], 2)], 1).flatten(1))
            if step >= 3:
                sums[5] = self.cell5(out[4])
            for n, total in sums.items():
                states[n] = total.addcmul(states[n], decays[n - 1]) if n in states else total
                out[n] = (pool(states[n], 2) if n <= 3 else states[n]).relu()
            if 5 in sums:
                loss = loss + 1.2**-left * functional.cross_entropy(states[5], self.labels)
        return loss


class TextLines(nn.Module):  # type: ignore[misc]
    def __init__(self, images: torch.Tensor, units: int) -> None:
        super().__init__()
        batch, channels, height, width = images.shape
        self.features = nn.Sequential()
        for inputs, outputs, window in [(channels, 16, 2), (16, 32, 2), (32, 32, (2, 1))]:
            self.features.extend(
                [normalized(inputs, outputs, 3), nn.ReLU(True), nn.MaxPool2d(window)]
            )
        self.lstm = nn.LSTM(32 * height // 8, units, bidirectional=True)
        self.scores = nn.Linear(2 * units, CLASSES)
        self.labels = torch.randint(1, CLASSES, (batch, width // 16), device=images.device)
        self.lengths = [[width // 4] * batch, [width // 16] * batch]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        columns = self.features(images).permute(3, 0, 1, 2).flatten(2)
        scores = self.scores(self.lstm(columns)[0]).log_softmax(2)
        return functional.ctc_loss(scores, self.labels, *self.lengths, reduction="sum")


def build(name: str, images: torch.Tensor) -> nn.Module:
    """From "segnet", "bypass:STEPS" or "text_lines:UNITS"."""
    kind, *sizes = name.split(":")
    return {"segnet": SegNet, "bypass": Bypass, "text_lines": TextLines}[kind](
        images, *map(int, sizes)
    )
