"""Small stand-ins for py-faster-rcnn's Python layers. They use the interface as those do: the old
`param_str_`, `str(self.phase)`, tops that `forward` reshapes, and a `backward` that passes."""

import ast

import caffe
import numpy as np

MODULES = [
    "roi_data_layer.layer",
    "rpn.anchor_target_layer",
    "rpn.proposal_layer",
    "rpn.proposal_target_layer",
]
REGIONS = {"TRAIN": 12, "TEST": 6}
ANCHORS = 9


class Base(caffe.Layer):
    def reshape(self, bottom, top):
        pass

    def backward(self, top, propagate_down, bottom):
        pass

    def setting(self, name):
        return ast.literal_eval(f"{{{self.param_str_}}}")[name]

    @staticmethod
    def give(top, *arrays):
        for blob, array in zip(top, arrays, strict=True):
            blob.reshape(*np.shape(array))
            blob.data[...] = array


class RoIDataLayer(Base):
    """Takes turns over the (image, boxes) that the script gives it."""

    def set_roidb(self, roidb):
        self.roidb, self.steps = roidb, 0

    def setup(self, bottom, top):
        self.give(top, np.zeros((1, 3, 64, 64)), np.zeros((1, 3)), np.zeros((1, 4)))

    def forward(self, bottom, top):
        image, boxes = self.roidb[self.steps % len(self.roidb)]
        self.steps += 1
        self.give(top, image[None], [[*image.shape[1:], 1]], boxes)


class AnchorTargetLayer(Base):
    """The anchors at the centre of each object are positive, and the first row's are negative."""

    def setup(self, bottom, top):
        self.forward(bottom, top)

    def forward(self, bottom, top):
        height, width = bottom[0].data.shape[-2:]
        labels = np.full((ANCHORS, height, width), -1)
        labels[:, 0] = 0
        for box in bottom[1].data:
            x, y = ((box[:2] + box[2:4]) / 2 // self.setting("feat_stride")).astype(int)
            labels[:, y, x] = 1
        inside = np.repeat(labels == 1, 4, axis=0)[None]
        self.give(top, labels.reshape(1, 1, -1, width), inside / 4, inside, inside / inside.sum())


class ProposalLayer(Base):
    """A square around each of the best anchors whose score is above `threshold`."""

    threshold = 0

    def setup(self, bottom, top):
        top[0].reshape(1, 5)

    def forward(self, bottom, top):
        scores = bottom[0].data[0, bottom[0].channels // 2 :]
        count = min(REGIONS[str(self.phase)], (scores > self.threshold).sum())
        _, y, x = np.unravel_index(np.argsort(-scores.ravel())[:count], scores.shape)
        centres = np.c_[x, y] * self.setting("feat_stride")
        self.give(top, np.c_[np.zeros(count), centres - 20, centres + 20])


class ProposalTargetLayer(Base):
    """The proposals are background, and the objects themselves are added to them."""

    def setup(self, bottom, top):
        weights = np.zeros((1, 4 * self.setting("num_classes")))
        self.give(top, np.zeros((1, 5)), np.zeros((1, 1)), weights, weights, weights)

    def forward(self, bottom, top):
        proposals, objects = bottom[0].data, bottom[1].data
        regions = np.r_[proposals, np.c_[np.zeros(len(objects)), objects[:, :4]]]
        labels = np.r_[np.zeros(len(proposals)), objects[:, 4]]
        classes = np.arange(self.setting("num_classes")).repeat(4)
        weights = (labels[:, None] == classes) & (classes > 0)
        self.give(top, regions, labels, weights / 2, weights, weights)
