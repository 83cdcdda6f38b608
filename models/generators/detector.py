"""A small SSD for the buildings, trees, cars and signs that `caffe generate_scenes` draws. It reads
the lists of images and annotations as they are, with no database."""

from ssd import Detector, warped, whole_or_cropped

model = Detector("detector", classes=5)
for phase, transform, source, samplers in [
    (
        "TRAIN",
        {"mirror": True, "emit_constraint": {"emit_type": "CENTER"}},
        {"source": "train_objects.txt", "batch_size": 16, "shuffle": True},
        whole_or_cropped(0.75),
    ),
    ("TEST", {}, {"source": "val_objects.txt", "batch_size": 8}, []),
]:
    data, label = model.data(
        "AnnotatedData",
        ["data", "label"],
        include={"phase": phase},
        transform_param=warped(120, 160) | transform,
        data_param=source,
        annotated_data_param={"batch_sampler": samplers, "label_map_file": "labelmap.prototxt"},
    )

model.heading("Features, at an eighth and a sixteenth of the size")
x = model.unit("conv2", model.unit("conv1", data, 16, stride=2), 32, stride=2)
fine = model.unit("conv4", model.unit("conv3", x, 48, stride=2), 48)
coarse = model.unit("conv6", model.unit("conv5", fine, 64, stride=2), 64)
model.heading("Heads")
model.head("small", fine, [16, 24], [2])
model.head("large", coarse, [36])
model.add_loss_and_score(label)
model.print(__doc__)
