"""pycaffe's interface to Doppio."""

from . import _libraries  # noqa: F401

# isort: split
from . import _caffe, coord_map, draw, io, layer, pycaffe
from ._caffe import version as __version__
from ._log import Timer, init_log, log
from .blob import Blob
from .classifier import Classifier
from .detector import Detector
from .layer import Layer, layer_type_list
from .mode import (
    NCCL,
    TEST,
    TRAIN,
    avoid_kernels,
    has_nccl,
    set_device,
    set_mode_cpu,
    set_mode_gpu,
    set_multiprocess,
    set_num_threads,
    set_random_seed,
    set_solver_count,
    set_solver_rank,
    solver_count,
    solver_rank,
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
    "NCCL",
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
    "Timer",
    "__version__",
    "avoid_kernels",
    "caffe_pb2",
    "coord_map",
    "draw",
    "get_solver",
    "has_nccl",
    "init_log",
    "io",
    "layer_type_list",
    "layers",
    "log",
    "params",
    "pycaffe",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_multiprocess",
    "set_num_threads",
    "set_random_seed",
    "set_solver_count",
    "set_solver_rank",
    "solver_count",
    "solver_rank",
    "to_proto",
]

# pycaffe defines its classes and functions in its native module, and scripts name them there.
_VECTORS = "Bool", "Dtype", "Int", "Layer", "Net", "RawBlob", "String"
vars(_caffe).update(
    {name: globals()[name] for name in __all__ if not hasattr(_caffe, name)},
    BlobVec=layer.LearnedBlobs,
    LayerParameter=caffe_pb2.LayerParameter,
    SolverParameter=caffe_pb2.SolverParameter,
    **{f"{kind}Vec": list for kind in _VECTORS},
)
