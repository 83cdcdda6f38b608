import caffe
import numpy as np


class Line(caffe.Layer):
    """Points on the line t = 3 x."""

    def setup(self, bottom, top):
        self.random = np.random.default_rng(self.rank)

    def reshape(self, bottom, top):
        for blob in top:
            blob.reshape(int(self.param_str), 1)

    def forward(self, bottom, top):
        top[0].data[...] = self.random.standard_normal(top[0].shape)
        top[1].data[...] = 3 * top[0].data


class Gain(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = 2

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = self.blobs[0].data * bottom[0].data

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] = (top[0].diff * bottom[0].data).sum()
        if propagate_down[0]:
            bottom[0].diff[...] = self.blobs[0].data * top[0].diff


class Positives(caffe.Layer):
    """Its top's shape depends on the values."""

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        chosen = bottom[0].data[bottom[0].data > 0]
        if not chosen.size:
            raise LookupError("nothing is positive")
        top[0].reshape(chosen.size)
        top[0].data[...] = chosen
