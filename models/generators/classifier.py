"""A small classifier of 10 classes: for MNIST, or for CIFAR-10 in the stage "cifar10"."""

from blocks import IN_TEST, Model, halved, window
from caffe import layers as L

model = Model("classifier", moving_average_fraction=0.95, eps=0.0001)
for folder, rule, augmentation in [
    ("mnist", {"not_stage": "cifar10"}, {}),
    ("cifar10", {"stage": "cifar10"}, {"mirror": True}),
]:
    for phase, transform, batches in [
        ("TRAIN", augmentation, {"batch_size": 64, "shuffle": True}),
        ("TEST", {}, {"batch_size": 50}),
    ]:
        x, label = model.data(
            "Data",
            ["data", "label"],
            include={"phase": phase, **rule},
            transform_param={"scale": 1 / 128, "mean_value": 128, **transform},
            source=f"data/{folder}/{phase.lower()}_lmdb",
            backend="LMDB",
            **batches,
        )

for level, channels in enumerate([32, 64, 64], 1):
    x = model.normalized(f"conv{level}", x, True, num_output=channels, bias_term=False, **window(3))
    x = model.add(f"pool{level}", halved(x))
n = model.spec
n.dropout = L.Dropout(x, dropout_ratio=0.2, in_place=True)
n.scores = L.InnerProduct(n.dropout, num_output=10, weight_filler={"type": "xavier"})
n.loss = L.SoftmaxWithLoss(n.scores, label)
n.accuracy = L.Accuracy(n.scores, label, include=IN_TEST)
model.print(__doc__)
