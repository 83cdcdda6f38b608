"""Records a bidirectional LSTM with CTC on lines of unequal length, in Caffe's arrangement."""

from pathlib import Path

import numpy
import torch
from torch.nn.utils import rnn

STEPS, INPUTS, UNITS, CLASSES = 24, 5, 19, 6
LENGTHS = torch.tensor([24, 7, 18, 3])
LABELS = torch.tensor([[1, 2, 2, 5, 1], [3, 3, 3, 4, 0], [4, 0, 0, 0, 0], [0, 0, 0, 0, 0]])


def save(name, tensor):
    numpy.save(Path(__file__).parent / "blstm_ctc" / name, tensor.detach().float().numpy())


def caffe_order(tensor):
    return tensor.unflatten(0, (4, UNITS))[[0, 1, 3, 2]].flatten(0, 1)


torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
lstm = torch.nn.LSTM(INPUTS, UNITS, bidirectional=True)
dense = torch.nn.Linear(2 * UNITS, CLASSES)
x = (3 * torch.randn(STEPS, len(LENGTHS), INPUTS)).requires_grad_()
both, _ = rnn.pad_packed_sequence(
    lstm(rnn.pack_padded_sequence(x, LENGTHS, enforce_sorted=False))[0]
)
scores = (8 * dense(both)).log_softmax(2)
loss = torch.nn.functional.ctc_loss(
    scores, LABELS, LENGTHS, LABELS.count_nonzero(1), reduction="sum"
)
loss.backward()

for name, tensor in [("x", x), ("dx", x.grad), ("labels", LABELS), ("fill", LENGTHS / STEPS)]:
    save(name, tensor)
save("loss", loss / len(LENGTHS))
for layer, suffix in [("rightward", "l0"), ("leftward", "l0_reverse")]:
    blobs = [getattr(lstm, f"{kind}_{suffix}") for kind in ["weight_ih", "bias_ih", "weight_hh"]]
    for i, blob in enumerate(blobs):
        second_bias = getattr(lstm, f"bias_hh_{suffix}") if i == 1 else 0
        save(f"{layer}_{i}", caffe_order(blob + second_bias))
        save(f"d{layer}_{i}", caffe_order(blob.grad))
for i, blob in enumerate(dense.parameters()):
    save(f"scores_{i}", 8 * blob)
    save(f"dscores_{i}", blob.grad / 8)
