import shlex
import sys

import caffe
import pytest
from caffe import layers as L
from caffe import params as P
from caffe.proto import caffe_pb2
from google.protobuf import text_format


def parsed(text):
    return text_format.Parse(text, caffe_pb2.NetParameter())


def test_keywords_find_their_places():
    n = caffe.NetSpec()
    n.data, n.label = L.Data(ntop=2, backend=P.Data.LMDB, include={"phase": caffe.TEST})
    n["a/b"] = L.Pooling(L.ReLU(n.data, in_place=True), pool=P.Pooling.AVE, loss_weight=2)
    n.conv = L.Convolution(n["a/b"], kernel_size=3, param=[{}, caffe_pb2.ParamSpec(lr_mult=2)])
    n.quiet = L.Silence(n.label, L.Exp(n.conv), ntop=0)
    n.update("conv", {"pad": [1, 2]})
    assert n.keys() == ["data", "label", "a/b", "conv", "quiet"]
    assert n.to_proto(verbose=True) == parsed("""
      layer { name: "data" type: "Data" top: ["data", "label"] include { phase: TEST }
              data_param { backend: LMDB } }
      layer { name: "ReLU1" type: "ReLU" bottom: "data" top: "data" }
      layer { name: "a/b" type: "Pooling" bottom: "data" top: "a/b" loss_weight: 2
              pooling_param { pool: AVE } }
      layer { name: "conv" type: "Convolution" bottom: "a/b" top: "conv" param {}
              param { lr_mult: 2 } convolution_param { kernel_size: 3 pad: [1, 2] } }
      layer { name: "Exp1" type: "Exp" bottom: "conv" top: "Exp1" }
      layer { name: "quiet" type: "Silence" bottom: ["label", "Exp1"] }""")
    del n["quiet"]
    assert len(n.to_proto().layer) == len(n.vals()) == 4


def test_a_very_deep_net():
    top = L.Input(shape={"dim": [1]})
    for _ in range(3000):
        top = L.TanH(top)
    assert top.to_proto().layer[-1].bottom == ["TanH2999"]


def test_mistakes():
    with pytest.raises(TypeError, match="bottom 0"):
        L.ReLU("data")
    with pytest.raises(AttributeError, match="ConvolutionParameter has no field 'kernel'"):
        caffe.to_proto(L.Convolution(kernel=3))


def test_the_enums_that_jacintos_scripts_use():
    assert caffe_pb2.SolverParameter(sparse_mode=1, solver_mode=P.Solver.GPU).sparse_mode == 1
    assert caffe_pb2.Phase.Value("TRAIN") == caffe.TRAIN
    assert caffe_pb2.ImageLabelDataParameter.DB.Value("LMDB") == P.Data.LMDB
    assert caffe_pb2.LossParameter.NormalizationMode.Value("VALID") == P.Loss.VALID
    assert (caffe_pb2.EmitConstraint.CENTER, P.Resize.WARP, P.PriorBox.CENTER_SIZE) == (0, 1, 2)
    assert (P.MultiBoxLoss.MAX_NEGATIVE, P.Convolution.CAFFE) == (1, 1)
    assert text_format.Parse("item { label: 3 }", caffe.io.caffe_pb2.LabelMap()).item[0].label == 3


def test_the_generators_write_the_committed_models(root, shell):
    nets = sorted(root.glob("models/*/train_val.prototxt"))
    for net in nets:
        generator = root / "models/generators" / f"{net.parent.name}.py"
        assert shell(shlex.join([sys.executable, "-B", str(generator)])) == net.read_text()
    assert len(nets) == 7
