"""The reference segmentation net, for the 11 classes of CamVid at 240x180. The architecture is from
a caffe-jacinto user's public report, "slower training speed". It reads image lists, or LMDBs in the
stage "lmdb". data/prepare_camvid.sh makes both."""

from typing import Any

from blocks import FROZEN, Model, image_pairs, window
from caffe import layers as L
from caffe.net_spec import Top

CLASSES = 11
SCALING = {"scale_prob": 0.5, "scale_min": 0.75, "scale_max": 1.25}
SPLITS: list[tuple[str, str, dict[str, Any], dict[str, Any]]] = [
    (
        "TRAIN",
        "train",
        {"crop_size": 72, "mirror": True},
        {"batch_size": 32, "shuffle": True, **SCALING},
    ),
    ("TEST", "val", {"crop_size": 176}, {"batch_size": 1}),
]

model = Model("reference", moving_average_fraction=0.99, eps=0.0001)


def unit(name: str, x: Top, channels: int, **shape: int) -> Top:
    rates = [{"lr_mult": 1}, {"lr_mult": 2, "decay_mult": 0}]
    return model.normalized(name, x, True, num_output=channels, param=rates, **window(3, **shape))


def residual(name: str, x: Top, channels: int, first: str, second: str) -> Top:
    y = unit(second, unit(first, x, channels, dilation=2), channels, dilation=2, group=4)
    return model.add(name, L.Eltwise(x, y))


model.heading("Lists. Images are halved as they are read, and class 11 becomes void.")
for phase, split, transform, batches in SPLITS:
    data, label = model.data(
        "ImageLabelListData",
        ["data", "label"],
        include={"phase": phase, "not_stage": "lmdb"},
        transform_param={**transform, "num_labels": CLASSES},
        image_label_data_param={
            "image_list_path": f"data/camvid/{split}_images.txt",
            "label_list_path": f"data/camvid/{split}_labels.txt",
            "size_max": 240,
            **batches,
        },
    )
model.heading("LMDBs")
for phase, split, transform, batches in SPLITS:
    model.data(
        "ImageLabelData",
        ["data", "label"],
        include={"phase": phase, "stage": "lmdb"},
        transform_param=transform,
        image_label_data_param=image_pairs(f"data/camvid/{split}", **batches),
    )

model.heading("Full size")
x = model.add("data/bias", L.Bias(data, param=FROZEN, filler={"value": -128}))
x = unit("conv1a", x, 32)
model.heading("Half size")
x = residual("res1_sum", unit("down1", x, 32, stride=2, group=4), 32, "conv2a", "conv3a")
model.heading("Quarter size")
x = residual("res2_sum", unit("down2", x, 64, stride=2, group=4), 64, "conv4a", "conv5a")
detail = residual("res3_sum", x, 64, "conv6a", "conv7a")
model.heading("Eighth size")
x = residual("res4_sum", unit("down3", x, 128, stride=2, group=4), 128, "conv6b", "conv7b")
x = unit("conv8b", x, 64)
model.heading("Back up to full size")
x = model.add("concat", L.Concat(detail, model.doubled("deconv3", x, 64)))
for suffix, channels in ("a", 64), ("b", 64), ("c", CLASSES):
    x = unit(f"conv_final1{suffix}", x, channels)
model.add_pixel_loss(model.doubled("deconv1", model.doubled("deconv2", x, CLASSES), CLASSES), label)
model.print(__doc__)
