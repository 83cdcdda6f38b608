"""Reads lines of digits of any width: convolutions, a bidirectional LSTM, and CTC. Class 0 is the
blank. scripts/example.sh draws the data and trains it."""

from blocks import IN_TEST, Model, halved, window
from caffe import layers as L

XAVIER = {"type": "xavier"}
CELLS = {"num_output": 90, "weight_filler": XAVIER}

model = Model("text_lines", moving_average_fraction=0.95)
n = model.spec
for phase, source, order in [("TRAIN", "train.txt", {"shuffle": True}), ("TEST", "val.txt", {})]:
    x, label, fill = model.data(
        "TextLineData",
        ["data", "label", "fill"],
        include={"phase": phase},
        transform_param={"mean_value": 128},
        text_line_data_param={"source": source, "height": 32, "batch_size": 32, **order},
    )

model.heading("A column of features for every 4 pixels")
for level, channels in enumerate([16, 32, 32], 1):
    x = model.normalized(f"conv{level}", x, True, num_output=channels, bias_term=False, **window(3))
    if level < 3:
        x = model.add(f"pool{level}", halved(x))
n.pool3 = L.Pooling(x, pool="MAX", kernel_h=2, kernel_w=1, stride_h=2, stride_w=1)
n.columns = L.Permute(n.pool3, order=[3, 0, 1, 2])

model.heading('Both ways. "fill" keeps each line\'s padding behind it.')
n.rightward = L.LSTM(n.columns, recurrent_param=CELLS)
n.flipped = L.Reverse(n.columns, fill)
n.leftward = L.LSTM(n.flipped, recurrent_param=CELLS)
n.unflipped = L.Reverse(n.leftward, fill)
n.both = L.Concat(n.rightward, n.unflipped, axis=2)
n.scores = L.InnerProduct(n.both, num_output=11, axis=2, weight_filler=XAVIER)
n.loss = L.CtcLoss(n.scores, label, fill)
n.accuracy, n.character_error_rate = L.CTCGreedyDecoder(
    n.scores, label, fill, ntop=2, name="reading", include=IN_TEST
)
model.print(__doc__)
