"""What the models are built from."""

from typing import Any

from caffe import NetSpec
from caffe import layers as L
from caffe.net_spec import Top
from layout import print_net

FROZEN = {"lr_mult": 0, "decay_mult": 0}
IN_TEST = {"phase": "TEST"}
VOID = {"ignore_label": 255}


class Model:
    """A NetSpec with headings. Each method adds layers, and returns the top to go on from."""

    def __init__(self, name: str, **batch_norm: float) -> None:
        self.name = name
        self.batch_norm = batch_norm
        self.spec = NetSpec()
        self.headings: dict[int, str] = {}

    def heading(self, text: str) -> None:
        self.headings[len(self.spec.to_proto().layer)] = text

    def print(self, about: str) -> None:
        net = self.spec.to_proto()
        net.name = self.name
        print_net(net, about, self.headings)

    def add(self, name: str, top: Top) -> Top:
        self.spec[name] = top
        return top

    def data(self, kind: str, tops: list[str], **settings: Any) -> list[Top]:
        """The first call gives the tops; later ones make the same tops in other phases."""
        if tops[0] in self.spec:
            other = getattr(L, kind)(ntop=0, top=tops, name="data", **settings)
            self.spec[f"data {len(self.spec.tops)}"] = other
        else:
            self.spec.tops.update(
                zip(tops, getattr(L, kind)(ntop=len(tops), **settings), strict=True)
            )
        return [self.spec[name] for name in tops]

    def normalized(self, name: str, x: Top, relu: bool = True, **convolution: Any) -> Top:
        """Convolution, BatchNorm and ReLU."""
        x = self.add(name, L.Convolution(x, weight_filler={"type": "msra"}, **convolution))
        x = self.add(
            f"{name}/bn", L.BatchNorm(x, in_place=True, scale_bias=True, **self.batch_norm)
        )
        return self.add(f"{name}/relu", L.ReLU(x, in_place=True)) if relu else x

    def doubled(self, name: str, x: Top, channels: int) -> Top:
        """Bilinear upsampling, which learns nothing."""
        window = {"kernel_size": 4, "stride": 2, "pad": 1, "weight_filler": {"type": "bilinear"}}
        settings = {"num_output": channels, "group": channels, **window}
        return self.add(name, L.Deconvolution(x, param=FROZEN, convolution_param=settings))

    def add_pixel_loss(self, scores: Top, label: Top, by_class: bool = True) -> None:
        self.heading("Loss and scores. Label 255 is void.")
        self.spec.loss = L.SoftmaxWithLoss(scores, label, loss_param=VOID)
        metric = {"include": IN_TEST, "accuracy_param": VOID}
        self.spec.accuracy = L.Accuracy(scores, label, **metric)
        if by_class:
            tops = L.IOUAccuracy(scores, label, name="iou", ntop=2, **metric)
            self.spec.mean_iou, self.spec.class_iou = tops
        else:
            self.spec.mean_iou = L.IOUAccuracy(scores, label, **metric)


def window(size: int, dilation: int = 1, stride: int = 1, group: int = 1) -> dict[str, int]:
    """A convolution's, padded to keep the size. Defaults are left out."""
    unusual = {"dilation": dilation, "stride": stride, "group": group}
    padded = {"kernel_size": size, "pad": dilation * (size // 2)}
    return padded | {name: value for name, value in unusual.items() if value != 1}


def halved(x: Top, **more: Any) -> Any:
    return L.Pooling(x, pool="MAX", kernel_size=2, stride=2, **more)


def image_pairs(stem: str, batch_size: int, **more: Any) -> dict[str, Any]:
    """For ImageLabelData, from the two databases of convert_image_labels."""
    paths = {"image_list_path": f"{stem}_images_lmdb", "label_list_path": f"{stem}_labels_lmdb"}
    return {**paths, "backend": "LMDB", "batch_size": batch_size, **more}
