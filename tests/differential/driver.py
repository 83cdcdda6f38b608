"""Runs jobs in whichever Caffe this Python imports. BVLC's Python may be as old as 3.6.

Each line of standard input is a job, as JSON, and is answered with its exit status. It runs in a
child process, because BVLC Caffe aborts on what it refuses.
"""

import json
import os
import resource
import signal
import subprocess
import sys

import caffe
import numpy as np


class Job:
    def __init__(self, results, inputs, noise, optimize):
        self.results = results
        self.inputs = inputs
        self.noise = noise
        self.options = {"optimize": True} if optimize else {}

    def record(self, key, array):
        print(json.dumps([key, array.shape, array.ravel().tolist()]), file=self.results)

    def write(self, array, values):
        """With `noise`, all but whole numbers, which may be labels, move by a few roundings."""
        values = np.reshape(values, array.shape)
        if self.noise:
            factors = 1 + np.random.RandomState(self.noise).uniform(-1e-6, 1e-6, array.shape)
            values = np.where(values == np.round(values), values, values * factors)
        array[...] = values

    def feed(self, net):
        for name, values in self.inputs.items():
            if name in net.inputs:
                self.write(net.blobs[name].data, values)

    def randomize(self, net):
        random = np.random.RandomState(0)
        for _, kind, blob in parameters(net):
            low = 0.5 if kind == "BatchNorm" else -1
            self.write(blob.data, random.uniform(low, 1, blob.data.shape))

    def record_parameters(self, what, net, field="data"):
        for name, _, blob in parameters(net):
            self.record(what + " " + name, getattr(blob, field))

    def record_blobs(self, what, net):
        hidden = ["(automatic)", *(net.inputs if self.options else [])]
        for name, blob in net.blobs.items():
            if "_split_" not in name and name not in hidden:
                self.record(what + " " + name, blob.data)

    def net(self, model, phase, state=None, weights=None, passes=1, backward=None, save=None):
        net = caffe.Net(model, getattr(caffe, phase), **dict(state or {}, **self.options))
        if weights:
            net.copy_from(weights)
        self.record_parameters("initial", net)
        if not weights:
            self.randomize(net)
        if any(layer.type == "MemoryData" for layer in net.layers):
            net.set_input_arrays(np.load("../data.npy"), np.load("../labels.npy"))
        for index in range(passes):
            self.feed(net)
            net.forward()
            self.record_blobs("blob" if index == 0 else f"blob (pass {index})", net)
        if save:
            net.save(save)
        if backward == "forced":
            for name in net.outputs:
                if not net.blob_loss_weights[name]:
                    diff = net.blobs[name].diff
                    self.write(diff, np.random.RandomState(1).uniform(-1, 1, diff.shape))
            for name, diff in net.backward().items():
                self.record("gradient " + name, diff)
        elif backward:
            net.backward()
        if backward:
            self.record_parameters("gradient", net, "diff")
        self.record_parameters("final", net)

    def solver(self, file, result, resume=None):
        solver = caffe.get_solver(file, **self.options)
        self.randomize(solver.net)
        for net in [solver.net, *solver.test_nets]:
            self.feed(net)
        if resume:
            solver.restore(resume)
        solver.solve()
        solver.net.copy_from(result)
        self.record_parameters("trained", solver.net)

    def tool(self, words):
        subprocess.check_call([os.path.join(sys.argv[1], words[0]), *words[1:]])


def parameters(net):
    """Layers may have no name or the same name, so a blob is known by its position."""
    layers = [layer for layer in net.layers if len(layer.blobs)]
    for position, layer in enumerate(layers):
        for index, blob in enumerate(layer.blobs):
            yield f"{layer.type} {position}.{index}", layer.type, blob


def run(folder, name, action, arguments, **setting):
    os.chdir(folder)
    with open(name + ".log", "w") as log, open(name + ".results", "w") as results:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        signal.alarm(60)
        try:
            getattr(Job(results, **setting), action)(**arguments)
        except Exception as error:
            print("Refused:", error, file=sys.stderr, flush=True)
            return 1
    return 0


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            os._exit(run(**json.loads(line)))
        print(os.waitpid(child, 0)[1], flush=True)
