"""pycaffe's interface to Doppio."""

from . import _libraries  # noqa: F401

# isort: split
from . import io
from ._caffe import version as __version__
from .blob import Blob
from .classifier import Classifier, Detector
from .layer import Layer, layer_type_list
from .mode import (
    TEST,
    TRAIN,
    avoid_kernels,
    set_device,
    set_mode_cpu,
    set_mode_gpu,
    set_num_threads,
    set_random_seed,
)
from .net import Net
from .net_spec import NetSpec, layers, params, to_proto
from .proto import caffe_pb2
from .solver import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    AdamWSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    Solver,
    get_solver,
)

__all__ = [
    "TEST",
    "TRAIN",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "AdamWSolver",
    "Blob",
    "Classifier",
    "Detector",
    "Layer",
    "NesterovSolver",
    "Net",
    "NetSpec",
    "RMSPropSolver",
    "SGDSolver",
    "Solver",
    "__version__",
    "avoid_kernels",
    "caffe_pb2",
    "get_solver",
    "io",
    "layer_type_list",
    "layers",
    "params",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_num_threads",
    "set_random_seed",
    "to_proto",
]
