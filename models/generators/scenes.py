"""A small segmentation net for the 7 classes that `caffe generate_scenes` draws."""

from blocks import Model, image_pairs, window
from caffe import layers as L
from caffe.net_spec import Top

CLASSES = 7
CHANNELS = 32

model = Model("scenes", moving_average_fraction=0.95, eps=0.0001)


def unit(name: str, x: Top, **shape: int) -> Top:
    return model.normalized(
        name, x, True, num_output=CHANNELS, bias_term=False, **window(3, **shape)
    )


for phase, transform, source in [
    ("TRAIN", {"crop_size": 96, "mirror": True}, image_pairs("train", 16, shuffle=True)),
    ("TEST", {}, image_pairs("val", 1)),
]:
    data, label = model.data(
        "ImageLabelData",
        ["data", "label"],
        include={"phase": phase},
        transform_param={**transform, "mean_value": 128},
        image_label_data_param=source,
    )

model.heading("Detail, at half size")
fine = unit("fine", data, stride=2)
model.heading("Context, at quarter size")
x = unit("far", unit("near", unit("down", fine, stride=2), dilation=2), dilation=4)
model.heading("Both together")
x = unit("mix", model.add("sum", L.Eltwise(fine, model.doubled("context", x, CHANNELS))))
x = L.Convolution(x, num_output=CLASSES, kernel_size=1, weight_filler={"type": "xavier"})
model.add_pixel_loss(model.doubled("scores", model.add("classes", x), CLASSES), label)
model.print(__doc__)
