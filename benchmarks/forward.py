"""Times Net.forward on a new input, with the flags and the log lines of `caffe time`."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import caffe
import numpy as np

WARM_UP = 3


def time_passes(net: caffe.Net) -> list[float]:
    name = net.inputs[0]
    net.blobs[name].reshape(*map(int, options.synthetic.split(",")))
    inputs = {name: 255 * np.random.default_rng(0).random(net.blobs[name].shape, np.float32)}
    seconds = []
    for _ in range(WARM_UP + options.iterations):
        start = time.perf_counter()
        net.forward(None, None, None, **inputs)
        seconds.append(time.perf_counter() - start)
    return seconds[WARM_UP:]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", required=True)
parser.add_argument("--weights")
parser.add_argument("--synthetic", required=True, help="N,C,H,W")
parser.add_argument("--threads", type=int, default=0, help="for each stream")
parser.add_argument("--streams", type=int, default=1, help="the clones that run at the same time")
parser.add_argument("--iterations", type=int, default=10)
parser.add_argument("--optimize", action="store_true")
options = parser.parse_args()

caffe.set_num_threads(options.threads)
first = caffe.Net(options.model, options.weights, caffe.TEST, optimize=options.optimize)
with ThreadPoolExecutor(options.streams) as pool:
    for stream in pool.map(
        time_passes, [first, *(first.clone() for _ in range(1, options.streams))]
    ):
        for each in stream:
            print(f"forward-backward time: {1000 * each:.4f} ms")
