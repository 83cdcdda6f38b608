"""An SSD for the red cells, white cells and platelets of the BCCD data set. At half the pictures'
size, those are about 50, 95 and 20 pixels wide. It is tested on the validation split, or
with `-stage test` on the test split."""

from ssd import Detector, warped, whole_or_cropped

LIGHT = {
    "brightness_prob": 0.5,
    "brightness_delta": 16,
    "contrast_prob": 0.5,
    "contrast_lower": 0.875,
    "contrast_upper": 1.125,
}

model = Detector("bccd", classes=4)
for rule, transform, source, samplers in [
    (
        {"phase": "TRAIN"},
        {"mirror": True, "emit_constraint": {"emit_type": "CENTER"}, "distort_param": LIGHT},
        {"source": "train_lmdb", "batch_size": 8, "shuffle": True},
        whole_or_cropped(0.75),
    ),
    ({"phase": "TEST", "not_stage": "test"}, {}, {"source": "val_lmdb", "batch_size": 3}, []),
    ({"phase": "TEST", "stage": "test"}, {}, {"source": "test_lmdb", "batch_size": 3}, []),
]:
    data, label = model.data(
        "AnnotatedData",
        ["data", "label"],
        include=rule,
        transform_param=warped(240, 320) | transform,
        data_param=source | {"backend": "LMDB"},
        annotated_data_param={"batch_sampler": samplers, "label_map_file": "labelmap.prototxt"},
    )

model.heading("Features, at an eighth and a sixteenth of the size")
x = model.unit("conv2", model.unit("conv1", data, 16, stride=2), 24, stride=2)
fine = model.unit("conv4", model.unit("conv3", x, 48, stride=2), 48)
x = model.unit("conv6", model.unit("conv5", fine, 64, stride=2), 64)
coarse = model.unit("conv7", x, 64)
model.heading("Heads")
model.head("platelet", fine, [18, 26])
model.head("cell", coarse, [40, 56, 80, 112])
model.add_loss_and_score(label)
model.print(__doc__)
