"""What the SSD detectors are built from."""

from typing import Any

from blocks import IN_TEST, Model, window
from caffe import layers as L
from caffe.net_spec import Top

IN_TRAIN = {"phase": "TRAIN"}
CODE = {"code_type": "CENTER_SIZE"}


def warped(height: int, width: int) -> dict[str, Any]:
    return {"mean_value": 128, "scale": 1 / 64, "resize_param": {"height": height, "width": width}}


def whole_or_cropped(min_scale: float) -> list[dict[str, Any]]:
    """Samplers for the whole image, and for two crops that keep most of some object."""
    shape = {"min_scale": min_scale, "min_aspect_ratio": 0.75, "max_aspect_ratio": 1.25}
    crop = {"sampler": shape, "sample_constraint": {"min_object_coverage": 0.75}, "max_sample": 2}
    return [{"max_sample": 1}, crop]


class Detector(Model):
    """`classes` counts the background."""

    def __init__(self, name: str, classes: int) -> None:
        super().__init__(name, moving_average_fraction=0.95, eps=0.0001)
        self.classes = classes
        self.parts: dict[str, list[Top]] = {"loc": [], "conf": [], "priors": []}

    def unit(self, name: str, x: Top, channels: int, **shape: int) -> Top:
        settings = {"num_output": channels, "bias_term": False, **window(3, **shape)}
        return self.normalized(name, x, True, **settings)

    def head(self, name: str, x: Top, sizes: list[int], ratios: list[int] | None = None) -> None:
        """Offsets and scores for each prior of each cell of `x`."""
        kinds = len(sizes) * (1 + 2 * len(ratios or []))
        for part, values in [("loc", 4), ("conf", self.classes)]:
            filler = {"type": "gaussian", "std": 0.01}
            y = L.Convolution(x, num_output=kinds * values, weight_filler=filler, **window(3))
            y = L.Permute(self.add(f"{name}_{part}", y), order=[0, 2, 3, 1])
            y = L.Flatten(self.add(f"{name}_{part}/permuted", y))
            self.parts[part].append(self.add(f"{name}_{part}/flat", y))
        shapes = {"min_size": sizes, "aspect_ratio": ratios or [], "variance": [0.1, 0.1, 0.2, 0.2]}
        priors = L.PriorBox(x, self.spec.data, **shapes)
        self.parts["priors"].append(self.add(f"{name}_priors", priors))

    def add_loss_and_score(self, label: Top) -> None:
        self.heading("All heads together, and the loss")
        loc, conf, priors = (
            self.add(part, L.Concat(*tops, axis=2 if part == "priors" else 1))
            for part, tops in self.parts.items()
        )
        classes = {"num_classes": self.classes}
        self.spec.loss = L.MultiBoxLoss(
            loc, conf, priors, label, include=IN_TRAIN, multibox_loss_param=classes | CODE
        )
        self.heading("Detections and their score")
        x = self.add("rows", L.Reshape(conf, shape={"dim": [0, -1, self.classes]}, include=IN_TEST))
        x = self.add("rows/softmax", L.Softmax(x, axis=2, include=IN_TEST))
        x = self.add("probabilities", L.Flatten(x, include=IN_TEST))
        rules = {
            "nms_param": {"nms_threshold": 0.45, "top_k": 200},
            "keep_top_k": 100,
            "confidence_threshold": 0.02,
        }
        x = L.DetectionOutput(
            loc, x, priors, include=IN_TEST, detection_output_param=classes | CODE | rules
        )
        x = self.add("detection_out", x)
        self.spec.detection_eval = L.DetectionEvaluate(x, label, include=IN_TEST, **classes)
