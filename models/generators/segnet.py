"""The shape of SegNet-Basic (Badrinarayanan, Kendall and Cipolla), for the 11 classes of CamVid at
240x180. Sides must be multiples of 16. scripts/example.sh prepares the data and trains it."""

from blocks import Model, halved, image_pairs, window
from caffe import layers as L

LEVELS = 1, 2, 3, 4
FILTERS = {"num_output": 64, "bias_term": False, **window(7)}

model = Model("segnet", moving_average_fraction=0.95)
for phase, transform, source in [
    ("TRAIN", {"crop_size": 96, "mirror": True}, image_pairs("train", 8, shuffle=True)),
    ("TEST", {"crop_size": 176}, image_pairs("val", 1)),
]:
    x, label = model.data(
        "ImageLabelData",
        ["data", "label"],
        include={"phase": phase},
        transform_param={**transform, "mean_value": 108},
        image_label_data_param=source,
    )

model.heading("Down, remembering where each maximum was")
for level in LEVELS:
    pooled, mask = halved(model.normalized(f"down{level}", x, True, **FILTERS), ntop=2)
    x = model.add(f"pool{level}", pooled)
    model.add(f"mask{level}", mask)
model.heading("Up, putting each value back there")
for level in reversed(LEVELS):
    x = model.add(f"unpool{level}", L.Upsample(x, model.spec[f"mask{level}"]))
    x = model.normalized(f"up{level}", x, relu=False, **FILTERS)
x = model.add(
    "scores", L.Convolution(x, num_output=11, weight_filler={"type": "msra"}, **window(1))
)
model.add_pixel_loss(x, label, by_class=False)
model.print(__doc__)
