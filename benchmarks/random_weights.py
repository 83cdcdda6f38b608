"""Saves a net's initial weights, with BatchNorm's variances at 1 so that its values stay finite.

usage: random_weights.py PROTOTXT CAFFEMODEL
"""

import sys

import caffe

net = caffe.Net(sys.argv[1], caffe.TEST, optimize=True)
for layer in net.layers:
    if layer.type == "BatchNorm":
        layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1
net.save(sys.argv[2])
