"""Times Net.forward, with the flags and the log lines of `caffe time`."""

import argparse
import time

import caffe
import numpy as np

WARM_UP = 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", required=True)
parser.add_argument("--synthetic", required=True, help="N,C,H,W")
parser.add_argument("--threads", type=int, default=0)
parser.add_argument("--iterations", type=int, default=10)
parser.add_argument("--optimize", action="store_true")
parser.add_argument("--feed", action="store_true", help="pass the input anew each time")
options = parser.parse_args()

caffe.set_num_threads(options.threads)
net = caffe.Net(options.model, caffe.TEST, optimize=options.optimize)
name = net.inputs[0]
net.blobs[name].reshape(*map(int, options.synthetic.split(",")))
inputs = {name: np.random.default_rng(0).standard_normal(net.blobs[name].shape, np.float32)}
for iteration in range(-WARM_UP, options.iterations):
    start = time.perf_counter()
    net.forward(None, None, None, **(inputs if options.feed or iteration < 0 else {}))
    if iteration >= 0:
        print(f"forward-backward time: {1000 * (time.perf_counter() - start):.4f} ms")
