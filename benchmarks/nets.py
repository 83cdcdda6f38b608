"""The nets that are compared, with the shapes at which they train and take one image."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import families
import recipe
from contest import ROOT

SHARED = ROOT.parent / "shared"


@dataclass
class Net:
    name: str
    source: Path | Callable[[families.Builder], str]
    batch: str | None  # None if it is not trained
    image: str
    deploy: str | None = None  # the file beside the source that is made for inference

    @property
    def is_published(self) -> bool:
        return isinstance(self.source, Path)

    def exists(self) -> bool:
        return not isinstance(self.source, Path) or self.source.exists()

    def text(self, training: bool) -> str:
        if not isinstance(self.source, Path):
            return families.prototxt(self.source)
        other = self.deploy and not training and self.source.with_name(self.deploy)
        return (other or self.source).read_text()


def jacinto(name: str, folder: str, batch: str, image: str) -> Net:
    path = SHARED / "nets/jacinto/0.17" / folder / "initial/train.prototxt"
    return Net(name, path, batch, image, "deploy.prototxt")


def bvlc(name: str, path: str, batch: str, image: str, deploy: str = "deploy") -> Net:
    return Net(name, SHARED / f"nets/bvlc/{path}.prototxt", batch, image, f"{deploy}.prototxt")


def zoo(name: str, stem: str, batch: str | None, image: str) -> Net:
    return Net(name, SHARED / f"zoo/deploy/{stem}.prototxt", batch, image)


REFERENCE = SHARED / "nets/reference_train.prototxt" if SHARED.exists() else ROOT / recipe.NET
CIFAR = "cifar10_quick/cifar10_quick_train_test"
NETS = [
    Net("Reference", REFERENCE, "128,3,72,72", "1,3,360,480"),
    jacinto("JSegNet21", "cityscapes5_jsegnet21v2", "4,3,320,320", "1,3,512,1024"),
    jacinto("JacintoNet11", "imagenet_jacintonet11v2", "32,3,224,224", "1,3,224,224"),
    jacinto("MobileNet-0.5", "imagenet_mobilenet-0.5", "32,3,224,224", "1,3,224,224"),
    bvlc("AlexNet", "bvlc_alexnet/train_val", "32,3,227,227", "1,3,227,227"),
    bvlc("GoogLeNet", "bvlc_googlenet/train_val", "16,3,224,224", "1,3,224,224"),
    bvlc("cifar10_quick", CIFAR, "100,3,32,32", "1,3,32,32", "cifar10_quick"),
    zoo("ResNet-50", "resnet50", "8,3,224,224", "1,3,224,224"),
    zoo("SqueezeNet", "squeezenet_v1.1", "16,3,227,227", "1,3,227,227"),
    zoo("MobileNet-v2", "mobilenet_v2", "16,3,224,224", "1,3,224,224"),
    zoo("MobileNet-SSD", "mobilenet_ssd", None, "1,3,300,300"),
    Net("Plain-stack", families.plain_stack, "7,3,117,141", "1,3,117,141"),
    Net("Encoder-decoder", families.encoder_decoder, "3,3,136,184", "1,3,232,312"),
    Net("Dense-concatenation", families.dense_concatenation, "11,3,171,203", "1,3,171,203"),
    Net("Many-groups", families.many_groups, "7,3,187,165", "1,3,187,165"),
    Net("Gated-mobile", families.gated_mobile, "13,3,203,181", "1,3,203,181"),
]
JDETNET = SHARED / "nets/jacinto/0.17/voc0712_jdetnet_ssd768x320/initial/train.prototxt"
DETECTORS = {
    "Small-SSD": (SHARED / "detection/net/train_val.prototxt", "16,3,128,160"),
    "JDetNet": (JDETNET, "4,3,320,768"),
    "MobileNet-SSD": (SHARED / "zoo/train/mobilenet_ssd_train.prototxt", "8,3,300,300"),
    "ZF-SSD": (SHARED / "zoo/train/ssd_zf_train.prototxt", "8,3,300,300"),
}
