#!/usr/bin/env python3
"""Prints a convolutional RNN with bypass connections, after the model of Stanford's NeuroAILab.

Each cell keeps a leaky sum of what its sources gave one step earlier, and sees the same image at
every step. Without feedback, time is part of the batch axis and each cell does all steps at once.
Unrolled, each step has its own layers with shared weights, and only those that lie between the
image and a loss.
"""

import argparse
from dataclasses import dataclass

CLASSES = 11  # caffe generate_digits leaves class 0 empty
LOSS_GROWTH = 1.2


@dataclass
class Cell:
    name: str
    channels: int
    side: int  # of its input
    sources: list[str]  # none: the image
    dense: bool = False

    @property
    def output_side(self) -> int:
        return 1 if self.dense else self.side // 2


def design(channels: int, size: int, feedback: bool) -> list[Cell]:
    return [
        Cell("cell1", channels, size, []),
        Cell("cell2", 2 * channels, size // 2, ["cell1", *["cell3"] * feedback]),
        Cell("cell3", 2 * channels, size // 4, ["cell2", "cell1"]),
        Cell("cell4", 128, size // 8, ["cell3", "cell2"], dense=True),
        Cell("scores", CLASSES, 1, ["cell4"], dense=True),
    ]


def layer(kind: str, bottoms: list[str], top: str, *settings: str) -> str:
    """Prints a layer that is named like its top, and returns that."""
    wiring = " ".join([*(f'bottom: "{name}"' for name in bottoms), f'top: "{top}"'])
    print("\n  ".join([f'layer {{\n  name: "{top}" type: "{kind}" {wiring}', *settings]) + "\n}")
    return top


class Writer:
    def __init__(self, cells: list[Cell], steps: int, batch: int) -> None:
        self.cells = {cell.name: cell for cell in cells}
        self.last = cells[-1]
        self.steps = steps
        self.batch = batch
        # The step at which the image reaches each cell, and how many more it takes to get out.
        self.arrival = {cell.name: len(cells) if cell.sources else 0 for cell in cells}
        self.exit = {cell.name: 0 if cell is self.last else len(cells) for cell in cells}
        for cell in cells * len(cells):
            for source in cell.sources:
                self.arrival[cell.name] = min(self.arrival[cell.name], self.arrival[source] + 1)
                self.exit[source] = min(self.exit[source], self.exit[cell.name] + 1)
        self.scored = range(self.arrival[self.last.name], steps)

    def is_live(self, name: str, step: int) -> bool:
        return self.arrival[name] <= step < self.steps - self.exit[name]

    def resized(self, blob: str, source: str, cell: Cell, stem: str) -> str:
        side, top = self.cells[source].output_side, f"{stem}/from_{source}"
        if side > cell.side:
            window = f"kernel_size: {side // cell.side} stride: {side // cell.side}"
            return layer("Pooling", [blob], top, f"pooling_param {{ {window} }}")
        if side < cell.side:
            return layer(
                "Upsample", [blob], top, f"upsample_param {{ scale: {cell.side // side} }}"
            )
        return blob

    def weighted(self, cell: Cell, inputs: list[str], stem: str) -> str:
        joined = inputs[0] if len(inputs) == 1 else layer("Concat", inputs, f"{stem}/in")
        kind, block = (
            ("InnerProduct", "inner_product_param {")
            if cell.dense
            else ("Convolution", "convolution_param { kernel_size: 3 pad: 1")
        )
        return layer(
            kind,
            [joined],
            f"{stem}/sum",
            f'param {{ name: "{cell.name}/weights" }} param {{ name: "{cell.name}/bias" }}',
            f'{block} num_output: {cell.channels} weight_filler {{ type: "xavier" }} }}',
        )

    def state(self, cell: Cell, bottoms: list[str], stem: str, *settings: str) -> str:
        decay = f'param {{ name: "{cell.name}/decay" decay_mult: 0 }}'
        return layer("LeakyIntegrator", bottoms, f"{stem}/state", decay, *settings)

    def output(self, cell: Cell, state: str, stem: str) -> str:
        if cell is self.last:
            return state
        if not cell.dense:  # the same as after the ReLU, for a quarter of its work and memory
            window = "pooling_param { kernel_size: 2 stride: 2 }"
            state = layer("Pooling", [state], f"{stem}/pool", window)
        return layer("ReLU", [state], f"{stem}/out")

    def time_batched(self) -> list[str]:
        """Returns the scores of each step that has any."""
        delayed: dict[str, str] = {}
        for name, cell in self.cells.items():
            inputs = [self.resized(delayed[s], s, cell, name) for s in cell.sources] or ["data"]
            constant = "" if cell.sources else " constant_input: true"
            settings = f"leaky_integrator_param {{ steps: {self.steps}{constant} }}"
            state = self.state(cell, [self.weighted(cell, inputs, name)], name, settings)
            if cell is not self.last:
                output = self.output(cell, state, name)
                settings = f"time_delay_param {{ steps: {self.steps} }}"
                delayed[name] = layer("TimeDelay", [output], f"{name}/delayed", settings)
        scores = [f"scores@{step}" for step in range(self.steps)]
        tops = (f'top: "{name}"' for name in scores[1:])
        layer("Slice", [state], scores[0], *tops, "slice_param { axis: 0 }")
        early = " ".join(f'bottom: "{name}"' for name in scores[: self.scored.start])
        print(f'layer {{ name: "too_early" type: "Silence" {early} }}')
        return scores[self.scored.start :]

    def arriving(self, source: str, cell: Cell, step: int) -> str:
        stem = f"{cell.name}@{step}"
        if self.is_live(source, step - 1):
            return self.resized(f"{source}@{step - 1}/out", source, cell, stem)
        sizes = [self.batch, self.cells[source].channels, cell.side, cell.side]
        shape = f"dummy_data_param {{ shape {{ dim: {sizes} }} }}"
        return layer("DummyData", [], f"{stem}/from_{source}", shape)

    def unrolled(self) -> list[str]:
        first = next(iter(self.cells.values()))
        seen = self.weighted(first, ["data"], first.name)
        for step in range(self.steps):
            for name, cell in self.cells.items():
                if not self.is_live(name, step):
                    continue
                stem = f"{name}@{step}"
                inputs = [self.arriving(source, cell, step) for source in cell.sources]
                bottoms = [self.weighted(cell, inputs, stem) if inputs else seen]
                if self.is_live(name, step - 1):
                    bottoms.append(f"{name}@{step - 1}/state")
                self.output(cell, self.state(cell, bottoms, stem), stem)
        return [f"{self.last.name}@{step}/state" for step in self.scored]

    def add_losses(self, scores: list[str]) -> None:
        """The weights add up to 1, so that one learning rate suits any number of steps."""
        weights = [LOSS_GROWTH ** (step - self.steps) for step in self.scored]
        for step, blob, weight in zip(self.scored, scores, weights, strict=True):
            loss_weight = f"loss_weight: {weight / sum(weights):.6g}"
            layer("SoftmaxWithLoss", [blob, "label"], f"loss@{step}", loss_weight)
        layer("Accuracy", [scores[-1], "label"], "accuracy", "include { phase: TEST }")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--feedback", action="store_true", help="from cell 3 to 2; unrolls the net")
    parser.add_argument("--unroll", action="store_true")
    parser.add_argument("--channels", type=int, default=16, help="of the first cell")
    parser.add_argument("--size", type=int, default=32, help="of the images; a multiple of 8")
    parser.add_argument("--batch", type=int, default=32)
    options = parser.parse_args()
    if min(options.channels, options.batch, options.size) < 1 or options.size % 8 != 0:
        parser.error("--channels and --batch must be positive, and --size a multiple of 8")
    cells = design(options.channels, options.size, options.feedback)
    writer = Writer(cells, options.steps, options.batch)
    if not writer.scored:
        parser.error(f"the image takes {writer.scored.start + 1} steps to reach the scores")

    print(f'# From models/bypass/generate.py, with {options.steps} steps.\nname: "bypass"')
    for phase, source in [("TRAIN", '"train.txt" shuffle: true'), ("TEST", '"val.txt"')]:
        size = f"new_height: {options.size} new_width: {options.size}"
        layer(
            "ImageData",
            [],
            "data",
            f'top: "label" include {{ phase: {phase} }}',
            "transform_param { mean_value: 170 scale: 0.02 }",
            f"image_data_param {{ source: {source} batch_size: {options.batch}",
            f"  {size} is_color: false }}",
        )
    writer.add_losses(
        writer.unrolled() if options.unroll or options.feedback else writer.time_batched()
    )


if __name__ == "__main__":
    main()
